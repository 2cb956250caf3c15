"""This module lists the sockets that the sandbox hides unless the user allows them."""

import os
import stat
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_SOCKETS = ("/run/docker.sock", "/run/podman", "/run/containerd", "/run/dbus", "/run/systemd/private")
# The sockets in these folders look up the names of hosts and users, so they stay.
NAME_SERVICES = ("/run/nscd/", "/run/systemd/resolve/", "/run/systemd/userdb/", "/var/lib/sss/")
_NETSTAT = ("/usr/sbin/netstat", "-an", "-f", "unix")
_NETSTAT_SECONDS = 5


def sockets(env: Mapping[str, str]) -> list[str]:
    """List the Unix sockets to hide.

    A read-only mount does not stop a connection, and whoever listens would act outside the sandbox.
    """
    paths = {env.get("DOCKER_HOST", "").removeprefix("unix://"), *_bound_socket_paths()}
    found = list(_SOCKETS)
    for path in paths:
        if _is_socket(path) and not os.path.realpath(path).startswith(NAME_SERVICES):
            found.append(path)
    return found


def _table_of_sockets() -> bytes:
    """Return the system's table of Unix sockets, in which a line ends with the socket's path if it has one."""
    if sys.platform == "darwin":
        return subprocess.run(_NETSTAT, stdin=subprocess.DEVNULL, capture_output=True, timeout=_NETSTAT_SECONDS).stdout
    return Path("/proc/net/unix").read_bytes()


def _bound_socket_paths() -> list[str]:
    try:
        table = os.fsdecode(_table_of_sockets())
    except (OSError, subprocess.TimeoutExpired):
        return []
    paths = []
    for line in table.split("\n"):
        _, has_path, rest = line.partition(" /")
        if has_path:
            paths.append(f"/{rest}")
    return paths


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
