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
    """This is the base of all updates. On the wire, each carries the name of its class."""


class TaskChanged(_Update, frozen=True):
    """Gives a task's new state. The first one opens the task."""

    state: TaskState


class ComparisonChanged(_Update, frozen=True):
    """Gives the task's candidates, with their check results."""

    task: str
    comparison: Comparison


class TaskClosed(_Update, frozen=True):
    """Says that a task is no longer open."""

    task: str


class SessionOpened(_Update, frozen=True):
    """Gives a new session's state, and the events that it has from earlier.

    A window may get the first `outlined` blocks of that history without their text.
    """

    state: SessionState
    history: list[Event]
    outlined: int = 0


class OutlineFilled(_Update, frozen=True):
    """Gives one window the events of the blocks that it has only as an outline."""

    session: str
    events: list[Event]


class SessionChanged(_Update, frozen=True):
    """Gives a session's new state."""

    state: SessionState


class SessionEvent(_Update, frozen=True):
    """Adds an event to a session's transcript."""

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
    """Says that a session is stored, and is free for another process to open."""

    session: str


class StateReplaced(_Update, frozen=True):
    """Gives the engine's whole state, as the updates that build it from nothing.

    A client that reconnects asks for the updates that it missed. If the engine no longer has them, it sends this.
    """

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
    | OutlineFilled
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
    task: str = ""  # This is the task that the update is about. Only the engine's own log fills it in.
