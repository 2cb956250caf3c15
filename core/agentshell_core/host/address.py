"""This module knows where a data folder's host listens, and has the lock that lets there be only one."""

import fcntl
import os
import stat
from pathlib import Path

from ..model.errors import AgentShellError

_MAX_SOCKET_PATH = 100  # Linux takes 107 bytes, and macOS 103.


class NoPlaceForHost(AgentShellError):
    """Reports that the host's folder or socket cannot be made."""


def _private_folder(folder: Path) -> Path:
    """Return the folder, after making sure that it exists and that only this user can enter it."""
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
            raise NoPlaceForHost(f"{folder} must be a folder of your own, and no link. Remove it.")
        if stat.S_IMODE(found.st_mode) != 0o700:
            folder.chmod(0o700)
    except OSError as error:
        raise NoPlaceForHost(f"Cannot make the host's folder {folder}: {error.strerror}.") from None
    return folder


def host_folder(data: Path) -> Path:
    return _private_folder(data / "host")


def socket_path(data: Path, suffix: str = "") -> Path:
    """Return the socket's path: in the data folder if that fits, and else in /tmp. $TMPDIR can differ by client."""
    own = host_folder(data) / f"socket{suffix}"
    if len(os.fsencode(os.path.realpath(own))) <= _MAX_SOCKET_PATH:
        return Path(os.path.realpath(own))
    import hashlib  # Few paths are this long, and importing it would slow the start of every client.

    name = hashlib.sha256(os.fsencode(os.path.realpath(data))).hexdigest()[:16]
    return _private_folder(Path(f"/tmp/agentshell-host-{os.getuid()}")) / f"{name}{suffix}"


def lock_path(data: Path) -> Path:
    """Return the file that the running host keeps locked. It holds that host's pid."""
    return host_folder(data) / "lock"


def host_pid(data: Path) -> int | None:
    """Return the pid of the latest host, which may have ended, or None if the lock names none."""
    try:
        return int(lock_path(data).read_text().partition("\n")[0])
    except (OSError, ValueError):
        return None


def crash_path(data: Path) -> Path:
    """Return the file with what the latest host printed, which is nothing unless it crashed."""
    return host_folder(data) / "stderr"


def take_lock(data: Path) -> int | None:
    """Take the host's lock and return its descriptor, or None if a host has it. The kernel frees a dead host's."""
    descriptor = os.open(lock_path(data), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
