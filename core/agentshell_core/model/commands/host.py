"""Declares the commands about a host's list of tasks. `host/requests.py` carries them out, and no bare engine does.

They find a task, and open it or put it away. All work on a task is done with the engine's own commands.
A `reference` is the id of a task, of its comparison or of one of its sessions, or a unique prefix of that.
"""

from ..message import Message
from ..tasks import TaskOrSession, TaskOutcome, TaskSummary
from . import Command


class ListTasks(Command[list[TaskSummary]], frozen=True):
    """List the tasks, starting with those that need the user.

    The verdicts of tasks that are not open are read from the store again.
    """


class FindTask(Command[TaskOrSession], frozen=True):
    """Say which task, and perhaps which of its sessions, a reference names."""

    reference: str


class Watch(Command[None], frozen=True):
    """Open a task if it is put away, keep it open, and get its updates.

    A window sets `shows_unsent`: it hands the prompts in `SessionIdle` back to the user, so the host keeps none.
    """

    task: str
    shows_unsent: bool = False


class Release(Command[None], frozen=True):
    """Stop watching a task. It goes on if it has work. With `unlist`, it leaves the list once it has none."""

    task: str
    unlist: bool = False


class FillOutline(Command[None], frozen=True):
    """Have the first `blocks` of a watched session sent whole, as an `OutlineFilled`."""

    session: str
    blocks: int


class TakeUnsent(Command[list[Message]], frozen=True):
    """Take the unsent prompts that the host keeps for a task. An open session's queue is not among them.

    With a `session`, take only those that wait to be sent to it.
    """

    task: str
    session: str | None = None


class StoreTask(Command[None], frozen=True):
    """Return once the task's record is on disk, so that it survives any kill. Fail if it cannot be written."""

    task: str


class ReadOutcome(Command[TaskOutcome], frozen=True):
    """Read what a task or a session has come to, without opening it."""

    reference: str


class StopHost(Command[list[TaskSummary]], frozen=True):
    """Stop the host. The reply is the tasks that this interrupts."""
