"""This module decides what one client is told: every update of the tasks that it watches, and the summaries of all."""

from msgspec.structs import replace

from ..engine.update_log import UpdateLog
from ..model.errors import UsageError
from ..model.events import Finished
from ..model.outlines import outline_length, outlined_events
from ..model.tasks import TaskSummary
from ..model.transcript import events_of
from ..model.updates import (
    Numbered,
    OutlineFilled,
    SessionClosed,
    SessionEvent,
    SessionOpened,
    StateReplaced,
    TaskClosed,
    TasksListed,
    Update,
)
from ..model.views import SessionView
from ..system.threads import Wakeup
from .outbox import Outbox
from .protocol import Batch
from .registry import TaskRegistry


class Subscription:
    """Keeps one client's tasks open, and gathers its news. `changed` is notified when there is some."""

    def __init__(self, log: UpdateLog, registry: TaskRegistry, changed: Wakeup) -> None:
        self.takes_outlines = False  # The client is a window, which gets a long transcript from its end.
        self._log = log
        self._registry = registry
        self._changed = changed
        self._tasks: set[str] = set()
        self._outbox = Outbox()
        self._wanted_whole: set[str] = set()  # The sessions whose start the window has asked for.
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
        if self.takes_outlines:
            self._tell(self._for_a_window(numbered.update))
        else:
            self._tell(numbered.update)
        if type(numbered.update) is TaskClosed:
            self._tasks.discard(numbered.task)
            self._registry.release(numbered.task, self)

    def _for_a_window(self, update: Update) -> Update:
        """Return an update without the text that a window has already, or does not need yet."""
        if type(update) is SessionOpened and update.history:
            return self._opened(self._log.view.sessions[update.state.id])
        if type(update) is SessionEvent and type(update.event) is Finished:
            result = replace(update.event.result, response="", final_text="")
            return SessionEvent(update.session, Finished(result))
        return update

    def _opened(self, session: SessionView) -> SessionOpened:
        """Return the update that gives this client a session. One that is planning comes whole, for its plan."""
        if not self.takes_outlines or session.id in self._wanted_whole or session.request.plan:
            return session.as_update()
        length = outline_length(session.transcript)
        return SessionOpened(session.state, list(outlined_events(session.transcript, length)), length)

    def fill_outline(self, session_id: str, blocks: int) -> None:
        """Send the first blocks of a session whole. They go in order with its events, so none is lost or doubled."""
        session = self._log.view.sessions.get(session_id)
        if session is None or session.state.task not in self._tasks:
            raise UsageError(f"Session {session_id} is no longer open.")
        self._wanted_whole.add(session_id)
        self._tell(OutlineFilled(session_id, list(events_of(session.transcript.blocks[:blocks]))))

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
            self._tell(*self._log.view.tasks[task_id].as_updates(self._opened))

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
            updates.extend(self._log.view.tasks[task_id].as_updates(self._opened))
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
