"""A connection to a host that mends itself: after a drop it dials again, and goes on from its last update."""

import contextlib
import itertools
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

import anyio
from anyio.abc import ByteStream
from msgspec import Raw

from ..execution import marks
from ..host import protocol
from ..host.protocol import Batch, Call, Cancel, Goodbye, Hello, Ping, Response, ToClient, ToHost, Welcome
from ..model.commands import Command, Reply
from ..model.errors import AgentShellError, UsageError
from ..model.naming import Naming
from ..model.updates import LinkChanged, Numbered, StateReplaced, TaskChanged, TaskClosed, TasksListed, Update
from ..model.views import EngineView
from ..system.threads import Wakeup, task_group
from .client import Client
from .connection import Batches
from .routes import NoHost, Route

_FIRST_ATTEMPTS = 3  # A host may be leaving just as we come.
_RETRY_SECONDS = (0.1, 0.5, 1.0, 2.0, 4.0, 8.0)
_WELCOME_SECONDS = 60.0
_MISSED_PINGS = 4
_CALL_PATIENCE = 10.0  # For a link that is down to come up again.
_MAX_REPLY_BYTES = 2**31

# dialling  It has not been up yet.
# up        Commands and updates pass.
# down      It has been up, or is patient, and is dialling again.
# failed    It never came up, and has given up.
State = Literal["dialling", "up", "down", "failed"]


class LinkLost(AgentShellError):
    """A command got no reply. It may have been carried out."""


