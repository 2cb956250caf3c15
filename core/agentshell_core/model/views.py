"""The fold of the engine's updates. The engine and every client keep one, and so reach the same state."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .agents import AgentInfo
from .comparison import Comparison
from .events import Event
from .record import SessionRecord
from .request import Request
from .state import SessionState, TaskState
from .transcript import Transcript
from .updates import (
    ComparisonChanged,
    Numbered,
    SessionChanged,
    SessionClosed,
    SessionEvent,
    SessionOpened,
    StateReplaced,
    TaskChanged,
    TaskClosed,
    Update,
)


class SessionView:
    def __init__(self, state: SessionState, history: list[Event]) -> None:
        self.state = state
        self._history = history
        self._transcript: Transcript | None = None

    @property
    def transcript(self) -> Transcript:
        """A long history is folded only when somebody needs it."""
        if self._transcript is None:
            self._transcript, self._history = Transcript.of(self._history), []
        return self._transcript

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def agent(self) -> AgentInfo:
        return self.state.agent

    @property
    def request(self) -> Request:
        return self.state.request

    @property
    def record(self) -> SessionRecord:
        return self.state.record

    @property
    def label(self) -> str:
        return ":".join(filter(None, [self.agent.name, self.request.model]))

    @property
    def is_busy(self) -> bool:
        return self.state.phase != "idle"

    def change(self, state: SessionState) -> None:
        if state.request.model != self.request.model:  # The model that answered last says nothing about the next.
            self.transcript.usage = replace(self.transcript.usage, model=None)
        self.state = state


class TaskView:
    def __init__(self, state: TaskState, all_sessions: dict[str, SessionView]) -> None:
        self.state = state
        self.comparison = Comparison(id="", created=0, cwd=state.cwd)
        self._all_sessions = all_sessions

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def sessions(self) -> list[SessionView]:
        return [self._all_sessions[each] for each in self.state.sessions]

    @property
    def is_busy(self) -> bool:
        return any(session.is_busy for session in self.sessions)

    def _editors(self) -> list[SessionView]:
        return [session for session in self.sessions if session.request.policy.may_edit]

    def will_isolate(self, session: SessionView) -> bool:
        """Its next prompt gives this session a worktree."""
        if session.state.is_placed or self.state.isolation == "off":
            return False
        if self.state.isolation == "always":  # Outside git, that is an error for a script and no worktree in the UI.
            return self.state.in_git or not self.state.attended
        editors = self._editors()
        return self.state.in_git and session in editors and len(editors) > 1

    def would_share(self, sessions: Sequence[SessionView]) -> bool:
        """Sending to these would let two agents edit one directory, though isolation is not off."""
        at_work = [each for each in self._editors() if each in sessions or each.state.is_placed]
        staying = [each for each in at_work if not self.will_isolate(each)]
        places = [each.request.cwd for each in staying]
        is_shared = any(places.count(each.request.cwd) > 1 for each in staying if each in sessions)
        return is_shared and self.state.isolation != "off"


class EngineView:
    def __init__(self) -> None:
        self.number = 0  # Of the last update that was folded.
        self.tasks: dict[str, TaskView] = {}
        self.sessions: dict[str, SessionView] = {}

    def apply(self, numbered: Numbered) -> None:
        self._fold(numbered.update)
        self.number = numbered.number

    def _fold(self, update: Update) -> None:
        match update:
            case SessionEvent():
                self.sessions[update.session].transcript.apply(update.event)
            case SessionOpened():
                self.sessions[update.state.id] = SessionView(update.state, update.history)
            case SessionChanged():
                self.sessions[update.state.id].change(update.state)
            case SessionClosed():
                del self.sessions[update.session]
            case TaskChanged():
                self.tasks.setdefault(update.state.id, TaskView(update.state, self.sessions)).state = update.state
            case ComparisonChanged():
                self.tasks[update.task].comparison = update.comparison
            case TaskClosed():
                del self.tasks[update.task]
            case StateReplaced():
                self.tasks.clear()
                self.sessions.clear()
                for each in update.updates:
                    self._fold(each)

    def as_updates(self) -> Iterator[Update]:
        """The shortest way to this state from nothing."""
        for session in self.sessions.values():
            yield SessionOpened(session.state, list(session.transcript.as_events()))
        for task in self.tasks.values():
            yield from (TaskChanged(task.state), ComparisonChanged(task.id, task.comparison))
