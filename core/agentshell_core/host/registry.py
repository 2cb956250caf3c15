"""This module has the host's list of tasks. It keeps their records current, and opens and puts away the tasks.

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

from ..engine import references
from ..engine.engine import Engine
from ..engine.reopening import reopen_task, settings_of
from ..model.errors import AgentShellError, UsageError
from ..model.events import Prompt, Text, Thinking, Tool
from ..model.message import Message
from ..model.record import SessionRecord
from ..model.tasks import TaskOrSession, TaskSummary
from ..model.updates import Numbered, SessionEvent, SessionIdle
from ..store import pull_requests, task_records
from ..store.comparisons import find_comparison
from ..store.pull_requests import PushRecord
from ..store.task_records import TaskRecord
from ..system.threads import Wakeup, even_if_cancelled, in_thread
from ..workspace.worktree import targets
from . import summaries

MAX_FINISHED = 200
_SAVE_SECONDS = 0.2
_log = logging.getLogger(__name__)


class TaskRegistry:
    """Holds a record for each of a host's tasks.

    `changed` is notified whenever a summary has changed, or a task has been opened or put away.
    """

    def __init__(self, engine: Engine, group: TaskGroup, changed: Wakeup) -> None:
        self.records: dict[str, TaskRecord] = {}
        self.version = 0  # This rises with each change of the records.
        self._engine = engine
        self._group = group
        self._changed = changed
        self._data = engine.services.data
        self._view = engine.services.updates.view
        # For each task, this maps whoever keeps it open to whether they show its unsent prompts to the user.
        self._watchers: dict[str, dict[object, bool]] = {}
        self._outdated: set[str] = set()  # These tasks have changed since their record was made.
        self._unsaved: set[str] = set()  # These records have changed since they were written.
        self._write_errors: dict[str, str] = {}  # These records could not be written, and are tried with each save.
        self._in_transit: set[str] = set()  # These are being opened or put away, and their records stay as they are.
        self._pushes: list[PushRecord] = []
        self._has_chores = Wakeup()
        self._disk = anyio.Lock()

    async def start(self) -> None:
        """Read the stored records, and from now on keep them current."""
        await self.reload()
        self._engine.services.updates.observers.append(self._note)
        self._group.start_soon(self._refresh_when_outdated)
        self._group.start_soon(self._save_when_changed)

    @property
    def is_idle(self) -> bool:
        return not (self._engine.tasks or self._in_transit)

    def listed(self) -> list[TaskSummary]:
        """Return the tasks that the user sees, starting with those that need them."""
        found = [record.summary for record in self.records.values() if record.summary.is_listed]
        return sorted(found, key=lambda summary: summary.urgency)

    async def find(self, reference: str) -> TaskOrSession:
        """Return the task, or the session of a task, that the user's text stands for."""
        store = self._engine.services.store
        found_id = await in_thread(references.whole_id, store, reference, set(self._by_id()))
        if found_id:
            references.require_no_bench(store, found_id)
        return self.with_id(found_id or reference)

    def with_id(self, whole_id: str) -> TaskOrSession:
        """Return the task, or the session of a task, that has this whole id."""
        named = self._by_id().get(whole_id)
        if named is None:
            raise UsageError(f"No task of the host has the id {whole_id!r}. See: agentshell ps")
        return named

    def _by_id(self) -> dict[str, TaskOrSession]:
        """Return what each id in the records names. A session that has been in several tasks is that of its latest."""
        self.refresh()
        named: dict[str, TaskOrSession] = {}
        oldest_first = sorted(self.records.values(), key=lambda each: (self._is_open(each.id), each.summary.updated))
        for record in oldest_first:
            is_open = self.is_wholly_open(record.id)
            for member in record.members:
                named[member.id] = TaskOrSession(record.id, member.id, is_open)
            named[record.comparison] = TaskOrSession(record.id, None, is_open)
            named[record.id] = TaskOrSession(record.id, None, is_open)
        return named

    def _is_open(self, task_id: str) -> bool:
        return task_id in self._engine.tasks and task_id in self._view.tasks

    def is_wholly_open(self, task_id: str) -> bool:
        """Say whether a task is open, and neither being opened nor being put away."""
        return self._is_open(task_id) and task_id not in self._in_transit

    def _belongs_to_a_client(self, task_id: str) -> bool:
        """Say whether a client opened this task. The engine has tasks of its own too, such as for a live probe."""
        return task_id in self.records or task_id in self._watchers

    # Keeping the records current.

    def _note(self, numbered: Numbered) -> None:
        """Take note of one of the engine's updates."""
        update = numbered.update
        if type(update) is SessionEvent and type(update.event) in (Text, Thinking, Tool):
            return  # These are nearly all updates, and change no record.
        if not self._belongs_to_a_client(numbered.task):
            return
        record = self.records.get(numbered.task)
        if record and record.id not in self._in_transit:
            if type(update) is SessionIdle:
                self._keep_returned_prompts(record, update)
            elif type(update) is SessionEvent and type(update.event) is Prompt:
                self._forget_returned_prompt(record, update.event.text)
        self._mark_outdated(numbered.task)

    def _mark_outdated(self, task_id: str) -> None:
        self._outdated.add(task_id)
        self._has_chores.notify()

    async def _refresh_when_outdated(self) -> None:
        while True:
            await self._has_chores.until(lambda: self._outdated)
            self.refresh()

    def refresh(self) -> None:
        """Bring the records of changed tasks up to date, and begin to put away those that nobody needs open."""
        outdated = self._outdated - self._in_transit
        self._outdated = set()
        for task_id in outdated:
            if self._is_open(task_id):
                self._refresh_open_task(task_id)
            else:
                self._refresh_closed_task(task_id)
        self._changed.notify()

    def _refresh_open_task(self, task_id: str) -> None:
        task = self._engine.tasks[task_id]
        queues = {session.id: session.unsent_messages for session in task.sessions.values()}
        record = summaries.record_of(task.view, settings_of(task), queues, self.records.get(task_id))
        if record.summary.is_at_work or task_id in self._watchers:
            self._set(task_id, record)
            self._unlist_earlier_tasks_of_its_sessions(record)
        else:
            self._begin_putting_away(record)

    def _refresh_closed_task(self, task_id: str) -> None:
        """Settle the record of a task that a client has closed, or that a bug has ended."""
        record = self.records.get(task_id)
        if record and record.is_worth_keeping:
            self._set(task_id, summaries.interrupted(record))
        else:
            self._set(task_id, None)

    def _unlist_earlier_tasks_of_its_sessions(self, record: TaskRecord) -> None:
        """See to it that a session which is resumed in a new task is listed only there."""
        sessions = {member.id for member in record.members}
        for other in list(self.records.values()):
            is_put_away = other.summary.is_listed and not self._is_open(other.id)
            if is_put_away and not sessions.isdisjoint(member.id for member in other.members):
                self._set(other.id, summaries.closed_by_user(other))

    def _set(self, task_id: str, record: TaskRecord | None) -> None:
        """Replace a task's record, or with None delete it. The disk follows shortly."""
        if record:
            record = summaries.with_pull_request(record, self._pushes)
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
        """Take a task off the list, unless it is at work."""
        self.refresh()
        record = self.records.get(task_id)
        if record and not record.summary.is_at_work:
            self._set(task_id, summaries.closed_by_user(record))

    # Unsent prompts.

    def _keep_returned_prompts(self, record: TaskRecord, idle: SessionIdle) -> None:
        """Keep the prompts that a session gives back, unless a window is there to show them to the user."""
        is_shown_by_a_window = any(self._watchers.get(record.id, {}).values())
        if is_shown_by_a_window:
            return
        returned = list(record.returned)
        if idle.lost_prompt:
            returned.append(idle.lost_prompt)
        returned += idle.unsent
        self._set(record.id, summaries.with_returned(record, returned))

    def _forget_returned_prompt(self, record: TaskRecord, text: str) -> None:
        """Drop a returned prompt that the user has now sent again."""
        others = [message for message in record.returned if message.text != text]
        self._set(record.id, summaries.with_returned(record, others))

    async def take_unsent(self, task_id: str, session_id: str | None) -> list[Message]:
        """Remove the unsent prompts from a task's record, and return them. An open session keeps its own queue."""
        await self.until_settled(task_id)
        record = self.records.get(task_id)
        if record is None:
            return []
        taken: list[Message] = []
        if session_id is None:
            taken += record.returned
            record = summaries.with_returned(record, ())
        if not self._is_open(task_id):
            taken += summaries.held_prompts(record, session_id)
            record = summaries.without_queues(record, session_id)
        self._set(task_id, record)
        await self.save()
        return taken

    # The records on disk.

    async def _save_when_changed(self) -> None:
        while True:
            await self._has_chores.until(lambda: self._unsaved)
            await self.save()
            await anyio.sleep(_SAVE_SECONDS)

    async def save(self) -> None:
        """Write everything that has happened so far to the disk. A failure is logged, and stops no task."""
        self.refresh()
        async with self._disk:
            due = {task_id: self.records.get(task_id) for task_id in (*self._unsaved, *self._write_errors)}
            self._unsaved = set()
            if due:
                self._write_errors = await even_if_cancelled(self._write, due)

    async def require_saved(self, task_id: str) -> None:
        """Save the records, and raise if this task's could not be written."""
        await self.save()
        if task_id in self._write_errors:
            raise AgentShellError(f"The task cannot be stored. {self._write_errors[task_id]}")

    def _write(self, records: dict[str, TaskRecord | None]) -> dict[str, str]:
        """Write or delete each record, and return why for each task where that failed."""
        errors = {}
        for task_id, record in records.items():
            try:
                if record and record.is_worth_keeping:
                    task_records.save(self._data, record)
                else:
                    task_records.delete(self._data, task_id)
            except (AgentShellError, OSError) as error:
                _log.warning("Task %s is not being saved: %s", task_id, error)
                errors[task_id] = str(error)
        return errors

    async def reload(self) -> None:
        """Read the records of the tasks that are put away again, since other processes delete and check sessions."""
        async with self._disk:
            stored = await in_thread(self._read)
            newer_than_the_disk = {*self._engine.tasks, *self._in_transit, *self._unsaved, *self._write_errors}
            records = {record.id: record for record in stored if record.id not in newer_than_the_disk}
            for task_id in newer_than_the_disk & self.records.keys():
                records[task_id] = self.records[task_id]
            self.records = records
            self.version += 1
            self._changed.notify()
        await self.read_pull_requests()

    async def read_pull_requests(self) -> None:
        """Show each task's pull request as it is stored now. Any process may have pushed or asked the forge."""
        async with self._disk:
            self._pushes = await in_thread(pull_requests.load_all, self._data)
        shown = {key: summaries.with_pull_request(record, self._pushes) for key, record in self.records.items()}
        if shown != self.records:  # Nothing needs saving, since the next reading finds the same.
            self.records = shown
            self.version += 1
            self._changed.notify()

    def _read(self) -> list[TaskRecord]:
        """Return the stored records, and delete the files of finished tasks past the limit."""
        newest_first = sorted(task_records.load_all(self._data), key=lambda record: -record.summary.updated)
        for record in newest_first[MAX_FINISHED:]:
            if not record.summary.is_at_work:
                with contextlib.suppress(OSError):
                    task_records.delete(self._data, record.id)
        counted: dict[tuple[str, str, str], int | None] = {}
        records = [self._with_later_turns(summaries.interrupted(record)) for record in newest_first]
        return [self._with_present_verdict(record, counted) for record in records]

    def _with_later_turns(self, record: TaskRecord) -> TaskRecord:
        """Return the record with what its sessions have done since in other processes, as by `run --resume`."""
        if not record.summary.is_listed:
            return record
        stored: list[SessionRecord] = []
        with contextlib.suppress(AgentShellError):
            for member in record.members:
                stored += self._engine.services.store.find(member.id)
        return replace(record, summary=summaries.with_later_turns(record.summary, stored))

    def _with_present_verdict(self, record: TaskRecord, counted: dict[tuple[str, str, str], int | None]) -> TaskRecord:
        """Return the record with the best candidate that the store names now, and with where that stands."""
        if not (record.summary.is_listed and (record.summary.best or record.summary.branch)):
            return record
        best = None
        with contextlib.suppress(AgentShellError):
            comparison = find_comparison(self._engine.services.store, record.comparison)
            if comparison:
                best = summaries.best_of(comparison)
                comparison.behind = targets.count_behind(comparison, counted)
                summary = summaries.with_judging(record.summary, comparison)
                record = replace(record, summary=summaries.with_standing(summary, comparison))
        return replace(record, summary=replace(record.summary, best=best))

    # Opening and putting away.

    def hold(self, task_id: str, watcher: object, *, shows_unsent: bool = False) -> None:
        """Keep a task open until this watcher releases it."""
        watchers = self._watchers.setdefault(task_id, {})
        watchers[watcher] = shows_unsent or watchers.get(watcher, False)

    def release(self, task_id: str, watcher: object) -> None:
        watchers = self._watchers.get(task_id, {})
        watchers.pop(watcher, None)
        if not watchers:
            self._watchers.pop(task_id, None)
            if self._is_open(task_id):
                self._engine.tasks[task_id].warm_up([])  # It may still be at work, but nobody is typing for it.
        self._mark_outdated(task_id)

    async def until_settled(self, task_id: str) -> None:
        """Wait until the task is wholly open or wholly put away."""
        self.refresh()
        await self._changed.until(lambda: task_id not in self._in_transit)

    @asynccontextmanager
    async def holding(self, task_id: str) -> AsyncIterator[None]:
        """Keep a task from being put away within this block."""
        watcher = object()
        self.hold(task_id, watcher)
        try:
            yield
        finally:
            self.release(task_id, watcher)

    async def reopen(self, task_id: str, engine: Engine) -> None:
        """Open a task that is put away, with the environment of the caller that `engine` acts for."""
        if task_id not in self.records:
            raise UsageError(f"The task {task_id} is gone.")
        self._in_transit.add(task_id)
        try:
            await reopen_task(engine, self.records[task_id])
        finally:
            self._in_transit.discard(task_id)
            self._mark_outdated(task_id)
            self._changed.notify()

    def _begin_putting_away(self, record: TaskRecord) -> None:
        self._in_transit.add(record.id)
        self._group.start_soon(self._put_away, record)

    async def _put_away(self, record: TaskRecord) -> None:
        """Close a task, and only then show its last record, so that a script which sees it done can run `clean`."""
        with anyio.CancelScope(shield=True):
            await self._engine.close_task(record.id)
            self._set(record.id, record if record.is_worth_keeping else None)
            await self.save()
        self._in_transit.discard(record.id)
        self._changed.notify()

    async def put_all_away(self) -> list[TaskSummary]:
        """Close every task, and return those that this has interrupted."""
        self.refresh()
        await self._changed.until(lambda: not self._in_transit)
        self._outdated.update(filter(self._belongs_to_a_client, self._engine.tasks))
        self.refresh()

        interrupted = []
        still_open = [record for record in self.records.values() if self.is_wholly_open(record.id)]
        for record in still_open:
            last_record = summaries.interrupted(record)
            self._begin_putting_away(last_record)
            if record.summary.is_at_work:
                interrupted.append(last_record.summary)
        await self._changed.until(lambda: not self._in_transit)
        await self.save()
        return interrupted