class Link:
    """`may_start` lets it start a host. One that `is_patient` keeps dialling even if it has never been up.

    With `may_prompt`, ssh can ask on the terminal until the link first comes up.
    """

    def __init__(self, route: Route, *, may_start: bool, is_patient: bool, may_prompt: bool) -> None:
        self.route = route
        self.state: State = "down" if is_patient else "dialling"
        self.welcome: Welcome | None = None
        self.problem = AgentShellError("Connecting…")
        self._may_ever_start = self._may_start = may_start
        self._may_prompt = may_prompt
        self._last_of_host, self._watching = 0, set[str]()
        self.number = 0  # Of our own count, which does not begin again with a new host.
        self._updates, self._received = anyio.create_memory_object_stream[list[Numbered]](math.inf)
        self._unwritten: list[bytes] = []
        self._responses: dict[int, Response | None] = {}
        self._call_ids = itertools.count(1)
        self._drops = 0
        self._changed, self._is_wanted = Wakeup(), Wakeup()

    @property
    def place(self) -> str:
        return f"the host {self.route.name}" if self.route.name else "the host"

    # What the client uses.

    @asynccontextmanager
    async def listen(self, after: int) -> AsyncIterator[Batches]:
        with self._updates, self._received:
            yield self._received

    async def call(self, command: Command[Reply], naming: Naming) -> tuple[Reply, int]:
        await self._require_up()
        is_lasting = isinstance(command, protocol.LASTING_COMMANDS)
        if self.welcome and self.welcome.protocol != protocol.PROTOCOL and not is_lasting:
            raise UsageError(protocol.other_version(self.welcome))
        call_id, drops, encoded = next(self._call_ids), self._drops, protocol.encode(command)
        if len(encoded) > protocol.MAX_REQUEST_BYTES - 100:
            raise UsageError(f"This is larger than the {protocol.MAX_REQUEST_BYTES >> 20} MiB that a host takes.")
        self._responses[call_id] = None
        self._write(Call(call_id, Raw(encoded), naming))
        try:
            await self._changed.until(lambda: self._responses[call_id] or self._drops != drops)
        finally:
            if (response := self._responses.pop(call_id)) is None and self._drops == drops:
                self._write(Cancel(call_id))
        if response is None:
            raise LinkLost(f"The connection to {self.place} ended before the reply. Look whether this was carried out.")
        if response.failure:
            raise response.failure.as_error()
        return protocol.decode(response.reply, command.reply_type()), self.number

    async def _require_up(self) -> None:
        if self.state != "up":
            self._may_start = self._may_ever_start
            self._is_wanted.notify()
            with anyio.move_on_after(_CALL_PATIENCE):
                await self._changed.until(lambda: self.state == "up")
        if self.state != "up":
            raise LinkLost(str(self.problem))

    async def until_dialled(self) -> None:
        await self._changed.until(lambda: self.state != "dialling")
        if self.state == "failed":
            raise self.problem

    # Dialling.

    async def run(self) -> None:
        if self.state == "down":
            self._publish([LinkChanged(str(self.problem))])
        failures = 0
        while True:
            is_final = await self._dial_and_talk()
            failures = 0 if self.state == "up" else failures + 1
            self._drops += 1
            self._unwritten.clear()
            if self.state != "dialling":
                self.state = "down"
                self._publish([LinkChanged(str(self.problem))])
            elif is_final or failures == _FIRST_ATTEMPTS:
                self.state = "failed"
            self._changed.notify()
            if self.state == "failed":
                return
            await self._is_wanted.wait(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])

    async def _dial_and_talk(self) -> bool:
        """Returns when the connection has ended, with whether dialling again at once would be of no use."""
        goodbye = None
        try:
            async with self.route.open(may_start=self._may_start, may_prompt=self._may_prompt) as stream:
                goodbye = await self._talk(stream)
        except protocol.STREAM_ERRORS:
            pass
        except AgentShellError as error:
            if not (isinstance(error, NoHost) and self.welcome):  # Else the reason why it went still stands.
                self.problem = error
            return True
        if goodbye is None or goodbye.cause == "retiring":
            happened = "Lost the connection to" if self.welcome else "Cannot reach"
            self.problem = AgentShellError(f"{happened} {self.place}. {self.route.last_words()}".strip())
            return goodbye is None and self.route.name is not None and bool(self.route.last_words())
        if goodbye.cause == "stopped":
            self._may_start = False  # Until the user wants something of it.
        if goodbye.cause != "absent":
            self.problem = AgentShellError(goodbye.message)
        elif self.welcome is None:
            self.problem = NoHost("No host is running.")
        return True

    async def _talk(self, stream: ByteStream) -> Goodbye | None:
        reader, pings = protocol.LineReader(stream, _MAX_REPLY_BYTES), self.route.name is not None
        instance, is_agent = self.welcome.instance if self.welcome else "", marks.is_inside_a_tree()
        hello = Hello(
            protocol.PROTOCOL, self._may_start, is_agent, pings, instance, self._last_of_host, sorted(self._watching)
        )
        reader.patience = None if pings and self._may_prompt else _WELCOME_SECONDS  # ssh may be asking.
        async with task_group() as group:
            group.start_soon(self._keep_writing, stream, hello)
            try:
                greeting = await _first_message(reader)
                if isinstance(greeting, Goodbye):
                    return greeting
                reader.patience = protocol.PING_SECONDS * _MISSED_PINGS if pings else None
                if pings:
                    group.start_soon(self._keep_pinging)
                return await self._keep_reading(reader, greeting)
            except protocol.STREAM_ERRORS:
                return None
            finally:
                group.cancel_scope.cancel()

    # Talking.

    def _write(self, message: ToHost) -> None:
        self._unwritten.append(protocol.lines(message))
        self._changed.notify()

    async def _keep_writing(self, stream: ByteStream, hello: Hello) -> None:
        with contextlib.suppress(*protocol.STREAM_ERRORS):  # The reader meets the end too, and may learn its cause.
            await stream.send(protocol.lines(hello))
            while True:
                await self._changed.until(lambda: self._unwritten)
                unwritten, self._unwritten = self._unwritten, []
                await stream.send(b"".join(unwritten))

    async def _keep_pinging(self) -> None:
        while True:
            await anyio.sleep(protocol.PING_SECONDS)
            self._write(Ping())

    async def _keep_reading(self, reader: protocol.LineReader, welcome: Welcome) -> Goodbye:
        while True:
            if not (line := await reader.next()):
                continue
            match protocol.decode(line, ToClient):
                case Batch() as batch:
                    self.welcome, self._last_of_host = welcome, batch.number
                    self._note_tasks(batch.updates)
                    self._publish(batch.updates)
                case TasksListed(is_whole=True) as listing:  # It ends the host's first news.
                    self.welcome, self.state, self._may_prompt = welcome, "up", False
                    self._publish([listing, LinkChanged(None)])
                case TasksListed() as listing:
                    self._publish([listing])
                case Response() as response if response.id in self._responses:
                    self._responses[response.id] = response
                    self._changed.notify()
                case Goodbye() as goodbye:
                    return goodbye

    def _note_tasks(self, updates: list[Update]) -> None:
        for update in updates:
            if type(update) is TaskChanged:
                self._watching.add(update.state.id)
            elif type(update) is TaskClosed:
                self._watching.discard(update.task)
            elif type(update) is StateReplaced:
                self._watching.clear()
                self._note_tasks(update.updates)

    def _publish(self, updates: list[Update]) -> None:
        self._updates.send_nowait([Numbered(number, each) for number, each in enumerate(updates, self.number + 1)])
        self.number += len(updates)
        if type(updates[-1]) is LinkChanged:
            self._changed.notify()


async def _first_message(reader: protocol.LineReader) -> Welcome | Goodbye:
    """A login shell may print something of its own first, even without a line end."""
    while True:
        _, start, rest = (await reader.next()).rpartition(b'{"type":')
        with contextlib.suppress(UsageError):
            message: Welcome | Goodbye = protocol.decode(start + rest, Welcome | Goodbye)
            return message


class HostClient(Client):
    def __init__(self, link: Link) -> None:
        super().__init__(link, "flags", EngineView())
        self.link = link

    @property
    def host(self) -> str | None:
        """As given to --host. None is this machine."""
        return self.link.route.name


@asynccontextmanager
async def connect_to_host(
    route: Route, *, may_start: bool = True, is_patient: bool = False, may_prompt: bool = True
) -> AsyncIterator[HostClient]:
    """Unless it `is_patient`, it raises why the host cannot be reached."""
    link = Link(route, may_start=may_start, is_patient=is_patient, may_prompt=may_prompt)
    client = HostClient(link)
    async with link.listen(0) as batches, task_group() as group:
        group.start_soon(client.follow, batches)
        group.start_soon(link.run)
        await link.until_dialled()
        await client.until(lambda: client.view.number >= link.number)
        yield client
        group.cancel_scope.cancel()
