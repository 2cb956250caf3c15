"""Giving each worktree a port of its own, so that the servers of several can run at once."""

import errno
import itertools
import random
import socket
from pathlib import Path

from ...model.errors import AgentShellError
from ...system import places
from ...system.file_locks import file_lock
from ...system.files import write_atomic

VARIABLE = "AGENTSHELL_PORT"
_FILE = ".port"
# These lie above the usual ports of dev servers, and below those that the kernel gives to outgoing connections.
_PORTS = range(20000, 32768)


def port_of(own_folder: Path) -> int:
    """Return the port of the worktree whose records are in this folder, and choose one if it has none yet.

    It keeps that port, since what listens there later is most likely its own server.
    """
    port = _read(own_folder)
    if port:
        return port
    data = places.data_of(own_folder)
    with file_lock(data / "ports.lock"):
        port = _read(own_folder)  # Another process may have chosen one while we waited.
        if port is None:
            taken = {_read(folder) for folder in places.own_folders(data)}
            port = _choose(taken)
            write_atomic(own_folder / _FILE, str(port))
    return port


def give_up(own_folder: Path) -> None:
    """Let go of a worktree's port. It gets a free one when it is next used."""
    (own_folder / _FILE).unlink(missing_ok=True)


def _read(own_folder: Path) -> int | None:
    try:
        return int((own_folder / _FILE).read_bytes())
    except (OSError, ValueError):
        return None


def _choose(taken: set[int | None]) -> int:
    # Other users of the machine choose too, and cannot see our records. A random start keeps us apart.
    start = random.randrange(len(_PORTS))
    for port in itertools.chain(_PORTS[start:], _PORTS[:start]):
        if port not in taken and not _is_in_use(port):
            return port
    raise AgentShellError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free for a worktree. Run: agentshell clean")


def _is_in_use(port: int) -> bool:
    """Say whether a program has this port on any address. A machine without IPv6 fails with another error."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as probe:
                probe.bind(("", port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
