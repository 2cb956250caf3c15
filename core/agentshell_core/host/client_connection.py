"""This module serves one client, from its hello to its end. Whatever goes wrong here ends this connection alone."""

import contextlib
import logging
from typing import Any, NoReturn, Protocol

import anyio
from anyio.abc import ByteStream
from msgspec import Raw

from ..engine.engine import Engine
from ..execution.framing import FrameTooLong
from ..model.caller import Caller
from ..model.commands.host import Watch
from ..model.config import Config
from ..model.errors import AgentShellError, UsageError
from ..model.naming import spelt_as
from ..model.tasks import TaskSummary
from ..system.disk import FULL_DISK_ERRORS
from ..system.logs import keep_out_of_log, log_path
from ..system.threads import Wakeup, task_group
from . import protocol
from .peers import Peer
from .protocol import (
    Cancel,
    CommandCall,
    Failure,
    Goodbye,
    Hello,
    Introduction,
    Ping,
    Pong,
    Response,
    ToClient,
    Welcome,
)
from .registry import TaskRegistry
from .requests import RequestHandler
from .starting import FROM_AN_AGENT
from .subscription import Subscription

_HELLO_SECONDS = 30.0
_SECONDS_WITHOUT_A_PING = 60.0
_GOODBYE_SECONDS = 1.0
_PAUSE_SECONDS = 0.02  # Text deltas gather during this pause between batches, and are then sent as one.
_MAX_CALLS = 256
_log = logging.getLogger(__name__)


class ServingHost(Protocol):
    """Declares what a connection needs of its host."""

    engine: Engine
    registry: TaskRegistry
    changed: Wakeup
    welcome: Welcome
    own_config: Config | None

    def retire_for(self, connection: "ClientConnection") -> bool: ...
    async def stop(self, asked_by: "ClientConnection | None") -> list[TaskSummary]: ...


