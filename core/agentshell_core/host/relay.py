"""`agentshell host --stdio`: passes a client on another machine through to this machine's host."""

import contextlib
import os
import socket
import sys
import threading
from pathlib import Path

from ..model.errors import AgentShellError
from . import protocol, starting
from .protocol import Goodbye, Hello, Introduction

_READ_SIZE = 256 * 1024


def relay(data: Path) -> None:
    """Returns when either side has closed. The client's tasks get this process's environment and directory."""
    incoming, outgoing = os.fdopen(sys.stdin.fileno(), "rb", 0, closefd=False), sys.stdout.buffer
    try:
        first_line = incoming.readline(_READ_SIZE)
        hello: Hello = protocol.decode(first_line, Hello)
        connection = starting.connect(data, may_start=hello.may_start)
    except AgentShellError as error:
        outgoing.write(protocol.lines(Goodbye("refused", str(error))))
        return
    if connection is None:
        outgoing.write(protocol.lines(Goodbye("absent")))
        return

    def pass_requests_on() -> None:
        with contextlib.suppress(OSError):
            connection.sendall(protocol.lines(Introduction.of_this_process()) + first_line)
            while received := incoming.read(_READ_SIZE):
                connection.sendall(received)
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=pass_requests_on, daemon=True).start()
    with contextlib.suppress(OSError):
        while received := connection.recv(_READ_SIZE):
            outgoing.write(received)
            outgoing.flush()
