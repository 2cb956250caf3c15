"""This module asks the kernel who is at the other end of a Unix socket."""

import os
import socket
import struct
import sys
from typing import Literal

import psutil

from ..execution import marks

# user      The host's own user.
# agent     The same user, but in a program that some agentshell has started.
# stranger  Another user, or somebody whom the kernel does not name.
Peer = Literal["user", "agent", "stranger"]

# Python has no names for these constants of macOS.
_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1
_LOCAL_PEERPID = 2
_SIZE_OF_XUCRED = 76


def _user_and_process(connection: socket.socket) -> tuple[int, int]:
    """Return the peer's uid and pid."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        pid, uid, _ = struct.unpack("iII", credentials)
        return uid, pid
    credentials = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _SIZE_OF_XUCRED)
    _, uid = struct.unpack_from("II", credentials)
    return uid, connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)


def identify(connection: socket.socket, *, trusts_other_children: bool = False) -> Peer:
    """Say who has connected. A process that cannot be looked at, such as one that has exited, counts as an agent.

    All that descends from a host is an agent's or a check's. A program that uses the library starts processes of its
    own too, and `trusts_other_children` takes those for the user's.
    """
    suspects = {os.getpid()}
    if trusts_other_children:
        suspects = marks.leaders()
    try:
        uid, pid = _user_and_process(connection)
    except OSError:  # On macOS this is ENOTCONN once the peer has closed its end.
        return "stranger"
    if uid != os.getuid():
        return "stranger"
    try:
        process = psutil.Process(pid)
        line_of_descent = {parent.pid for parent in process.parents()}
        if pid != os.getpid():
            line_of_descent.add(pid)
        if line_of_descent & suspects or marks.is_inside_a_tree(pid, process.environ()):
            return "agent"
    except (psutil.Error, OSError):
        return "agent"
    return "user"
