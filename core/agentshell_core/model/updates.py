"""Declares the engine's events. Each gets the next number, and folding them in order gives the engine's whole state.

They are called updates to tell them from the events of a transcript, which `SessionEvent` carries.
"""

from msgspec import Struct

from .comparison import Comparison
from .events import Event
from .message import Message
from .state import SessionState, TaskState
from .tasks import TaskSummary


class _Update(Struct, frozen=True, tag=True):
    pass


class TaskChanged(_Update, frozen=True):
    """Gives a task's new state. The first one opens the task."""

    state: TaskState


class ComparisonChanged(_Update, frozen=True):
    """Gives the task's candidates, with their check results."""

    task: str
    comparison: Comparison


class TaskClosed(_Update, frozen=True):
    task: str


class SessionOpened(_Update, frozen=True):
    state: SessionState
    history: list[Event]


class SessionChanged(_Update, frozen=True):
    state: SessionState


class SessionEvent(_Update, frozen=True):
    session: str
    event: Event


class SessionIdle(_Update, frozen=True):
    """Says that a session has become idle.

    `unsent` are prompts that were written for an answer that did not come, and go back to the user.
    `lost_prompt` failed because the CLI no longer has the session, and can be sent again from the transcript.
    """

    session: str
    unsent: list[Message]
    lost_prompt: Message | None = None


class SessionClosed(_Update, frozen=True):
    session: str


class StateReplaced(_Update, frozen=True):
    """Rebuilds the whole state, for a listener that asks for updates which the engine no longer holds."""

    updates: "list[Update]"


class TasksListed(_Update, frozen=True):
    """Tells of changes among all of a host's tasks. With `is_whole`, `changed` are all that there are."""

    changed: list[TaskSummary]
    removed: list[str] = []
    is_whole: bool = False


class LinkChanged(_Update, frozen=True):
    """Tells of the client's own link to a host. `problem` says why it is down, and is None while it is up."""

    problem: str | None


Update = (
    TaskChanged
    | ComparisonChanged
    | TaskClosed
    | SessionOpened
    | SessionChanged
    | SessionEvent
    | SessionIdle
    | SessionClosed
    | StateReplaced
    | TasksListed
    | LinkChanged
)


class Numbered(Struct, frozen=True):
    """Pairs an update with its place in the order of all updates."""

    number: int
    update: Update
    task: str = ""  # The one that it is about. Only the engine's own log fills this in.
