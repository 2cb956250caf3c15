"""This module decides what one client is told: every update of the tasks that it watches, and the summaries of all."""

from ..engine.update_log import UpdateLog
from ..model.tasks import TaskSummary
from ..model.updates import Numbered, SessionClosed, StateReplaced, TaskClosed, TasksListed, Update
from ..system.threads import Wakeup
from .outbox import Outbox
from .protocol import Batch
from .registry import TaskRegistry


class Subscription:
    """Keeps one client's tasks open, and gathers its news. `changed` is notified when there is some."""

    def __init__(self, log: UpdateLog, registry: TaskRegistry, changed: Wakeup) -> None:
        self._log = log
        self._registry = registry
        self._changed = changed
        self._tasks: set[str] = set()
        self._outbox = Outbox()
        self._told_summaries: dict[str, TaskSummary] | None = None
        self._told_version = -1
        log.observers.append(self._note)

    def end(self) -> None:
        self._log.observers.remove(self._note)
        for task_id in self._tasks:
            self._registry.release(task_id, self)

    def _note(self, numbered: Numbered) -> None:
        if numbered.task not in self._tasks:
            return
        self._tell(numbered.update)
        if type(numbered.update) is TaskClosed:
            self._tasks.discard(numbered.task)
            self._registry.release(numbered.task, self)

    def _tell(self, *updates: Update) -> None:
        had_news = bool(self._outbox)
        for update in updates:
            self._outbox.add(update)
        if not had_news:
            self._changed.notify()

    def add(self, task_id: str, *, shows_unsent: bool) -> None:
        """Begin to watch an open task. With `shows_unsent`, this client hands unsent prompts back to the user."""
        self._registry.hold(task_id, self, shows_unsent=shows_unsent)
        if task_id not in self._tasks:
            self._tasks.add(task_id)
            self._tell(*self._log.view.tasks[task_id].as_updates())

    def remove(self, task_id: str) -> None:
        """Stop watching a task. To this client it then looks closed."""
        if task_id not in self._tasks:
            return
        self._tasks.discard(task_id)
        self._registry.release(task_id, self)
        self._tell(TaskClosed(task_id))
        for session in self._log.view.sessions.values():
            if session.state.task == task_id:
                self._tell(SessionClosed(session.id))

    def resume_after(self, number: int, task_ids: list[str]) -> bool:
        """Queue the updates that a reconnecting client has missed, and say whether that was possible.

        It is not if the engine no longer has them all, or if one of the tasks has been closed meanwhile.
        """
        missed_of_all_tasks = self._log.kept_after(number)
        if missed_of_all_tasks is None or not all(map(self._registry.is_wholly_open, task_ids)):
            return False
        missed = [each.update for each in missed_of_all_tasks if each.task in task_ids]
        if any(type(update) is TaskClosed for update in missed):
            return False
        for task_id in task_ids:
            self._tasks.add(task_id)
            self._registry.hold(task_id, self)
        self._tell(*missed)
        return True

    @property
    def has_news(self) -> bool:
        return bool(self._outbox) or self._told_version != self._registry.version

    def take_news(self, *, whole_state: bool = False) -> list[Batch | TasksListed]:
        """Return what to send now. With `whole_state`, the client's tasks come whole, in place of whatever it has."""
        has_overflowed = self._outbox.has_overflowed
        updates = self._outbox.take()
        if whole_state or has_overflowed:
            updates = [self._whole_state()]
        news: list[Batch | TasksListed] = []
        if updates:
            news.append(Batch(self._log.view.number, updates))
        listing = self._take_listing()
        if listing:
            news.append(listing)
        return news

    def _whole_state(self) -> StateReplaced:
        updates: list[Update] = []
        for task_id in self._tasks:
            updates.extend(self._log.view.tasks[task_id].as_updates())
        return StateReplaced(updates)

    def _take_listing(self) -> TasksListed | None:
        """Return how the list of tasks differs from what the client was last told, or None if it does not."""
        if self._told_version == self._registry.version:
            return None
        earlier = self._told_summaries
        present = {summary.id: summary for summary in self._registry.listed()}
        self._told_summaries = present
        self._told_version = self._registry.version
        if earlier is None:
            return TasksListed(list(present.values()), is_whole=True)
        changed = [summary for summary in present.values() if summary != earlier.get(summary.id)]
        removed = list(earlier.keys() - present.keys())
        if changed or removed:
            return TasksListed(changed, removed)
        return None
