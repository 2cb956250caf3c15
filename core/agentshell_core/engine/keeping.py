"""Finding the candidate that an id means, keeping its work, and clearing worktrees away."""

import contextlib
from typing import NamedTuple

from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError, StoreError, UsageError
from ..model.text import some
from ..store import comparisons
from ..store.catalog import Catalog
from ..store.store import Store
from ..workspace.apply import applying
from ..workspace.apply.applying import ApplyResult
from ..workspace.worktree import snapshots
from ..workspace.worktree.snapshots import Snapshot


class Choice(NamedTuple):
    """One session's work. `comparison` is the one in which that work was entered, if any."""

    session: str
    agent: str
    title: str
    snapshot: Snapshot
    comparison: Comparison | None

    @property
    def candidate(self) -> Candidate | None:
        ranked = self.comparison.ranked() if self.comparison else []
        return next((each for each in ranked if each.result.id == self.session), None)


def choose_candidate(store: Store, comparison: Comparison, session: str, cwd: str) -> Choice:
    candidate = comparison.candidates[session]
    result = candidate.result
    if result.workspace.worktree is None:
        raise UsageError(f"Session {session} has no worktree: it worked in {result.workspace.cwd} itself.")
    snapshot = snapshots.require(store.folder, result.workspace.worktree, result.agent, cwd, candidate.tree)
    comparisons.catch_up(store.folder, comparison)
    return Choice(session, result.agent, comparison.prompt, snapshot, comparison)


def _choose_winner(store: Store, comparison: Comparison, cwd: str) -> Choice:
    session = comparison.meant_by_its_id()
    checked_tree = comparison.candidates[session].tree
    choice = choose_candidate(store, comparison, session, cwd)
    return choice if choice.snapshot.tree == checked_tree else _choose_winner(store, comparison, cwd)


def choose(catalog: Catalog, reference: str, cwd: str) -> Choice:
    """A session's id means its latest work, and a comparison's its winner."""
    store = catalog.store
    record, comparison = catalog.lookup(reference), comparisons.find_comparison(store, reference)
    if record and comparison:
        raise UsageError(f"{reference!r} fits both session {record.id} and comparison {comparison.id}.")
    if comparison:
        choice = _choose_winner(store, comparison, cwd)
        record = next(iter(store.find(choice.session)), None)
    elif record is None and (unstored := snapshots.find_unstored(store.folder, reference.strip())):
        snapshot = snapshots.follow_move(store.folder, unstored, cwd)
        entered = next(iter(comparisons.comparisons_with(store, snapshot.session)), None)
        return Choice(snapshot.session, snapshot.agent, "", snapshot, entered)
    else:
        record = record or catalog.get(reference)
    if record and record.status == "running":
        raise UsageError(f"Session {record.id} is still running.")
    if comparison or record is None:
        return choice
    if record.worktree is None:
        raise UsageError(f"Session {record.id} has no worktree: it worked in {record.cwd} itself.")
    for each in comparisons.comparisons_with(store, record.id):
        if each.candidates[record.id].result.workspace.worktree == record.worktree:
            return choose_candidate(store, each, record.id, cwd)._replace(title=record.title)
    snapshot = snapshots.require(store.folder, record.worktree, record.agent, cwd)
    return Choice(record.id, record.agent, record.title, snapshot, None)


def cautions(choice: Choice) -> list[str]:
    """What the user should know about work that they are taking."""
    candidate, said = choice.candidate, []
    if candidate and candidate.check and not candidate.check.passed:
        failing = candidate.check.tests.failing if candidate.check.tests else []
        verdict = "failed its check" if candidate.check.passed is False else f"is {candidate.check.verdict}"
        said.append(f"This work {verdict}." + (f" Failing: {some(failing)}." if failing else ""))
    with contextlib.suppress(AgentShellError):  # The snapshot does not need its folder.
        if snapshots.later_reading(choice.snapshot):
            said.append(
                "Its worktree has been edited since its last turn, and those edits are not included. "
                f"To take them in, run: agentshell check {choice.session}"
            )
    return said


def apply(store: Store, choice: Choice, commit_message: str | None = None) -> ApplyResult:
    """Applying is picking. Saving is not."""
    said = cautions(choice)
    outcome = applying.apply(store.folder, choice.snapshot, commit_message)
    try:
        if choice.comparison:
            comparisons.record_pick(store, choice.comparison, choice.session)
    except StoreError as error:
        said.append(f"The pick was not counted. {error}")
    return outcome._replace(notes=outcome.notes + said)


def undo(store: Store, root: str) -> ApplyResult:
    outcome = applying.undo(store.folder, root)
    session = (outcome.snapshot or "").partition("-")[0]
    with contextlib.suppress(StoreError):
        for comparison in comparisons.comparisons_with(store, session)[:1] if session else []:
            comparisons.withdraw_pick(store, comparison, session)
    return outcome


def worktrees_of(catalog: Catalog, reference: str) -> list[str]:
    """Of a comparison or a session."""
    if comparison := comparisons.find_comparison(catalog.store, reference):
        paths = [each.result.workspace.worktree for each in comparison.candidates.values()]
    elif unstored := None if catalog.lookup(reference) else snapshots.find_unstored(catalog.store.folder, reference):
        paths = [unstored.path]
    else:
        paths = [catalog.get(reference).worktree]
    return [path for path in paths if path]
