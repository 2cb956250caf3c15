"""Numbering the engine's updates, and passing them to any number of listeners."""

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
    """Publishing never waits, so a slow listener holds up neither an agent nor another listener.

    An update stays until every listener has had it, and the latest few stay beyond that. Who asks for older ones gets
    the present state instead, which comes to the same.
    """

    def __init__(self) -> None:
        self.view = EngineView()
        self._recent: deque[Numbered] = deque()
        self._positions: dict[object, int] = {}  # The last number that each listener has been sent.
        self._last_large = 0  # An update that repeats a whole transcript is not worth keeping.
        self._changed = Wakeup()
        self.observers: list[Callable[[Numbered], None]] = []  # Each is called at once, and must not wait or publish.

    def publish(self, update: Update) -> None:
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
        await self._changed.until(condition)

    @asynccontextmanager
    async def listen(self, after: int) -> AsyncIterator[ObjectReceiveStream[list[Numbered]]]:
        """The updates after this number, in batches."""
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
        while True:
            await self._changed.until(lambda: self._positions[send] < self.view.number)
            batch = self._after(self._positions[send])
            self._positions[send] = self.view.number
            self._forget_delivered()
            await send.send(batch)
            del batch

    def kept_after(self, number: int) -> list[Numbered] | None:
        """None if some of them are no longer kept."""
        missing = self.view.number - number
        return list(islice(reversed(self._recent), missing))[::-1] if 0 <= missing <= len(self._recent) else None

    def _after(self, number: int) -> list[Numbered]:
        kept = self.kept_after(number)
        return [Numbered(self.view.number, StateReplaced(list(self.view.as_updates())))] if kept is None else kept

    def _forget_delivered(self) -> None:
        delivered = min(self._positions.values(), default=self.view.number)
        unwanted = max(self.view.number - KEPT_UPDATES, self._last_large)
        while self._recent and self._recent[0].number <= min(delivered, unwanted):
            self._recent.popleft()


def _is_large(update: Update) -> bool:
    if type(update) is SessionEvent:
        return type(update.event) is Finished and len(update.event.result.response) > _LONG_ANSWER
    return type(update) is SessionOpened and bool(update.history)
