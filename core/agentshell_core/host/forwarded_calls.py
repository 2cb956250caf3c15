"""This module carries one command to the process that has its comparison open, and brings the reply back.

Each command has a connection of its own, which uses the messages of `protocol.py`:

    holder  a Response with its protocol's number, or with the reason why it refuses this sender
    sender  Introduction, then the command
    holder  a Pong every second, and at last the command's Response

The sender sends nothing until it is greeted, so a suspended holder never carries out a command that was given up on.
Closing the connection cancels the command.
"""

import contextlib
import logging
import os
from typing import Any, cast

import anyio
from anyio.abc import SocketAttribute, SocketStream
from msgspec import Raw

from ..config import load_config
from ..engine.engine import Engine
from ..engine.handlers import handle_here
from ..model import caller
from ..model.caller import Caller, acting_for
from ..model.commands import Command, Reply
from ..model.errors import AgentShellError, ComparisonBusy, UsageError
from ..store.locks import LockHolder
from ..system.threads import in_thread, task_group, time_limit
from . import peers, protocol
from .protocol import Failure, Introduction, LineReader, Pong, Response

SECONDS_FOR_A_GREETING = 3
SECONDS_OF_SILENCE = 20
_HEARTBEAT_SECONDS = 1
_MAX_REPLY_BYTES = 2**31
_NOT_FOR_AGENTS = (
    "This comes from a program that agentshell started, such as an agent or a check. Such a program may not change a "
    "comparison while its task is open."
)
_log = logging.getLogger(__name__)


# The sender's side.


async def call(command: Command[Reply], holder: LockHolder) -> Reply:
    """Have the holder carry a command out. Raise ComparisonBusy if the command never reached it."""
    assert holder.socket is not None
    process = f"Process {holder.pid}, which has this comparison open,"
    async with contextlib.AsyncExitStack() as until_done:
        try:
            async with time_limit(SECONDS_FOR_A_GREETING):
                stream = await until_done.enter_async_context(await anyio.connect_unix(holder.socket))
                reader = LineReader(stream, _MAX_REPLY_BYTES)
                greeting: Response = protocol.decode(await reader.next(), Response)
        except TimeoutError:
            raise ComparisonBusy(f"{process} does not answer. If it is suspended, let it go on, or end it.") from None
        except protocol.STREAM_ERRORS:
            raise ComparisonBusy(f"{process} takes no commands just now.") from None
        if _reply_in(greeting, int) != protocol.PROTOCOL:
            raise UsageError(f"{process} is of another version of agentshell. Use that one, or let it finish.")

        try:
            async with time_limit(SECONDS_OF_SILENCE):
                await stream.send(protocol.lines(_introduction()) + protocol.encode(command) + b"\n")
            response = await _response_from(reader)
        except protocol.STREAM_ERRORS:
            raise AgentShellError(f"{process} stopped answering. Look whether this was carried out.") from None
    return cast(Reply, _reply_in(response, command.reply_type()))


def _introduction() -> Introduction:
    """Describe whom the command is from. In a host, that is the client for which it acts."""
    client = caller.current()
    if client is None:
        return Introduction.of_this_process()
    variables = [(os.fsencode(name), os.fsencode(value)) for name, value in client.variables.items()]
    return Introduction(variables, os.fsencode(client.cwd), client.umask, os.fsencode(client.config_path))


async def _response_from(reader: LineReader) -> Response:
    """Wait for the response, as long as the holder keeps showing that it is alive."""
    while True:
        async with time_limit(SECONDS_OF_SILENCE):
            line = await reader.next()
        message = protocol.decode(line, Response | Pong)
        if isinstance(message, Response):
            return message


def _reply_in(response: Response, reply_type: Any) -> object:
    if response.failure:
        raise response.failure.as_error()
    return protocol.decode(response.reply, reply_type)


# The holder's side.


async def serve(engine: Engine, stream: SocketStream) -> None:
    """Carry out the one command that comes over this connection. Whatever goes wrong ends only the connection."""
    try:
        async with stream:
            await _greet_and_answer(engine, stream)
    except protocol.STREAM_ERRORS:
        pass  # The sender has gone.
    except Exception:
        _log.exception("A forwarded command could not be read or answered")


async def _greet_and_answer(engine: Engine, stream: SocketStream) -> None:
    # A check is any shell command, and it would run with this process's rights, outside the sender's sandbox.
    peer = peers.identify(stream.extra(SocketAttribute.raw_socket), trusts_other_children=True)
    if peer != "user":
        await _send(stream, Response(0, failure=Failure.of(UsageError(_NOT_FOR_AGENTS))))
        return
    await _send(stream, Response(0, Raw(protocol.encode(protocol.PROTOCOL))))
    reader = LineReader(stream, protocol.MAX_REQUEST_BYTES)
    async with time_limit(SECONDS_OF_SILENCE):
        introduction: Introduction = protocol.decode(await reader.next(), Introduction)
        command = protocol.decode_command(Raw(await reader.next()))

    response = None
    async with task_group() as group:
        group.start_soon(_beat_until_sender_leaves, stream, group.cancel_scope)
        response = await _response_to(engine, introduction.as_caller(), command)
        group.cancel_scope.cancel()
    if response:
        await _send(stream, response)


async def _send(stream: SocketStream, message: Response | Pong) -> None:
    async with time_limit(SECONDS_OF_SILENCE):
        await stream.send(protocol.lines(message))


async def _beat_until_sender_leaves(stream: SocketStream, command_scope: anyio.CancelScope) -> None:
    """Show the sender that we are alive, and cancel its command if it closes the connection."""
    with contextlib.suppress(*protocol.STREAM_ERRORS):
        while True:
            with anyio.move_on_after(_HEARTBEAT_SECONDS):
                await stream.receive()
            await _send(stream, Pong())
    command_scope.cancel()


async def _response_to(engine: Engine, sender: Caller, command: Command[Any]) -> Response:
    """Carry the command out with the sender's environment, folder and config, as its own process would have."""
    try:
        with acting_for(sender):
            config = await in_thread(load_config)
        senders_engine = engine.with_services(engine.services.for_caller(sender, config))
        senders_engine.serves_another_process = True
        reply = await handle_here(senders_engine, command)
    except AgentShellError as error:
        return Response(1, failure=Failure.of(error))
    except Exception as error:  # `handle_here` has logged it, and it must not end this process's own work.
        return Response(1, failure=Failure.of(AgentShellError(f"agentshell failed: {error!r}")))
    return Response(1, Raw(protocol.encode(reply)))
