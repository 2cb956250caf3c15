"""Commands to a host, about all its tasks. `host/requests.py` carries them out, and a bare engine has none of them.

A `reference` is the id of a task, of its comparison or of one of its sessions, or a unique prefix of that.
"""

from ..images import Image
from ..tasks import SessionSummary, TaskOrSession, TaskOutcome, TaskSummary
from . import Command


class ListTasks(Command[list[TaskSummary]], frozen=True):
    """List the tasks, starting with those that need the user.

    The verdicts of tasks that are not open are read from the store again.
    """


class FindTask(Command[TaskOrSession], frozen=True):
    reference: str


class Watch(Command[list[str]], frozen=True):
    """Keep a task open and get its updates. The reply is the prompts that went unsent while nobody watched."""

    task: str


class Release(Command[None], frozen=True):
    """Stop watching a task. It goes on if it has work. With `unlist`, it leaves the list once it has none."""

    task: str
    unlist: bool = False


class FollowUp(Command[list[str]], frozen=True):
    """Queue a prompt for a session, or for all of a task's but its reviewers. The reply is their ids."""

    reference: str
    prompt: str
    images: tuple[Image, ...] = ()
    files: tuple[str, ...] = ()
    steer: bool = False
    model: str | None = None  # This and the next two are as in `Configure`.
    effort: str | None = None
    plan: bool | None = None


class StopTask(Command[list[str]], frozen=True):
    """Stop a task, and return once it has stopped. The reply is the prompts that were still queued."""

    reference: str


class AnswerOldest(Command[SessionSummary], frozen=True):
    """Answer the request that has waited longest. The reply is the session as it was when it asked."""

    reference: str
    allowed: bool
    text: str = ""


class ReadOutcome(Command[TaskOutcome], frozen=True):
    reference: str


class StopHost(Command[list[TaskSummary]], frozen=True):
    """Stop the host. The reply is the tasks that this interrupts."""
