"""Writes a session to the store as it streams, off the event loop. A failed write never fails the run."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..events import Event
from .database import StoreError
from .record import SessionRecord
from .store import Store

FLUSH_SECONDS = 0.4
_writer = ThreadPoolExecutor(1, "agentshell-store")


class Recorder:
    def __init__(self, store: Store, record: SessionRecord, backlog: list[Event], warn: Callable[[str], None]) -> None:
        self._store, self._record, self._warn = store, record, warn
        self._pending = list(backlog)
        self._unwritten: list[Event] = []  # The writer thread's: what failed waits here for the next try.
        self._timer: asyncio.TimerHandle | None = None
        self._warned = False

    def add(self, event: Event) -> None:
        self._pending.append(event)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)

    def flush(self) -> "asyncio.Future[str | None]":
        """The write goes ahead even if nobody awaits it, or the task that does is cancelled."""
        if self._timer:
            self._timer.cancel()
        events, self._pending, self._timer = self._pending, [], None
        written = asyncio.wrap_future(_writer.submit(self._write, copy.copy(self._record), events))
        written.add_done_callback(self._report)
        return asyncio.shield(written)

    def _write(self, record: SessionRecord, events: list[Event]) -> str | None:
        self._unwritten += events
        try:
            self._store.save(record, self._unwritten)
        except StoreError as error:
            return str(error)
        self._unwritten = []
        return None

    def _report(self, written: "asyncio.Future[str | None]") -> None:
        if not written.cancelled() and (problem := written.result()) and not self._warned:
            self._warned = True
            self._warn(f"This session is not being saved. {problem}")
