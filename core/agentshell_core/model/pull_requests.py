"""This module describes pull requests as data. A merge request on GitLab is called a pull request here too."""

import time
from typing import Any, Literal

from msgspec import Struct

from . import figures
from .changes import FileChange
from .text import plural, some

ForgeName = Literal["github", "gitlab"]
PullRequestState = Literal["open", "merged", "closed"]
ChecksState = Literal["passed", "failed", "pending"]
ReviewState = Literal["approved", "changes_requested", "review_required"]

_STALE_SECONDS = 60  # Lists ask the forge again once what they know is this old.


class Repository(Struct, frozen=True):
    """This names a repository on a forge. `path` is `owner/name`, and on GitLab it may have more groups."""

    host: str
    path: str

    def __str__(self) -> str:
        return f"{self.host}/{self.path}"


class PullRequest(Struct, frozen=True, kw_only=True):
    """This is what its forge last said of a pull request. `checks` and `review` are None where there are none."""

    number: int
    url: str
    state: PullRequestState = "open"
    is_draft: bool = False
    checks: ChecksState | None = None
    failing: tuple[str, ...] = ()  # The names of the checks that have failed.
    review: ReviewState | None = None
    comments: int = 0  # Those that are not resolved, and that the agent has not been sent.
    asked: float = 0  # When the forge was last asked, whether or not it answered.
    problem: str | None = None  # Why it did not answer then. All else is from an earlier answer.

    @property
    def is_stale(self) -> bool:
        """Say whether it is open, and a list should ask its forge again."""
        return self.state == "open" and abs(time.time() - self.asked) >= _STALE_SECONDS

    @property
    def has_feedback(self) -> bool:
        """Say whether there is something that an agent could act on."""
        return self.state == "open" and bool(self.failing or self.comments)

    @property
    def headline(self) -> str:
        """Return the number with the one fact that matters most, for a column of a list."""
        fact: str = self.state
        if self.state == "open":
            fact = next(iter(self._facts_by_urgency()), "open")
        if self.problem:
            fact += "?"
        return f"#{self.number} {fact}"

    @property
    def in_words(self) -> str:
        """Return all that is known, on one line."""
        facts: list[str] = [self.state]
        if self.state == "open":
            facts += self._facts_by_urgency()
        line = f"#{self.number} {', '.join(facts)}."
        if self.state == "open" and self.failing:
            line += f" Failing: {some(self.failing)}."
        if self.problem:
            line += f" That may be out of date: {self.problem}"
        return line

    def _facts_by_urgency(self) -> list[str]:
        applies = {
            "checks failed": self.checks == "failed",
            "changes requested": self.review == "changes_requested",
            plural(self.comments, "comment"): self.comments > 0,
            "checks running": self.checks == "pending",
            "draft": self.is_draft,
            "approved": self.review == "approved",
            "awaits review": self.review == "review_required",
            "checks passed": self.checks == "passed",
        }
        return [fact for fact, is_true in applies.items() if is_true]

    def data(self) -> dict[str, Any]:
        """Return the pull request as `--json` gives it."""
        return {
            "number": self.number,
            "url": self.url,
            "state": self.state,
            "draft": self.is_draft,
            "checks": self.checks,
            "failing": self.failing,
            "review": self.review,
            "comments": self.comments,
            "asked": figures.timestamp(self.asked),
            "problem": self.problem,
        }


class PullRequestOptions(Struct, frozen=True, kw_only=True):
    """This holds what the user has chosen. None leaves a thing as it was last time, or else at its default."""

    title: str | None = None
    message: str | None = None  # Of the commit.
    is_draft: bool = False
    remote: str | None = None
    branch: str | None = None
    into: str | None = None  # BRANCH, or REMOTE/BRANCH.


class Destination(Struct, frozen=True, kw_only=True):
    """This says where work is pushed, and which branch of which remote it is proposed for."""

    remote: str
    branch: str
    base_remote: str  # It differs from `remote` where that is a fork.
    base_branch: str


class PullRequestPlan(Struct, frozen=True, kw_only=True):
    """This holds all that would be published, for the user to see first. Making it changes nothing on the remote.

    With `only_push`, no tool can open the pull request, and with `update` one is open already.
    """

    action: Literal["open", "update", "only_push"]
    session: str
    snapshot: str
    root: str  # The user's checkout.
    destination: Destination
    push_urls: list[str]  # Without any password.
    base_url: str
    other_remotes: list[str]
    forge: ForgeName | None
    number: int | None  # Of the pull request that is open.
    title: str | None  # None leaves an open pull request's as it is, and so does None for `body`.
    body: str | None
    is_body_edited: bool = False  # The user has written it, so no later push replaces it.
    is_draft: bool
    files: list[FileChange]  # What the push changes on the branch.
    warnings: list[str]

    commit_message: str
    tree: str
    own_tree: str  # The work on `base_commit`. `tree` also has what others have pushed to the branch.
    base_commit: str
    remote_tip: str | None  # Where the branch is on the remote. The push fails if it has moved since.
    parents: list[str]  # Of the commit to push. There are none if the remote has all of the work.

    @property
    def question(self) -> str:
        """Return what the user agrees to, in the imperative."""
        if self.action == "only_push":
            return "Push the branch"
        if self.action == "update":
            return f"Update pull request #{self.number}"
        if self.is_draft:
            return "Push, and open a draft pull request"
        return "Push, and open a pull request"

    @property
    def changes_nothing(self) -> bool:
        """Say whether carrying it out would neither push nor write anything, so that nobody need be asked."""
        if self.parents or self.action == "open":
            return False
        return self.action == "only_push" or (self.title is None and self.body is None)


class Published(Struct, frozen=True, kw_only=True):
    """This says what came of a plan. Without a pull request, `url` is the page that opens one, where that is known."""

    session: str
    remote: str
    branch: str
    commit: str
    was_pushed: bool
    was_opened: bool = False
    url: str | None
    pull_request: PullRequest | None
    warnings: list[str]

    @property
    def in_words(self) -> str:
        pushed = f"{self.remote} has all of this work on {self.branch} already."
        if self.was_pushed:
            pushed = f"Pushed {self.commit[:8]} to {self.branch} on {self.remote}."
        if self.was_opened:
            return f"{pushed}\nOpened {self.url}"
        if self.pull_request:
            return f"{pushed}\nIts pull request is {self.url}"
        if self.url:
            return f"{pushed}\nOpen a pull request at {self.url}"
        return pushed


class Feedback(Struct, frozen=True, kw_only=True):
    """This is a prompt with a pull request's failing logs and comments, for the session whose work it holds."""

    session: str
    prompt: str
    failing: list[str]
    comments: list[str]  # Their ids.
    left_out: list[str]

    @property
    def in_words(self) -> str:
        parts = []
        if self.failing:
            parts.append(plural(len(self.failing), "failing check"))
        if self.comments:
            parts.append(plural(len(self.comments), "comment"))
        return " and ".join(parts)
