"""Who is at the other end of a Unix socket, as the kernel knows it."""

import os
import socket
import struct
import sys
from typing import Literal

import psutil

from ..execution import marks

# user      The host's own user.
# agent     The same user, but in a program that some agentshell has started.
# stranger  Another user.
Peer = Literal["user", "agent", "stranger"]
_MACOS_LEVEL, _MACOS_CREDENTIALS, _MACOS_PID = 0, 1, 2  # SOL_LOCAL, LOCAL_PEERCRED and LOCAL_PEERPID.


def _user_and_process(connection: socket.socket) -> tuple[int, int]:
    if sys.platform == "linux":
        pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return uid, pid
    _, uid = struct.unpack_from("II", connection.getsockopt(_MACOS_LEVEL, _MACOS_CREDENTIALS, 76))
    return uid, connection.getsockopt(_MACOS_LEVEL, _MACOS_PID)


def identify(connection: socket.socket) -> Peer:
    """A process that cannot be looked at, such as one that has exited already, counts as an agent."""
    uid, pid = _user_and_process(connection)
    if uid != os.getuid():
        return "stranger"
    try:
        process = psutil.Process(pid)
        descends_from_us = any(parent.pid == os.getpid() for parent in process.parents())
        return "agent" if descends_from_us or marks.is_inside_a_tree(pid, process.environ()) else "user"
    except (psutil.Error, OSError):
        return "agent"
