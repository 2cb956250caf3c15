"""This module writes a session to the store as it streams, off the event loop. A failed write never fails the run."""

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


class SessionRecorder:
    """A recorder stores one session's record, as it is at each write, and its events.

    `backlog` are earlier events that the store does not have yet. While the recorder is on hold it writes nothing,
    since the session may turn out not to exist.
    """

    def __init__(
        self,
        store: Store,
        record: SessionRecord,
        backlog: list[Event],
        warn: Callable[[str], None],
        *,
        is_on_hold: bool,
    ) -> None:
        self._store = store
        self._record = record
        self._warn = warn
        self._is_on_hold = is_on_hold
        self._unwritten = list(backlog)  # After a failed write, the events wait here for the next try.
        self._has_new_events = False
        self._has_warned = False
        self._event_added = Wakeup()
        self._writing = anyio.Lock()

    def end_hold(self) -> None:
        """Begin to write, now that the session is known to exist."""
        self._is_on_hold = False

    def add(self, event: Event) -> None:
        """Have an event written soon."""
        self._unwritten.append(event)
        self._has_new_events = True
        self._event_added.notify()

    async def run(self) -> None:
        """Write events until cancelled: the first of a burst at once, and the rest a few times a second."""
        while True:
            await self._event_added.until(lambda: self._has_new_events)
            await self.flush()
            await anyio.sleep(FLUSH_SECONDS)

    async def save_record(self) -> None:
        """Write the record without the events that wait. Unlike the other writes, it raises StoreError."""
        async with self._writing:
            await in_thread(self._store.save, copy.copy(self._record))

    async def save_images(self, pictures: tuple[Image, ...]) -> None:
        """Write the images of a prompt, or warn that they could not be written."""
        try:
            await in_thread(images.save, self._store.folder, pictures)
        except StoreError as error:
            self._warn(str(error))

    async def flush(self) -> None:
        """Write the record and the events that wait. The user is warned of the first failure only."""
        if self._is_on_hold:
            self._has_new_events = False
            return
        async with self._writing:
            self._has_new_events = False
            events = list(self._unwritten)
            try:
                await in_thread(self._store.save, copy.copy(self._record), events)
            except StoreError as error:
                self._warn_once(error)
            else:
                del self._unwritten[: len(events)]

    def _warn_once(self, error: StoreError) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("Session %s is not being saved: %s", self._record.id, error)
            self._warn(f"This session is not being saved. {error}")
