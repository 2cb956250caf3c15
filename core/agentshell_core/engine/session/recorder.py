"""Writes a session to the store as it streams, off the event loop. A failed write never fails the run."""

import copy
import logging
from collections.abc import Callable

import anyio

from ...model.errors import StoreError
from ...model.events import Event
from ...model.images import Image
from ...model.record import SessionRecord
from ...store import images
from ...store.store import Store
from ...system.threads import Wakeup, in_thread

FLUSH_SECONDS = 0.4
_log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, store: Store, record: SessionRecord, backlog: list[Event], warn: Callable[[str], None]) -> None:
        self._store, self._record, self._warn = store, record, warn
        self._unwritten = list(backlog)  # What failed waits here for the next try.
        self._has_news = self._has_warned = False
        self.is_on_hold = False  # Nothing is written, since the session may turn out not to exist.
        self._news = Wakeup()
        self._writing = anyio.Lock()

    def add(self, event: Event) -> None:
        self._unwritten.append(event)
        self._has_news = True
        self._news.notify()

    async def run(self) -> None:
        """The first event of a burst is written at once, and the rest a few times a second."""
        while True:
            await self._news.until(lambda: self._has_news)
            await self.flush()
            await anyio.sleep(FLUSH_SECONDS)

    async def save_record(self) -> None:
        """Without the events that wait. Raises if it cannot."""
        async with self._writing:
            await in_thread(self._store.save, copy.copy(self._record))

    async def save_images(self, pictures: tuple[Image, ...]) -> None:
        try:
            await in_thread(images.save, self._store.folder, pictures)
        except StoreError as error:
            self._warn(str(error))

    async def flush(self) -> None:
        if self.is_on_hold:
            self._has_news = False
            return
        async with self._writing:
            self._has_news, events = False, list(self._unwritten)
            try:
                await in_thread(self._store.save, copy.copy(self._record), events)
            except StoreError as error:
                if not self._has_warned:
                    self._has_warned = True
                    _log.warning("Session %s is not being saved: %s", self._record.id, error)
                    self._warn(f"This session is not being saved. {error}")
            else:
                del self._unwritten[: len(events)]