class ClientConnection:
    """Reads one client's calls, and sends it their responses and its news."""

    _subscription: Subscription
    _handler: RequestHandler

    def __init__(self, host: ServingHost, stream: ByteStream, peer: Peer) -> None:
        self._host = host
        self._stream = stream
        self._peer = peer
        self._reader = protocol.LineReader(stream, protocol.MAX_REQUEST_BYTES)
        self._running_calls: dict[int, anyio.CancelScope] = {}
        self._room_for_calls = anyio.Semaphore(_MAX_CALLS)
        self._writing = anyio.Lock()
        self._conversation = anyio.CancelScope()
        self._goodbye: Goodbye | None = None

    def end(self, goodbye: Goodbye) -> None:
        """End the connection, and tell the client why."""
        self._goodbye = goodbye
        self._conversation.cancel()

    async def serve(self) -> None:
        """Serve the client until either side ends the connection."""
        host = self._host
        self._subscription = Subscription(host.engine.services.updates, host.registry, host.changed)
        try:
            with self._conversation, contextlib.suppress(*protocol.STREAM_ERRORS):
                await self._greet()
                await self._serve_calls()
        finally:
            self._subscription.end()
            await self._send_goodbye()

    async def _send_goodbye(self) -> None:
        if self._goodbye is None:
            return
        with anyio.move_on_after(_GOODBYE_SECONDS, shield=True), contextlib.suppress(*protocol.STREAM_ERRORS):
            # It starts a line of its own, since the last message may have been cut short.
            await self._stream.send(b"\n" + protocol.lines(self._goodbye))

    async def _leave(self, goodbye: Goodbye) -> NoReturn:
        """End the connection from within."""
        self.end(goodbye)
        await anyio.sleep_forever()
        raise AssertionError("`end` has cancelled the sleep.")

    async def _receive(self, expected: Any) -> Any:
        """Return the next message. One that is not of the expected type ends the connection."""
        try:
            message = protocol.decode(await self._reader.next(), expected)
        except FrameTooLong:
            limit = protocol.MAX_REQUEST_BYTES >> 20
            await self._leave(Goodbye("refused", f"A message is larger than the limit of {limit} MiB."))
        except UsageError as error:
            await self._leave(Goodbye("refused", str(error)))
        return message

    # The greeting.

    async def _greet(self) -> None:
        """Learn who the client is, welcome it, and bring it up to date."""
        host = self._host
        if self._peer == "stranger":
            await self._leave(Goodbye("refused", "This host belongs to another user."))
        self._reader.patience = _HELLO_SECONDS
        caller = await self._receive_introduction()
        hello: Hello = await self._receive(Hello)
        self._reader.patience = _SECONDS_WITHOUT_A_PING if hello.pings else None
        if hello.is_agent:
            self._peer = "agent"
        if hello.protocol != host.welcome.protocol:
            await self._turn_other_version_away()

        self._subscription.takes_outlines = hello.takes_outlines
        self._handler = RequestHandler(
            host.engine, host.registry, self._subscription, lambda: host.stop(self), caller, host.own_config
        )
        await self._stream.send(protocol.lines(host.welcome))
        async with task_group() as group:
            group.start_soon(self._keep_showing_life)
            await self._catch_up(hello)
            group.cancel_scope.cancel()

    async def _receive_introduction(self) -> Caller | None:
        """Return the client's environment. A host in its client's own process gets none, and acts for that process."""
        if self._host.own_config is not None:
            return None
        introduction: Introduction = await self._receive(Introduction)
        caller = introduction.as_caller()
        keep_out_of_log(caller.variables)
        return caller

    async def _turn_other_version_away(self) -> NoReturn:
        """Make way for a client of another version if nobody needs this host, and else tell it which host this is."""
        if self._peer == "user" and self._host.retire_for(self):
            await self._leave(Goodbye("retiring"))
        await self._stream.send(protocol.lines(self._host.welcome))
        await self._leave(Goodbye("refused", str(protocol.HostOfOtherVersion(self._host.welcome))))

    async def _keep_showing_life(self) -> None:
        """Send pongs unasked. Reopening the client's tasks can take long, and its pings are not read meanwhile."""
        while True:
            await anyio.sleep(protocol.PING_SECONDS)
            async with self._writing:
                await self._stream.send(protocol.lines(Pong()))

    async def _catch_up(self, hello: Hello) -> None:
        """Send a reconnecting client the updates that it missed, or else its tasks as they are now."""
        task_ids = []
        if self._peer == "user":
            task_ids = hello.watching
        is_same_host = hello.instance == self._host.welcome.instance
        has_resumed = is_same_host and self._subscription.resume_after(hello.after, task_ids)
        if not has_resumed:
            for task_id in task_ids:
                with contextlib.suppress(AgentShellError):  # The client sees that the task is gone.
                    await self._handler.carry_out(Watch(task_id))
        async with self._writing:
            self._host.registry.refresh()
            news = self._subscription.take_news(whole_state=bool(hello.watching) and not has_resumed)
            await self._stream.send(protocol.lines(*news))

    # Calls and news.

    async def _serve_calls(self) -> None:
        async with task_group() as group:
            group.start_soon(self._keep_sending_news)
            while True:
                match await self._receive(CommandCall | Cancel | Ping):
                    case CommandCall() as call:
                        await self._room_for_calls.acquire()
                        scope = anyio.CancelScope()
                        self._running_calls[call.id] = scope
                        group.start_soon(self._answer, call, scope)
                    case Cancel(id=call_id) if call_id in self._running_calls:
                        self._running_calls[call_id].cancel()
                    case Ping():
                        await self._send(Pong())

    async def _send(self, *messages: ToClient) -> None:
        """Send all news and then these messages, so that a client with a reply also has what its command changed."""
        with contextlib.suppress(*protocol.STREAM_ERRORS):  # The reader meets the end too.
            async with self._writing:
                data = protocol.lines(*self._subscription.take_news(), *messages)
                if data:
                    await self._stream.send(data)

    async def _keep_sending_news(self) -> None:
        while True:
            await self._host.changed.until(lambda: self._subscription.has_news)
            await self._send()
            await anyio.sleep(_PAUSE_SECONDS)

    async def _answer(self, call: CommandCall, scope: anyio.CancelScope) -> None:
        """Carry out a call and send its response, unless the client cancels it."""
        try:
            with scope:
                response = await self._response_to(call)
            if not scope.cancelled_caught:
                self._host.registry.refresh()
                await self._send(response)
        finally:
            self._running_calls.pop(call.id, None)
            self._room_for_calls.release()

    async def _response_to(self, call: CommandCall) -> Response:
        try:
            command = protocol.decode_command(call.command)
            if self._peer == "agent" and not isinstance(command, protocol.READING_COMMANDS):
                raise UsageError(FROM_AN_AGENT)
            with spelt_as(call.naming):
                reply = await self._handler.carry_out(command)
            return Response(call.id, Raw(protocol.encode(reply)))
        except AgentShellError as error:
            return Response(call.id, failure=Failure.of(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FULL_DISK_ERRORS:
                return Response(call.id, failure=Failure("other", f"The disk is full: {error}."))
            if not self._host.engine.survives_bugs:
                raise
            _log.exception("A command failed in agentshell itself")
            log = log_path(self._host.engine.services.data)
            return Response(call.id, failure=Failure("other", f"agentshell failed: {error!r}. See {log}"))
