"""Commands about work whose branch has moved on."""

from ..updating import UpdateReport
from . import Command


class UpdateCandidate(Command[UpdateReport], frozen=True):
    """Bring a candidate onto the latest commit of its target, have its agent resolve conflicts, and check it.

    `reference` is a session's id, or a comparison's for its winner or its only candidate. `onto` names another branch,
    which is its target from then on. `with_uncommitted` also brings the user's present uncommitted work.
    """

    reference: str
    cwd: str
    onto: str | None = None
    with_uncommitted: bool = False


class CountNewCommits(Command[None], frozen=True):
    """Count anew how many commits the targets of an open task's candidates have gained."""

    task: str
