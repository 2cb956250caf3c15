"""Declares the commands that publish work as a pull request, and follow it. `reference` is as for `Apply`.

With `may_prompt`, git and ssh may ask for a password on the terminal. A host has none, and ignores it.
"""

from ..feedback import Comment
from ..pull_requests import Feedback, Published, PullRequest, PullRequestOptions, PullRequestPlan
from . import Command


class PlanPullRequest(Command[PullRequestPlan], frozen=True):
    """Work out what would be pushed and written. It only reads from the remote."""

    reference: str
    cwd: str
    options: PullRequestOptions = PullRequestOptions()
    may_prompt: bool = False


class PublishPullRequest(Command[Published], frozen=True):
    """Carry out a plan that the user has agreed to. It fails if the work or the remote's branch has changed since."""

    plan: PullRequestPlan
    cwd: str
    may_prompt: bool = False
    commit: str | None = None  # The plan's commit, if the client has made it on its own terminal.


class RefreshPullRequest(Command[PullRequest], frozen=True):
    """Ask the forge about the pull request of this work, and put its new comments on the candidate's diff."""

    reference: str


class RefreshStalePullRequests(Command[None], frozen=True):
    """Refresh those pull requests of these tasks that are open and stale. A failure becomes their `problem`."""

    references: list[str]


class ReadFeedback(Command[Feedback], frozen=True):
    """Refresh a pull request, and write the prompt with its failing logs and the comments that are not sent yet."""

    reference: str


class NoteFeedbackSent(Command[None], frozen=True):
    """Note that the agent has got these comments, so that they are not offered again."""

    reference: str
    comments: list[str]


class PlaceComments(Command[None], frozen=True):
    """Change a comparison's comments, whether or not its task is open. It is a step of the commands above."""

    comparison: str
    add: list[Comment]
    remove: list[str]


class PickMerged(Command[None], frozen=True):
    """Record the candidate whose pull request was merged as the pick. It is a step of refreshing."""

    comparison: str
    candidate: str
