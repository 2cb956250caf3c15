"""Reaching this machine's host, and starting it if there is none. These functions block.

The client takes the lock and binds the socket itself, and hands both to the new host. So two clients that start at
once get one host, and both can connect before it has loaded.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from ..execution import marks
from ..model import caller
from ..model.errors import AgentShellError
from . import address

FROM_AN_AGENT = (
    "This comes from a program that agentshell started, such as an agent or a check. Such a program may list and "
    "wait for the host's tasks, but not start, answer or change one. To delegate, use run or compare without --detach."
)
_PATIENCE = 30.0  # For a host that is ending, and so holds the lock but no longer listens.
_NEEDED_BY_PYTHON = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUTF8")


def connect(data: Path, *, may_start: bool) -> socket.socket | None:
    """None if no host runs and none may be started."""
    deadline = time.monotonic() + _PATIENCE
    try:
        while time.monotonic() < deadline:
            if connection := _try_to_connect(address.socket_path(data)):
                return connection
            if (lock := address.take_lock(data)) is None:
                time.sleep(0.02)
                continue
            try:
                if not may_start:
                    return None
                _start(data, lock)
            finally:
                os.close(lock)
    except OSError as error:
        raise address.NoPlaceForHost(f"Cannot start a host in {data}: {error}.") from None
    holder = address.lock_path(data).read_text().strip()
    raise AgentShellError(f"The host (process {holder}) does not listen at {address.socket_path(data)}. End it.")


def start_unless_running(data: Path) -> None:
    with contextlib.suppress(OSError):
        if (lock := address.take_lock(data)) is not None:
            try:
                _start(data, lock)
            finally:
                os.close(lock)


def _try_to_connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_PATIENCE)
        connection.connect(str(path))
        connection.settimeout(None)
    except OSError:
        connection.close()
        return None
    return connection


def _own_environment(data: Path) -> dict[str, str]:
    """As little as it can run with. Each task brings its client's environment, and so no key is the host's."""
    variables = caller.variables()
    kept = {name: variables[name] for name in _NEEDED_BY_PYTHON if name in variables}
    if import_path := variables.get("PYTHONPATH"):
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, import_path.split(os.pathsep)))
    return kept | {"AGENTSHELL_DATA": os.path.abspath(data)}


def _start(data: Path, lock: int) -> None:
    if marks.is_inside_a_tree():  # The host would end with that agent, and take the user's tasks with it.
        raise AgentShellError(FROM_AN_AGENT)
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
            env=_own_environment(data),
            pass_fds=(listener.fileno(), lock),
            start_new_session=True,
        )
    if started.returncode:
        raise AgentShellError(f"The host could not start. {last_words(data)}")


def last_words(data: Path) -> str:
    """The last line of a host that has crashed, or nothing."""
    path = address.crash_path(data)
    lines = path.read_text(errors="replace").strip().splitlines() if path.exists() else []
    return f"{lines[-1]} (See {path})" if lines else ""
