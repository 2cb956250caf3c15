"""What one client is told: every update of the tasks that it watches, and the summaries of all."""

from ..engine.update_log import UpdateLog
from ..model.tasks import TaskSummary
from ..model.updates import Numbered, SessionClosed, StateReplaced, TaskClosed, TasksListed, Update
from ..system.threads import Wakeup
from .outbox import Outbox
from .protocol import Batch
from .registry import TaskRegistry


class Subscription:
    """`changed` is notified when there is news."""

    def __init__(self, log: UpdateLog, board: TaskRegistry, changed: Wakeup) -> None:
        self._log, self._board, self._changed = log, board, changed
        self._tasks: set[str] = set()
        self._outbox = Outbox()
        self._told: dict[str, TaskSummary] | None = None
        self._told_version = -1
        log.observers.append(self._note)

    def end(self) -> None:
        self._log.observers.remove(self._note)
        for task_id in self._tasks:
            self._board.release(task_id, self)

    def _note(self, numbered: Numbered) -> None:
        if numbered.task in self._tasks:
            self._tell(numbered.update)
            if type(numbered.update) is TaskClosed:
                self._tasks.discard(numbered.task)
                self._board.release(numbered.task, self)

    def _tell(self, *updates: Update) -> None:
        had_news = bool(self._outbox)
        for update in updates:
            self._outbox.add(update)
        if not had_news:
            self._changed.notify()

    def add(self, task_id: str) -> None:
        if task_id not in self._tasks:
            self._tasks.add(task_id)
            self._board.hold(task_id, self)
            self._tell(*self._log.view.tasks[task_id].as_updates())

    def remove(self, task_id: str) -> None:
        """To this client it looks closed."""
        if task_id in self._tasks:
            self._tasks.discard(task_id)
            self._board.release(task_id, self)
            sessions = [each.id for each in self._log.view.sessions.values() if each.state.task == task_id]
            self._tell(TaskClosed(task_id), *map(SessionClosed, sessions))

    def go_on_after(self, number: int, task_ids: list[str]) -> bool:
        """For a client that comes back. False if the updates that it has missed are no longer all kept."""
        missed = self._log.kept_after(number)
        if missed is None or not all(map(self._board.is_wholly_open, task_ids)):
            return False
        missed = [each for each in missed if each.task in task_ids]
        if any(type(each.update) is TaskClosed for each in missed):
            return False
        for task_id in task_ids:
            self._tasks.add(task_id)
            self._board.hold(task_id, self)
        self._tell(*(each.update for each in missed))
        return True

    @property
    def has_news(self) -> bool:
        return bool(self._outbox) or self._told_version != self._board.version

    def take_news(self, *, afresh: bool = False) -> list[Batch | TasksListed]:
        """With `afresh`, the client's tasks come whole, in place of whatever it has."""
        view, afresh = self._log.view, afresh or self._outbox.has_overflowed
        updates = self._outbox.take()
        if afresh:
            updates = [StateReplaced([update for each in self._tasks for update in view.tasks[each].as_updates()])]
        batches = [Batch(view.number, updates)] if updates else []
        return [*batches, *self._take_listing()]

    def _take_listing(self) -> list[TasksListed]:
        if self._told_version == self._board.version:
            return []
        earlier, present = self._told, {summary.id: summary for summary in self._board.listed()}
        self._told, self._told_version = present, self._board.version
        if earlier is None:
            return [TasksListed(list(present.values()), is_whole=True)]
        changed = [summary for key, summary in present.items() if summary != earlier.get(key)]
        removed = list(earlier.keys() - present.keys())
        return [TasksListed(changed, removed)] if changed or removed else []
