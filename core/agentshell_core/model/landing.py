"""Describes the landing of a candidate: the check of its merged result, and the message of its commit."""

from msgspec import Struct

from .checks import Check
from .text import some


class MergedCheck(Struct, frozen=True, kw_only=True):
    """Says what the task's check made of a candidate's work together with the project as it is now."""

    command: str
    check: Check
    stops: bool  # It newly fails, or could not run, so nothing was written.
    new_failures: list[str] = []  # The tests that fail only when the two are together.
    prompt: str | None = None  # This sends the failure to the agent. Its rules have screened it.
    needs_uncommitted_work: bool = False  # It is the commit that fails, for want of the user's uncommitted work.

    @property
    def finding(self) -> str:
        """Return a sentence on why the work was stopped."""
        if self.check.passed is None:
            return f"The check could not run on the merged result: {self.check.output.strip()[-300:]}"
        finding = "Together with the project as it is now, this work fails the check"
        if self.needs_uncommitted_work:
            finding = "A commit would lack your uncommitted work, and without that this work fails the check"
        if self.new_failures:
            return f"{finding}: {some(self.new_failures)}."
        return f"{finding}."

    def data(self) -> dict[str, object]:
        """Return it as `--json` gives it."""
        return {
            "passed": self.check.passed,
            "exit_code": self.check.exit_code,
            "output": self.check.output,
            "new_failures": self.new_failures,
            "stopped": self.stops,
            "prompt": self.prompt,
        }


class CommitChoice(Struct, frozen=True):
    """Says how to commit. With `keeps_commits`, the message is only for what the agent left uncommitted."""

    message: str
    keeps_commits: bool = False


class WorkToLand(Struct, frozen=True, kw_only=True):
    """Holds what a client needs to ask how a candidate is to land, and to make its commits."""

    session: str
    agent: str
    root: str
    snapshot_id: str
    tree: str
    title: str  # It serves as the commit's message where there is no better one.
    present_branch: str  # It is empty if the user is on none.
    is_fit: bool = True  # Its agent ran to its end, and its task's check, if any, holds nothing against it.
    is_finished: bool = True  # Its agent ran to its end.
    awaits_check: bool = False  # A check applies to it, such as the project's, and has never run on it.
    commits: list[str] = []  # The subjects of the agent's own commits, oldest first.
    is_all_committed: bool = False  # Those commits hold all of the work.
    spared: list[str] = []  # The paths at which the candidate has discarded the user's uncommitted work.
    warnings: list[str] = []


class Draft(Struct, frozen=True):
    """Holds a commit message to edit. If no agent wrote it, it is the task's title, and `note` may say why."""

    message: str
    is_by_agent: bool = False
    note: str = ""
