"""This module numbers the engine's updates, and passes them to any number of listeners."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import islice

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream

from ..model.events import Finished
from ..model.updates import Numbered, SessionEvent, SessionOpened, StateReplaced, Update
from ..model.views import EngineView
from ..system.threads import Wakeup, task_group

KEPT_UPDATES = 2000
_BATCHES_BUFFERED = 4
_LONG_ANSWER = 100_000


class UpdateLog:
    """This log holds the engine's latest updates, and the view that all of them add up to.

    Publishing never waits, so a slow listener holds up neither an agent nor another listener. An update stays until
    every listener has had it, and the latest few stay beyond that. A client that reconnects asks for the updates that
    it missed. If the log no longer has them, it sends the whole present state instead.
    """

    def __init__(self) -> None:
        self.view = EngineView()
        self._recent: deque[Numbered] = deque()
        self._positions: dict[object, int] = {}  # The last number that each listener has been sent.
        self._last_large = 0  # An update that repeats a whole transcript is not worth keeping.
        self._changed = Wakeup()
        self.observers: list[Callable[[Numbered], None]] = []  # Each is called at once, and must not wait or publish.

    def publish(self, update: Update) -> None:
        """Give an update the next number, fold it into the view, and pass it on."""
        numbered = Numbered(self.view.number + 1, update, self.view.task_of(update))
        self.view.apply(numbered)
        self._recent.append(numbered)
        if _is_large(update):
            self._last_large = numbered.number
        if not self._positions:
            self._forget_delivered()
        for observer in self.observers:
            observer(numbered)
        self._changed.notify()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until an update has made the condition true."""
        await self._changed.until(condition)

    @asynccontextmanager
    async def listen(self, after: int) -> AsyncIterator[ObjectReceiveStream[list[Numbered]]]:
        """Give a stream of the updates that follow this number, in batches."""
        send, receive = anyio.create_memory_object_stream[list[Numbered]](_BATCHES_BUFFERED)
        with send, receive:
            if after != self.view.number:
                send.send_nowait(self._after(after))
            self._positions[send] = self.view.number
            try:
                async with task_group() as group:
                    group.start_soon(self._deliver, send)
                    yield receive
                    group.cancel_scope.cancel()
            finally:
                del self._positions[send]

    async def _deliver(self, send: ObjectSendStream[list[Numbered]]) -> None:
        """Send one listener whatever it has not had yet, for as long as it listens."""
        while True:
            await self._changed.until(lambda: self._positions[send] < self.view.number)
            batch = self._after(self._positions[send])
            self._positions[send] = self.view.number
            self._forget_delivered()
            await send.send(batch)
            del batch  # It may be large, and the next may be long in coming.

    def kept_after(self, number: int) -> list[Numbered] | None:
        """Return the updates that follow this number, or None if some of them are no longer kept."""
        missing = self.view.number - number
        if not 0 <= missing <= len(self._recent):
            return None
        newest_first = list(islice(reversed(self._recent), missing))
        return newest_first[::-1]

    def _after(self, number: int) -> list[Numbered]:
        """Return what brings a listener from this number up to date: the updates that it lacks, or the whole state."""
        kept = self.kept_after(number)
        if kept is not None:
            return kept
        whole_state = StateReplaced(list(self.view.as_updates()))
        return [Numbered(self.view.number, whole_state)]

    def _forget_delivered(self) -> None:
        """Drop the updates that every listener has had, except for the latest few."""
        delivered = min(self._positions.values(), default=self.view.number)
        unwanted = max(self.view.number - KEPT_UPDATES, self._last_large)
        while self._recent and self._recent[0].number <= min(delivered, unwanted):
            self._recent.popleft()


def _is_large(update: Update) -> bool:
    """Say whether an update repeats a long answer or a whole transcript."""
    if type(update) is SessionEvent:
        return type(update.event) is Finished and len(update.event.result.response) > _LONG_ANSWER
    return type(update) is SessionOpened and bool(update.history)
