"""This module reaches this machine's host, and starts it if there is none. Its functions block.

The client takes the lock and binds the socket itself, and hands both to the new host. So two clients that start at
once get one host, and both can connect before it has loaded.
"""

import contextlib
import errno
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from ..execution import marks
from ..model import caller
from ..model.errors import AgentShellError
from ..system import awake
from . import address

FROM_AN_AGENT = (
    "This comes from a program that agentshell started, such as an agent or a check. Such a program may list and "
    "wait for the host's tasks, but not start, answer or change one. To delegate, use run or compare without --detach."
)
_NEEDED_BY_PYTHON = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUTF8")
# Once glibc has freed one large block, it takes those of that size from its heap, and rarely gives them back. So every
# long answer would leave a host larger for good. Fixed limits prevent that. Other C libraries ignore these variables.
_MALLOC_LIMITS = {"MALLOC_MMAP_THRESHOLD_": str(2 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(4 * 2**20)}
_POLL_SECONDS = 0.02
_CONNECT_SECONDS = 1.0
_ROOM_FOR_A_PID = b" " * 16


def connect(data: Path, *, may_start: bool) -> socket.socket | None:
    """Return a connection to the host, or None if no host runs and none may be started."""
    waiting_since: float | None = None
    try:
        while True:
            connection = _try_to_connect(address.socket_path(data))
            if connection:
                return connection
            lock = address.take_lock(data)
            if lock is None:
                if waiting_since is None:
                    waiting_since = awake.now()
                _wait_for_lock_holder(data, awake.now() - waiting_since)
                continue
            try:
                if not may_start:
                    return None
                _start(data, lock)
            finally:
                os.close(lock)
    except OSError as error:
        if not may_start and error.errno in (errno.EACCES, errno.EROFS):
            return None  # None answers, and none can have started in a folder that we cannot write.
        raise address.NoPlaceForHost(f"Cannot start a host in {data}: {error}.") from None


def _wait_for_lock_holder(data: Path, seconds_so_far: float) -> None:
    """Pause for a host that holds the lock but does not listen, as one does while it ends its agents."""
    from . import liveness  # It imports psutil, which would delay the first paint of the UI.

    pid = address.host_pid(data)
    is_frozen = liveness.is_silent_too_long(pid, seconds_so_far) and liveness.is_suspended(pid)
    if is_frozen or seconds_so_far > liveness.LONGEST_SILENCE:
        raise liveness.HostNotAnswering(pid)
    time.sleep(_POLL_SECONDS)


def start_unless_running(data: Path) -> None:
    """Start a host if none runs, without connecting to it. Whoever connects later reports an unusable folder."""
    with contextlib.suppress(OSError):
        lock = address.take_lock(data)
        if lock is None:
            return
        try:
            _start(data, lock)
        finally:
            os.close(lock)


def _try_to_connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_CONNECT_SECONDS)
        connection.connect(str(path))
        connection.settimeout(None)
    except OSError:
        connection.close()
        return None
    return connection


def _host_environment(data: Path) -> dict[str, str]:
    """Return the fewest variables that a host can run with.

    Each task brings its client's environment, so the host itself holds nobody's keys.
    """
    variables = caller.variables()
    environment = {name: variables[name] for name in _NEEDED_BY_PYTHON if name in variables}
    import_path = variables.get("PYTHONPATH")
    if import_path:
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, import_path.split(os.pathsep)))
    environment["AGENTSHELL_DATA"] = os.path.abspath(data)
    return environment | _MALLOC_LIMITS


def _start(data: Path, lock: int) -> None:
    """Start a host, and hand it the lock that we hold."""
    if marks.is_inside_a_tree():  # The host would end with that agent, and take the user's tasks with it.
        raise AgentShellError(FROM_AN_AGENT)
    # This blanks the last host's pid. It also meets a full disk here, where the error can still reach the user.
    os.pwrite(lock, _ROOM_FOR_A_PID, 0)
    path = address.socket_path(data)
    path.unlink(missing_ok=True)  # We hold the lock, so whatever is there is stale.
    with socket.socket(socket.AF_UNIX) as listener, address.crash_path(data).open("wb") as stderr:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen(128)
        started = subprocess.run(
            [sys.executable, "-P", "-m", __package__, str(listener.fileno()), str(lock)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd="/",
            env=_host_environment(data),
            pass_fds=(listener.fileno(), lock),
            start_new_session=True,
        )
    if started.returncode:
        raise AgentShellError(f"The host could not start. {crash_message(data)}")


def crash_message(data: Path) -> str:
    """Return the last line that a crashed host printed, or an empty string if it did not crash."""
    path = address.crash_path(data)
    if not path.exists():
        return ""
    lines = path.read_text(errors="replace").strip().splitlines()
    if not lines:
        return ""
    return f"{lines[-1]} (See {path})"
