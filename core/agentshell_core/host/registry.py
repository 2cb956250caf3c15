"""The host's list of tasks: it keeps their records current, and opens and puts away the tasks themselves.

A task is open while it has work or a client watches it. Otherwise it is put away, which ends its processes and frees
its sessions, and only its record is left.
"""

import contextlib
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from ..engine.engine import Engine
from ..engine.reopening import reopen_task
from ..model.errors import AgentShellError, UsageError
from ..model.events import Text, Thinking, Tool
from ..model.tasks import TaskOrSession, TaskSummary
from ..model.updates import Numbered, SessionEvent, SessionIdle
from ..store import task_records
from ..store.comparisons import find_comparison
from ..store.task_records import TaskRecord
from ..system.threads import Wakeup, even_if_cancelled, in_thread
from . import summaries

MAX_FINISHED = 200
_SAVE_SECONDS = 0.2
_log = logging.getLogger(__name__)


class TaskRegistry:
    """`changed` is notified whenever a summary has changed, or a task has been opened or put away."""

    def __init__(self, engine: Engine, group: TaskGroup, changed: Wakeup) -> None:
        self.records: dict[str, TaskRecord] = {}
        self.version = 0  # Rises with each change of the records.
        self._engine, self._group, self._changed = engine, group, changed
        self._data, self._view = engine.services.data, engine.services.updates.view
        self._watchers: dict[str, set[object]] = {}
        self._outdated: set[str] = set()  # Tasks that have changed since their record was made.
        self._unsaved: set[str] = set()
        self._in_transit: set[str] = set()  # Being opened or put away. Their records stay as they are meanwhile.
        self._has_chores = Wakeup()
        self._disk = anyio.Lock()

    async def start(self) -> None:
        await self.reload()
        self._engine.services.updates.observers.append(self._note)
        self._group.start_soon(self._refresh_when_outdated)
        self._group.start_soon(self._save_when_changed)

    @property
    def is_idle(self) -> bool:
        return not (self._engine.tasks or self._in_transit)

    def listed(self) -> list[TaskSummary]:
        found = [record.summary for record in self.records.values() if record.summary.is_listed]
        return sorted(found, key=lambda summary: summary.urgency)

    def find(self, reference: str) -> TaskOrSession:
        """A session that has been in several tasks means the one that it is in now."""
        prefix, found = reference.strip().lower(), dict[str, TaskOrSession]()
        for record in sorted(self.records.values(), key=lambda each: (self._is_open(each.id), each.summary.updated)):
            named = {member.id: TaskOrSession(record.id, member.id) for member in record.members}
            named |= dict.fromkeys((record.comparison, record.id), TaskOrSession(record.id))
            found |= {name: target for name, target in named.items() if prefix and name.startswith(prefix)}
        if len(set(found.values())) > 1:
            raise UsageError(f"{reference!r} fits several: {', '.join(list(found)[:5])}.")
        if not found:
            raise UsageError(f"No task of the host has the id {reference!r}. See: agentshell ps")
        return found.popitem()[1]

    def _is_open(self, task_id: str) -> bool:
        return task_id in self._engine.tasks and task_id in self._view.tasks

    def _is_of_a_client(self, task_id: str) -> bool:
        """The engine opens and closes tasks of its own too, such as for a live probe."""
        return task_id in self.records or task_id in self._watchers

    def is_wholly_open(self, task_id: str) -> bool:
        return self._is_open(task_id) and task_id not in self._in_transit

    # Keeping the records current.

    def _note(self, numbered: Numbered) -> None:
        update, task_id = numbered.update, numbered.task
        if type(update) is SessionEvent and type(update.event) in (Text, Thinking, Tool):
            return
        if not self._is_of_a_client(task_id):
            return
        if type(update) is SessionIdle and not self._watchers.get(task_id) and (record := self.records.get(task_id)):
            returned = filter(None, [update.lost_prompt, *update.unsent])
            unsent = [*record.unsent, *(message.text for message in returned)]
            self._set(task_id, replace(record, unsent=tuple(dict.fromkeys(unsent))))
        self._outdate(task_id)

    def _outdate(self, task_id: str) -> None:
        self._outdated.add(task_id)
        self._has_chores.notify()

    async def _refresh_when_outdated(self) -> None:
        while True:
            await self._has_chores.until(lambda: self._outdated)
            self.refresh()

    def refresh(self) -> None:
        outdated, self._outdated = self._outdated - self._in_transit, set()
        for task_id in outdated:
            earlier = self.records.get(task_id)
            if not self._is_open(task_id):  # A client has closed it, or a bug has ended it.
                self._set(task_id, summaries.interrupted(earlier) if earlier and earlier.is_worth_keeping else None)
                continue
            record = summaries.record_of(self._view.tasks[task_id], self._engine.tasks[task_id].opened_with, earlier)
            if record.summary.is_at_work or self._watchers.get(task_id):
                self._set(task_id, record)
                self._unlist_earlier_homes(record)
            else:
                self._begin_putting_away(record)
        self._changed.notify()

    def _unlist_earlier_homes(self, record: TaskRecord) -> None:
        """A session that is resumed in a new task is listed only there."""
        sessions = {member.id for member in record.members}
        for other in list(self.records.values()):
            is_put_away = other.summary.is_listed and not self._is_open(other.id)
            if is_put_away and not sessions.isdisjoint(member.id for member in other.members):
                self._set(other.id, summaries.closed_by_user(other))

    def _set(self, task_id: str, record: TaskRecord | None) -> None:
        if record == self.records.get(task_id):
            return
        if record:
            self.records[task_id] = record
        else:
            del self.records[task_id]
        self._unsaved.add(task_id)
        self.version += 1
        self._has_chores.notify()
        self._changed.notify()

    def unlist(self, task_id: str) -> None:
        self.refresh()
        if (record := self.records.get(task_id)) and not record.summary.is_at_work:
            self._set(task_id, summaries.closed_by_user(record))

    def take_unsent(self, task_id: str) -> list[str]:
        if (record := self.records.get(task_id)) is None:
            return []
        self._set(task_id, replace(record, unsent=()))
        return list(record.unsent)

    # The records on disk.

    async def _save_when_changed(self) -> None:
        while True:
            await self._has_chores.until(lambda: self._unsaved)
            await self.save()
            await anyio.sleep(_SAVE_SECONDS)

    async def save(self) -> None:
        """When it returns, the disk shows everything that had happened when it was called."""
        self.refresh()
        async with self._disk:
            unsaved, self._unsaved = {each: self.records.get(each) for each in self._unsaved}, set()
            if unsaved:
                await even_if_cancelled(self._write, unsaved)

    def _write(self, records: dict[str, TaskRecord | None]) -> None:
        for task_id, record in records.items():
            try:
                if record and record.is_worth_keeping:
                    task_records.save(self._data, record)
                else:
                    task_records.delete(self._data, task_id)
            except (AgentShellError, OSError) as error:
                _log.warning("Task %s is not being saved: %s", task_id, error)

    async def reload(self) -> None:
        """Other processes delete, resume and check the sessions of tasks that are put away."""
        async with self._disk:
            stored = {record.id: record for record in await in_thread(self._read)}
            ours = {*self._engine.tasks, *self._in_transit, *self._unsaved}
            self.records = {key: record for key, record in stored.items() if key not in ours} | {
                key: record for key, record in self.records.items() if key in ours
            }
            self.version += 1
            self._changed.notify()

    def _read(self) -> list[TaskRecord]:
        newest_first = sorted(task_records.load_all(self._data), key=lambda record: -record.summary.updated)
        for record in newest_first[MAX_FINISHED:]:
            if not record.summary.is_at_work:
                with contextlib.suppress(OSError):
                    task_records.delete(self._data, record.id)
        return [self._with_present_verdict(summaries.interrupted(record)) for record in newest_first]

    def _with_present_verdict(self, record: TaskRecord) -> TaskRecord:
        if not (record.summary.is_listed and record.summary.best):
            return record
        comparison = None
        with contextlib.suppress(AgentShellError):
            comparison = find_comparison(self._engine.services.store, record.comparison)
        best = summaries.best_of(comparison) if comparison else None
        return replace(record, summary=replace(record.summary, best=best))

    # Opening and putting away.

    def hold(self, task_id: str, watcher: object) -> None:
        self._watchers.setdefault(task_id, set()).add(watcher)

    def release(self, task_id: str, watcher: object) -> None:
        watchers = self._watchers.get(task_id, set())
        watchers.discard(watcher)
        if not watchers:
            self._watchers.pop(task_id, None)
        self._outdate(task_id)

    async def settled(self, task_id: str) -> None:
        """Returns when the task is wholly open or wholly put away."""
        self.refresh()
        await self._changed.until(lambda: task_id not in self._in_transit)

    @asynccontextmanager
    async def opened(self, task_id: str, engine: Engine) -> AsyncIterator[None]:
        """The task is open within this. If it was put away, it is opened as the caller of `engine`."""
        self.hold(task_id, watcher := object())
        try:
            await self.settled(task_id)
            if not self._is_open(task_id):
                await self._reopen(task_id, engine)
            yield
        finally:
            self.release(task_id, watcher)

    async def _reopen(self, task_id: str, engine: Engine) -> None:
        if task_id not in self.records:
            raise UsageError(f"The task {task_id} is gone.")
        self._in_transit.add(task_id)
        try:
            await reopen_task(engine, self.records[task_id])
        finally:
            self._in_transit.discard(task_id)
            self._outdate(task_id)
            self._changed.notify()

    def _begin_putting_away(self, record: TaskRecord) -> None:
        self._in_transit.add(record.id)
        self._group.start_soon(self._put_away, record)

    async def _put_away(self, record: TaskRecord) -> None:
        """It is shown as done only when its sessions are free, so that a script can go straight on to `clean`."""
        with anyio.CancelScope(shield=True):
            await self._engine.close_task(record.id)
            self._set(record.id, record if record.is_worth_keeping else None)
            await self.save()
        self._in_transit.discard(record.id)
        self._changed.notify()

    async def put_all_away(self) -> list[TaskSummary]:
        """Returns those that this has interrupted."""
        self.refresh()
        await self._changed.until(lambda: not self._in_transit)
        self._outdated.update(filter(self._is_of_a_client, self._engine.tasks))
        self.refresh()
        still_open = [record for record in self.records.values() if self.is_wholly_open(record.id)]
        for record in still_open:
            self._begin_putting_away(summaries.interrupted(record))
        await self._changed.until(lambda: not self._in_transit)
        await self.save()
        return [summaries.interrupted(record).summary for record in still_open if record.summary.is_at_work]
