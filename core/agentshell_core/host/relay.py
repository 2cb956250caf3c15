"""This module is `agentshell host --stdio`, which passes a remote client through to this machine's host."""

import contextlib
import io
import itertools
import os
import select
import socket
import sys
import threading
from pathlib import Path

from ..model.errors import AgentShellError
from . import address, liveness, protocol, starting
from .protocol import Goodbye, Hello, Introduction

_READ_SIZE = 256 * 1024


def relay(data: Path) -> None:
    """Pass bytes both ways until either side has closed.

    The client's tasks get this process's environment and directory.
    """
    from_client = os.fdopen(sys.stdin.fileno(), "rb", 0, closefd=False)
    to_client = sys.stdout.buffer
    try:
        first_line = from_client.readline(_READ_SIZE)
        hello: Hello = protocol.decode(first_line, Hello)
        connection = starting.connect(data, may_start=hello.may_start)
        if connection is None:
            to_client.write(protocol.lines(Goodbye("absent")))
            return
        threading.Thread(target=_pass_requests_on, args=(first_line, from_client, connection), daemon=True).start()
        _wait_for_first_answer(connection, data)
    except liveness.HostNotAnswering as error:
        to_client.write(protocol.lines(Goodbye("refused", f"On {socket.gethostname()}: {error}")))
        return
    except AgentShellError as error:
        to_client.write(protocol.lines(Goodbye("refused", str(error))))
        return

    with contextlib.suppress(OSError):
        for received in iter(lambda: connection.recv(_READ_SIZE), b""):
            to_client.write(received)
            to_client.flush()


def _pass_requests_on(first_line: bytes, from_client: io.FileIO, connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.sendall(protocol.lines(Introduction.of_this_process()) + first_line)
        for received in iter(lambda: from_client.read(_READ_SIZE), b""):
            connection.sendall(received)
        connection.shutdown(socket.SHUT_WR)


def _wait_for_first_answer(connection: socket.socket, data: Path) -> None:
    """Raise if the host is frozen. The client cannot tell that from an ssh that is asking for a password."""
    for silent_seconds in itertools.count(1):
        readable, _, _ = select.select([connection], [], [], 1)
        if readable:
            return
        pid = address.host_pid(data)
        if liveness.is_silent_too_long(pid, silent_seconds):
            raise liveness.HostNotAnswering(pid)
