"""This module has the client, which sends commands and folds the engine's updates into a view."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio.lowlevel

from ..execution.executor import Executor
from ..model.commands import Command, Reply
from ..model.commands.task_rules import AllowUnconfinedChecks
from ..model.config import Config
from ..model.errors import AgentShellError, CannotConfine
from ..model.naming import Naming
from ..model.updates import Update
from ..model.views import EngineView
from ..system.threads import Wakeup, task_group
from . import local
from .connection import Batches, Connection

# The UI may not import the system's package, and so gets `task_group` from here.
__all__ = ["Client", "attach", "connect", "task_group"]
AskConsent = Callable[[CannotConfine], Awaitable[bool]]


class Client:
    """Talks to one engine. `view` is all that it knows of that, and `naming` is how errors spell options."""

    def __init__(self, connection: Connection, naming: Naming, view: EngineView) -> None:
        self.connection = connection
        self.view = view
        self.naming: Naming = naming
        self.ask_consent: AskConsent | None = None  # It stays None where there is nobody to ask.
        self._observers: list[Callable[[Update], None]] = []
        self._changed = Wakeup()
        self._is_following = True

    async def call(self, command: Command[Reply], ask_consent: AskConsent | None = None) -> Reply:
        """Send a command, and return its reply once the view shows what it has changed.

        If it would run a check that nothing can confine, it is sent again if the user consents to that.
        """
        try:
            return await self._call_once(command)
        except CannotConfine as error:
            ask = ask_consent or self.ask_consent
            if ask is None or not await ask(error):
                raise
        await self._call_once(AllowUnconfinedChecks())
        return await self._call_once(command)

    async def _call_once(self, command: Command[Reply]) -> Reply:
        reply, number = await self.connection.call(command, self.naming)
        await self._changed.until(lambda: self.view.number >= number or not self._is_following)
        return reply

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until an update has made the condition true."""
        await self.until_or_timeout(condition, None)

    async def until_or_timeout(self, condition: Callable[[], object], seconds: float | None) -> None:
        """Wait until the condition is true or the time is up, even while a link to a host is down.

        Time during which this process is suspended does not count.
        """
        await self._changed.until(lambda: condition() or not self._is_following, seconds)
        if not (self._is_following or condition()):
            await anyio.lowlevel.checkpoint()  # If it closed because we were all cancelled, that is what to raise.
            raise AgentShellError("The connection to the engine has closed.")

    @contextlib.contextmanager
    def observing(self, observer: Callable[[Update], None]) -> Iterator[None]:
        """Within this block, call the observer with each update as soon as the view shows it."""
        self._observers.append(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)

    async def follow(self, batches: Batches) -> None:
        """Fold the engine's updates into the view until they end."""
        try:
            async for batch in batches:
                for numbered in batch:
                    self.view.apply(numbered)
                    for observer in self._observers:
                        observer(numbered.update)
                self._changed.notify()
        finally:
            self._is_following = False
            self._changed.notify()


@asynccontextmanager
async def attach(
    connection: Connection, naming: Naming = "flags", view: EngineView | None = None
) -> AsyncIterator[Client]:
    """Join an engine, from nothing or from where an earlier `view` left off."""
    client = Client(connection, naming, view or EngineView())
    async with connection.listen(client.view.number) as batches, task_group() as group:
        group.start_soon(client.follow, batches)
        yield client
        group.cancel_scope.cancel()


@asynccontextmanager
async def connect(
    config: Config, *, data: Path | None = None, naming: Naming = "flags", executor: Executor | None = None
) -> AsyncIterator[Client]:
    """Give a client with an engine of its own, in this process. Leaving the block ends every agent."""
    # These load the engine, which a client of a host starts faster without.
    from ..host.forwarding import reachable_engine
    from .in_process import InProcess

    async with (
        reachable_engine(config, data or local.data_dir(), executor or local.executor) as engine,
        attach(InProcess(engine), naming) as client,
    ):
        yield client
