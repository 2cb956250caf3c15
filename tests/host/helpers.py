"""Talking to a real host from the test's own process, which is quicker than a command for each step."""

import json
import os
import socket
from contextlib import contextmanager
from pathlib import Path

from agentshell_core.client.comparing import ComparisonRequest
from agentshell_core.client.detaching import start_comparison, start_run, wait_for
from agentshell_core.client.link import connect_to_host
from agentshell_core.client.local import read_options
from agentshell_core.client.routes import LocalRoute
from agentshell_core.host import protocol, starting
from agentshell_core.model.message import Message

from ..helpers import until


def data():
    """Return this test's data folder."""
    return Path(os.environ["AGENTSHELL_DATA"])


def connected():
    """Return a context that gives a client of this test's host, and starts the host if need be."""
    return connect_to_host(LocalRoute(data()))


async def start(client, agent="p", prompt="go", **options):
    return await start_run(client, agent, os.getcwd(), read_options(options), Message(prompt), waits_at_ask=True)


async def start_compare(client, agents, prompt, check=None, **options):
    request = ComparisonRequest(list(agents), os.getcwd(), read_options(options), check)
    return await start_comparison(client, request, Message(prompt), waits_at_ask=True)


async def result_of(client, task):
    """Wait until the task stops working, and return the result of its last turn."""
    return (await wait_for(client, task, 180)).last_turn[-1].result


def state_of(client, task):
    return client.view.summaries[task].state


async def in_state(client, task, state):
    """Wait until the host lists the task in this state."""

    def has_reached_it():
        return task in client.view.summaries and state_of(client, task) == state

    await until(has_reached_it, what=f"task {task} to be {state}")


class RawClient:
    """This client speaks the protocol by hand, and reads only when it is told to."""

    def __init__(self, connection):
        self.connection = connection
        self._lines = connection.makefile("rb")

    def greet(self, number=protocol.PROTOCOL):
        self.connection.sendall(protocol.lines(protocol.Introduction.of_this_process(), protocol.Hello(number)))

    def send(self, command):
        self.connection.sendall(b'{"type":"Call","id":1,"command":%s}\n' % protocol.encode(command))

    def call(self, command):
        self.send(command)
        return self.next("Response")

    def next(self, *kinds):
        """Read on to the next message of one of these kinds, and return it."""
        messages = (json.loads(line) for line in self._lines if line.strip())
        return next(message for message in messages if message["type"] in kinds)


@contextmanager
def raw_client():
    """Connect a `RawClient` to this test's host, and start the host if need be."""
    with starting.connect(data(), may_start=True) as connection:
        connection.settimeout(180)
        yield RawClient(connection)
        connection.shutdown(socket.SHUT_RDWR)
