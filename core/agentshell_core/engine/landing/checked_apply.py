"""This module applies a candidate's work only in a state that has been checked, as a merge queue does.

A check takes time, and the user may commit or edit meanwhile. So the merged result is worked out anew at the moment of
writing. If that is not one that has been checked, nothing is written, and it is checked in its turn.
"""

from pathlib import Path
from typing import NamedTuple

from ...model.commands.work import Apply
from ...model.errors import UsageError
from ...model.landing import MergedCheck
from ...model.text import well_formed
from ...system.threads import in_thread
from ...workspace.apply import applying, merged_results, transaction
from ...workspace.apply.applying import ApplyResult
from ...workspace.apply.merged_results import MergedResult, Outlook
from ...workspace.worktree import targets
from ...workspace.worktree.snapshots import Snapshot
from ..comparison.changing import shown_as_checking
from ..comparison.chosen_work import ChosenWork
from ..comparison.runner import ComparisonRunner
from ..engine import Engine

MAX_ROUNDS = 3


class CheckedApply(NamedTuple):
    """This says what came of an apply. `result` is None if the check has stopped it."""

    result: ApplyResult | None
    merged_check: MergedCheck | None = None
    checked_on: str | None = None  # The user's commit for which the check stands. It is empty if they have none.


async def apply(engine: Engine, runner: ComparisonRunner | None, work: ChosenWork, command: Apply) -> CheckedApply:
    """Apply the work, after checking whatever would come of that and differs from what was checked."""
    data = engine.services.data
    if runner is None or not _has_usable_check(work):
        return CheckedApply(await in_thread(_apply_unchecked, data, work.snapshot, command))
    if command.force:
        return CheckedApply(await in_thread(_apply_by_force, data, work.snapshot, command))

    passed: dict[MergedResult, MergedCheck] = {}
    notes: list[str] = []
    for rounds_so_far in range(MAX_ROUNDS + 1):
        outlook, result = await in_thread(_apply_if_checked, data, work.snapshot, command, set(passed))
        notes += outlook.notes
        if result:
            found = [passed[each] for each in outlook.unchecked]
            result = result._replace(notes=notes + result.notes + _notes_on_failures(found))
            return CheckedApply(result, next(iter(found), None), outlook.start.commit)
        if rounds_so_far == MAX_ROUNDS:
            break
        for merged in outlook.unchecked:
            if merged not in passed:
                passed[merged] = await _check(engine, runner, work, outlook, merged)
            if passed[merged].stops:
                return CheckedApply(None, passed[merged])
    raise UsageError(
        f"Nothing was changed, because the project changed during each of {MAX_ROUNDS} checks of the merged result. "
        "Try again when it is at rest, or give --force."
    )


async def _check(
    engine: Engine, runner: ComparisonRunner, work: ChosenWork, outlook: Outlook, merged: MergedResult
) -> MergedCheck:
    from . import merged_check  # An apply that checks nothing starts faster without it.

    snapshot = await in_thread(merged_results.as_snapshot, work.snapshot, outlook.start, merged)
    is_commit_on_same_base = outlook.start.commit == work.snapshot.start and merged.before != outlook.start.tree
    with shown_as_checking(engine, runner.comparison.id):
        return await merged_check.check(
            engine, runner, work, snapshot, lacks_only_uncommitted_work=is_commit_on_same_base
        )


def _has_usable_check(work: ChosenWork) -> bool:
    """Say whether the task has a check that can tell anything. The user is warned of one that gave no verdict."""
    if work.comparison is None or not work.comparison.check or work.comparison.is_check_blind:
        return False
    candidate = work.candidate
    return bool(candidate and not (candidate.check and candidate.check.verdict == "unverifiable"))


def _read_outlook(data: Path, snapshot: Snapshot, command: Apply) -> Outlook:
    return merged_results.read(data, snapshot, discard_mine=command.discard_mine, commits=command.commits)


def _apply_if_checked(
    data: Path, snapshot: Snapshot, command: Apply, checked: set[MergedResult]
) -> tuple[Outlook, ApplyResult | None]:
    """Apply the work if all that would come of it has been checked. No other apply gets in between."""
    with transaction.landing(snapshot.root):
        outlook = _read_outlook(data, snapshot, command)
        if not checked.issuperset(outlook.unchecked):
            return outlook, None
        return outlook, _write(data, snapshot, command)


def _apply_unchecked(data: Path, snapshot: Snapshot, command: Apply) -> ApplyResult:
    with transaction.landing(snapshot.root):
        return _write(data, snapshot, command)


def _apply_by_force(data: Path, snapshot: Snapshot, command: Apply) -> ApplyResult:
    with transaction.landing(snapshot.root):
        outlook = _read_outlook(data, snapshot, command)
        result = _write(data, snapshot, command)
    notes = outlook.notes + result.notes
    if outlook.unchecked:
        notes.append("It was applied by force, so the merged result has not passed the check.")
    return result._replace(notes=notes)


def _write(data: Path, snapshot: Snapshot, command: Apply) -> ApplyResult:
    result = applying.apply(data, snapshot, discard_mine=command.discard_mine)
    return result._replace(notes=result.notes + _note_on_branch(snapshot))


def _note_on_branch(snapshot: Snapshot) -> list[str]:
    """Return the note that the work has gone to another branch than it was meant for, if it has."""
    present = targets.present_branch(snapshot.root)
    is_on_its_local_branch = bool(present) and snapshot.target.endswith(f"/{present}")  # It began on `origin/main`.
    if snapshot.target in ("", present) or is_on_its_local_branch:
        return []
    return [well_formed(f"This task started from {snapshot.target}, and you are on {present or 'no branch'}.")]


def _notes_on_failures(found: list[MergedCheck]) -> list[str]:
    if all(each.check.passed for each in found):
        return []
    return ["The merged result fails the check, but only as the project or this work already did by itself."]
