"""One client's connection, from its hello to its end. Whatever goes wrong here ends this connection alone."""

import contextlib
import logging
from typing import Any, NoReturn, Protocol

import anyio
from anyio.abc import ByteStream
from msgspec import Raw

from ..engine.engine import Engine
from ..execution.framing import FrameTooLong
from ..model.caller import Caller
from ..model.commands import Command
from ..model.config import Config
from ..model.errors import AgentShellError, UsageError
from ..model.naming import spelt_as
from ..model.tasks import TaskSummary
from ..system.logs import keep_out_of_log, log_path
from ..system.threads import Wakeup, task_group
from . import protocol
from .peers import Peer
from .protocol import Call, Cancel, Failure, Goodbye, Hello, Introduction, Ping, Pong, Response, ToClient, Welcome
from .registry import TaskRegistry
from .requests import Requests
from .starting import FROM_AN_AGENT
from .subscription import Subscription

_HELLO_SECONDS = 30.0
_MISSED_PINGS = 12
_PAUSE_SECONDS = 0.02  # Between batches, in which deltas gather and are then sent as one.
_MAX_CALLS = 256
_log = logging.getLogger(__name__)


class Owner(Protocol):
    """What a visit needs of its host."""

    engine: Engine
    board: TaskRegistry
    changed: Wakeup
    welcome: Welcome
    own_config: Config | None

    def retire_for(self, visit: "ClientConnection") -> bool: ...
    async def stop(self, asked_by: "ClientConnection | None") -> list[TaskSummary]: ...


class ClientConnection:
    def __init__(self, host: Owner, stream: ByteStream, peer: Peer) -> None:
        self._host, self._stream, self._peer = host, stream, peer
        self._reader = protocol.LineReader(stream, protocol.MAX_REQUEST_BYTES)
        self._speaks_our_protocol = True
        self._calls: dict[int, anyio.CancelScope] = {}
        self._room_for_calls = anyio.Semaphore(_MAX_CALLS)
        self._writing = anyio.Lock()
        self._talking = anyio.CancelScope()
        self._goodbye: Goodbye | None = None

    def end(self, goodbye: Goodbye) -> None:
        self._goodbye = goodbye
        self._talking.cancel()

    async def serve(self) -> None:
        subscription = Subscription(self._host.engine.services.updates, self._host.board, self._host.changed)
        try:
            with self._talking, contextlib.suppress(*protocol.STREAM_ERRORS):
                await self._talk(subscription)
        finally:
            subscription.end()
            with anyio.move_on_after(1, shield=True), contextlib.suppress(*protocol.STREAM_ERRORS):
                if self._goodbye:  # On a line of its own, since the last message may have been cut short.
                    await self._stream.send(b"\n" + protocol.lines(self._goodbye))

    async def _talk(self, subscription: Subscription) -> None:
        caller, hello = await self._hear_hello()
        host = self._host
        requests = Requests(host.engine, host.board, subscription, lambda: host.stop(self), caller, host.own_config)
        await self._stream.send(protocol.lines(host.welcome))
        await self._catch_up(hello, requests, subscription)
        async with task_group() as group:
            group.start_soon(self._send_news, subscription)
            while True:
                match await self._receive(Call | Cancel | Ping):
                    case Call() as call:
                        await self._room_for_calls.acquire()
                        self._calls[call.id] = scope = anyio.CancelScope()
                        group.start_soon(self._answer, call, scope, requests, subscription)
                    case Cancel(id=call_id) if call_id in self._calls:
                        self._calls[call_id].cancel()
                    case Ping():
                        await self._send(subscription, Pong())

    async def _leave(self, goodbye: Goodbye) -> NoReturn:
        self.end(goodbye)
        await anyio.sleep_forever()
        raise AssertionError("`end` has cancelled the sleep.")

    async def _receive(self, expected: Any) -> Any:
        try:
            message = protocol.decode(await self._reader.next(), expected)
        except FrameTooLong:
            limit = protocol.MAX_REQUEST_BYTES >> 20
            await self._leave(Goodbye("refused", f"A message is larger than the limit of {limit} MiB."))
        except UsageError as error:
            await self._leave(Goodbye("refused", str(error)))
        return message

    async def _hear_hello(self) -> tuple[Caller | None, Hello]:
        """A host inside its client's own process acts for that process, and gets no introduction."""
        if self._peer == "stranger":
            await self._leave(Goodbye("refused", "This host belongs to another user."))
        self._reader.patience, caller = _HELLO_SECONDS, None
        if self._host.own_config is None:
            introduction: Introduction = await self._receive(Introduction)
            caller = introduction.as_caller()
            keep_out_of_log(caller.variables)
        hello: Hello = await self._receive(Hello)
        self._reader.patience = protocol.PING_SECONDS * _MISSED_PINGS if hello.pings else None
        self._peer = "agent" if hello.is_agent else self._peer
        self._speaks_our_protocol = hello.protocol == self._host.welcome.protocol
        if not self._speaks_our_protocol and self._peer == "user" and self._host.retire_for(self):
            await self._leave(Goodbye("retiring"))
        return caller, hello

    async def _catch_up(self, hello: Hello, requests: Requests, subscription: Subscription) -> None:
        """From the client's last update if that can be done, and else with its tasks as they are now."""
        watching = hello.watching if self._peer == "user" and self._speaks_our_protocol else []
        goes_on = hello.instance == self._host.welcome.instance and subscription.go_on_after(hello.after, watching)
        for task_id in [] if goes_on else watching:
            with contextlib.suppress(AgentShellError):  # The client sees that it is gone.
                await requests.watch(task_id)
        self._host.board.refresh()
        await self._stream.send(protocol.lines(*subscription.take_news(afresh=bool(hello.watching) and not goes_on)))

    async def _send(self, subscription: Subscription, *messages: ToClient) -> None:
        """After all the news, so that a client which has a reply also has what its command changed."""
        with contextlib.suppress(*protocol.STREAM_ERRORS):  # The reader meets the end too.
            async with self._writing:
                if data := protocol.lines(*subscription.take_news(), *messages):
                    await self._stream.send(data)

    async def _send_news(self, subscription: Subscription) -> None:
        while True:
            await self._host.changed.until(lambda: subscription.has_news)
            await self._send(subscription)
            await anyio.sleep(_PAUSE_SECONDS)

    async def _answer(self, call: Call, scope: anyio.CancelScope, requests: Requests, news: Subscription) -> None:
        try:
            with scope:
                response = await self._response_to(call, requests)
            if not scope.cancelled_caught:
                self._host.board.refresh()
                await self._send(news, response)
        finally:
            self._calls.pop(call.id, None)
            self._room_for_calls.release()

    async def _response_to(self, call: Call, requests: Requests) -> Response:
        try:
            command = protocol.decode_command(call.command)
            self._require_permitted(command)
            with spelt_as(call.naming):
                return Response(call.id, Raw(protocol.encode(await requests.carry_out(command))))
        except AgentShellError as error:
            return Response(call.id, failure=Failure.of(error))
        except Exception as error:
            if not self._host.engine.survives_bugs:
                raise
            _log.exception("A command failed in agentshell itself")
            log = log_path(self._host.engine.services.data)
            return Response(call.id, failure=Failure("other", f"agentshell failed: {error!r}. See {log}"))

    def _require_permitted(self, command: Command[Any]) -> None:
        if self._peer == "agent" and not isinstance(command, protocol.READING_COMMANDS):
            raise UsageError(FROM_AN_AGENT)
        if not (self._speaks_our_protocol or isinstance(command, protocol.LASTING_COMMANDS)):
            raise UsageError(protocol.other_version(self._host.welcome))
