"""This module makes a candidate's commits in the client's own process, which is the one with the user's terminal.

An engine may be a host in the background, or another command's process, where no hook or key could ask anything. So
the engine checks and applies, and the commit follows here. These functions block, and are for work on this machine.
"""

from pathlib import Path

from msgspec.structs import replace

from ..forges import branch_content
from ..model.errors import UsageError
from ..model.landing import CommitChoice, WorkToLand
from ..model.pull_requests import PullRequestPlan
from ..model.work import DeliveryReport, PortableWork
from ..workspace.apply import applying, portable, saving
from ..workspace.apply.applying import ApplyResult
from ..workspace.apply.user_commits import edit_message, needs_terminal
from ..workspace.worktree import snapshots
from ..workspace.worktree.snapshots import Snapshot

# The UI may not import the workspace, and so gets two of these from here.
__all__ = [
    "commit_applied",
    "commit_for_pull_request",
    "commit_packed",
    "edit_message",
    "needs_terminal",
    "save_branch",
]


def _snapshot(data: Path, snapshot_id: str, tree: str | None) -> Snapshot:
    snapshot = snapshots.read(data, snapshot_id)
    if snapshot is None or snapshot.tree != tree:
        raise UsageError("This candidate has changed meanwhile. Look at it again.")
    return snapshot


def _with_outcome(report: DeliveryReport, outcome: ApplyResult) -> DeliveryReport:
    return replace(
        report,
        commit=outcome.commit,
        commits=outcome.commits,
        was_committed_before=outcome.was_committed_before,
        warnings=outcome.notes + report.warnings,
    )


def commit_for_pull_request(plan: PullRequestPlan, data: Path, on_terminal: bool) -> str:
    """Make the commit that a plan is to push, and return its id."""
    return branch_content.make_commit(plan, data, on_terminal)


def commit_applied(
    data: Path, report: DeliveryReport, choice: CommitChoice, on_terminal: bool, *, discard_mine: bool = False
) -> DeliveryReport:
    """Commit work that has just been applied. Return its report with the commit, or with why there is none."""
    try:
        snapshot = _snapshot(data, report.snapshot_id, report.snapshot)
    except UsageError as error:
        return _with_outcome(report, applying.not_committed(error))
    outcome = applying.commit_applied(
        data, snapshot, choice, discard_mine=discard_mine, checked_on=report.checked_on, on_terminal=on_terminal
    )
    return _with_outcome(report, outcome)


def commit_packed(
    data: Path, report: DeliveryReport, packed: PortableWork, message: str, on_terminal: bool
) -> DeliveryReport:
    """Do as `commit_applied` does, for work that has come from another machine."""
    return _with_outcome(report, portable.commit_applied(data, report.root, packed, message, on_terminal=on_terminal))


def save_branch(data: Path, work: WorkToLand, name: str, choice: CommitChoice, on_terminal: bool) -> DeliveryReport:
    """Save a candidate's work as a new branch."""
    snapshot = _snapshot(data, work.snapshot_id, work.tree)
    notes = saving.save_branch(
        data, snapshot, name, choice.message, keeps_commits=choice.keeps_commits, on_terminal=on_terminal
    )
    return DeliveryReport(
        session=work.session, agent=work.agent, root=work.root, snapshot=work.tree, warnings=notes + work.warnings
    )
