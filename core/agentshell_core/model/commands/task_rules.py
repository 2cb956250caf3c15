"""Commands that answer requests and change the rules of a task that is open.

A change of rules reaches all its sessions, holds at once, and is stored with them.
"""

from ..rules import Access, Grant, Rule, Scope, Verb
from . import Command


class Answer(Command[str | None], frozen=True):
    """Answer a request. The first answer wins. With a `scope`, `rules` are granted too.

    The reply says what went wrong if they could be granted only to this session.
    """

    session: str
    request: str
    allowed: bool
    text: str = ""
    scope: Scope | None = None
    rules: list[str] = []


class LoadPolicy(Command[None], frozen=True):
    task: str
    name: str


class SaveTaskPolicy(Command[None], frozen=True):
    """Save a task's policy. Without `replaces`, a different one of that name is an error."""

    task: str
    name: str
    replaces: bool = False


class SetAccess(Command[None], frozen=True):
    """Change a task's access level. One that `is_for_now` does not count as a change that is left to be saved.

    The requests that wait are judged again under the new level, unless it `leaves_requests` for the user to answer.
    """

    task: str
    access: Access
    is_for_now: bool = False
    leaves_requests: bool = False


class SetSandbox(Command[None], frozen=True):
    """From each session's next turn, confine everything, nothing, or with None only checks and worktrees.

    To confine everything is refused if the sandbox cannot start.
    """

    task: str
    sandbox: bool | None


class AllowUnconfinedChecks(Command[None], frozen=True):
    """Remember that checks may run unconfined on the engine's machine, while nothing there can confine them."""


class AddRules(Command[None], frozen=True):
    task: str
    lines: list[tuple[Verb, Rule]]


class RemoveRule(Command[str | None], frozen=True):
    """Remove a rule from a task.

    An allow or an exception also leaves the saved policy that is in use, whose name is then the reply.
    """

    task: str
    verb: Verb
    rule: Rule


class ListGrants(Command[list[Grant]], frozen=True):
    """List the saved grants that hold in this task. Those of one session are in its state."""

    task: str


class RevokeGrant(Command[None], frozen=True):
    task: str
    grant: Grant
