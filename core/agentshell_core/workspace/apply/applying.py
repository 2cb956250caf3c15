"""Bringing a candidate's changes into the user's files, and taking them back."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...model.errors import AgentShellError, Conflict, UsageError
from ...model.landing import CommitChoice
from ...model.text import some, well_formed
from ..git import checkouts, git, object_store
from ..git.trees import Difference
from ..worktree import snapshots, targets
from ..worktree.snapshots import Snapshot
from . import applied, change_sets, committing, copied_files, edits, kept_commits, outstanding, transaction
from .change_sets import ChangeSet
from .edits import Content, Edit
from .file_changes import WantedChange


class ApplyResult(NamedTuple):
    """Says which files an apply or its undo has changed, with notes for the user."""

    files: list[str]
    notes: list[str]
    snapshot: str | None = None
    commits: list[str] = []  # Their short ids, oldest first.
    was_committed_before: bool = False  # A commit was asked for, and HEAD holds all of the work already.

    @property
    def commit(self) -> str | None:
        """Return the last commit, if any was made."""
        return next(reversed(self.commits), None)


def not_held_note(snapshot: Snapshot) -> list[str]:
    """Return the note that names what the agent made and a snapshot cannot hold, if there is any."""
    if not snapshot.not_held:
        return []
    return [f"Ignored paths and nested repositories are not included: {some(snapshot.not_held)}, in {snapshot.path}."]


def changed_nothing(notes: list[str]) -> UsageError:
    return UsageError(" ".join(["This candidate changed nothing that git can hold.", *notes]))


def apply(
    data: Path, snapshot: Snapshot, commit_message: str | None = None, *, discard_mine: bool = False
) -> ApplyResult:
    """Apply a snapshot of this machine as `apply_work` does, and mark it as applied."""
    work = change_sets.of_snapshot(snapshot, discard_mine=discard_mine)
    if commit_message is not None:
        work.borrowed = copied_files.files(snapshot, work, git.resolve(snapshot.root, "HEAD"))
    outcome = apply_work(data, work, commit_message, work.spared_note() + not_held_note(snapshot))
    try:
        _mark(data, snapshot.id, snapshot.tree, is_applied=True)
    except AgentShellError as error:
        outcome.notes.append(f"It was applied, but the list of sessions will not show that. {error}")
    return outcome


def _mark(data: Path, snapshot_id: str, tree: str | None, *, is_applied: bool) -> None:
    """Note in a snapshot whether this tree of it is applied. It is read anew, since a turn may have ended meanwhile."""
    snapshot = snapshots.read(data, snapshot_id)
    if snapshot is None or tree is None:
        return
    snapshot.applied = [each for each in snapshot.applied if each != tree]
    if is_applied:
        snapshot.applied.append(tree)
    snapshot.save(data)


def apply_work(data: Path, work: ChangeSet, commit_message: str | None, cautions: list[str]) -> ApplyResult:
    """Merge all that the user's files lack of this work into them, or change nothing.

    Without a commit the changes are left unstaged. `cautions` are passed on to the user, whatever comes of it.
    """
    if commit_message is not None:
        committing.require_message(commit_message)
        committing.require_nothing_in_progress(work.root)
    with transaction.alone(work.root) as notes, object_store.writing(work.objects):
        files = outstanding.file_changes(data, work)
        if not files and work.spared:
            raise UsageError(" ".join(["Nothing was changed.", *cautions]))
        if not files:
            raise changed_nothing(cautions)
        steps, edited = plan(work, files)
        with _explaining_failures():
            journal = transaction.journal_for(work.root, work.objects, steps)
            brought = applied.brought_by(work)
            entry = applied.add(data, work.root, work.objects, "apply", work.session, steps, brought)
        if steps:
            journal.snapshot = work.id
            journal.tree = work.tree
            journal.entry = entry
            transaction.carry_out(data, work.root, journal)
        with contextlib.suppress(AgentShellError):  # Without it, the next apply only reports a conflict sooner.
            applied.set_standing(data, work.root, entry, stands=True)
    if edited:
        notes.append(f"You have changed lines of this work in {some(edited)} since it was applied. Your lines stay.")
    outcome = ApplyResult([well_formed(step.path) for step in steps], notes, work.id)
    if commit_message is not None:
        # This is outside the lock, since a hook may run agentshell.
        committed = commit_work(work, files, committing.as_one(commit_message))
        outcome = committed._replace(files=outcome.files, notes=notes + committed.notes, snapshot=work.id)
    return outcome._replace(notes=outcome.notes + cautions)


def commit_applied(
    data: Path,
    snapshot: Snapshot,
    choice: CommitChoice,
    *,
    discard_mine: bool = False,
    checked_on: str | None = None,
    on_terminal: bool = False,
) -> ApplyResult:
    """Commit a snapshot that has been applied. If that is refused, a note says why."""
    work = change_sets.of_snapshot(snapshot, discard_mine=discard_mine)
    work.borrowed = copied_files.files(snapshot, work, git.resolve(snapshot.root, "HEAD"))
    planner = committing.as_one(choice.message)
    if choice.keeps_commits:
        planner = partial(kept_commits.plan, snapshot, work, message=choice.message)
    files = outstanding.file_changes(data, work)
    return commit_work(work, files, planner, checked_on=checked_on, on_terminal=on_terminal)


def commit_work(
    work: ChangeSet,
    files: Mapping[str, WantedChange],
    planner: committing.Planner,
    *,
    checked_on: str | None = None,
    on_terminal: bool = False,
) -> ApplyResult:
    """Commit work that is in the user's files. A refusal becomes a note, since the apply stands."""
    try:
        made, notes = committing.commit_in_steps(work, files, planner, checked_on=checked_on, on_terminal=on_terminal)
    except (AgentShellError, OSError) as error:
        return not_committed(error)
    return ApplyResult([], notes, commits=made, was_committed_before=not made)


def not_committed(error: Exception) -> ApplyResult:
    return ApplyResult([], [f"It was applied, but not committed. {error}"])


@contextlib.contextmanager
def _explaining_failures(advice_on_conflict: str = "", session: str | None = None) -> Iterator[None]:
    try:
        yield
    except Conflict as conflict:
        raise Conflict(conflict.files, advice_on_conflict, session) from None
    except OSError as error:
        place = well_formed(str(error.filename or "a temporary file"))
        raise AgentShellError(f"Nothing was changed. Cannot use {place}: {error.strerror}.") from None


def plan(work: ChangeSet, files: Mapping[str, WantedChange]) -> tuple[list[Edit], list[str]]:
    """Return the steps that bring what is outstanding, and the files in which the user has edited applied lines."""
    try:
        with _explaining_failures():
            return _plan(work, files)
    except Conflict as conflict:
        # The user's work that stays may be what stands in the way.
        advice = " ".join([_way_out_of_conflict(work), *work.spared_note()])
        raise Conflict(conflict.files, advice, work.session) from None


def _way_out_of_conflict(work: ChangeSet) -> str:
    by_hand = "the candidate as a branch or a patch, and merge it by hand."
    if work.start is None or work.origins or work.start == (git.resolve(work.root, "HEAD") or ""):
        return f"Save {by_hand}"
    update = f"agentshell update {work.session}"
    present = targets.present_branch(work.root)
    if present and present != work.target:
        update += f" --onto {shlex.quote(well_formed(present))}"
    return f"To have its agent resolve that, run `{update}`. Or save {by_hand}"


def _plan(work: ChangeSet, files: Mapping[str, WantedChange]) -> tuple[list[Edit], list[str]]:
    on_disk = edits.read_files(work.root, work.objects, files)
    unwatched = checkouts.unwatched_paths(work.root)
    differences = {}
    edited = []
    for path, file in files.items():
        start = outstanding.starting_point(work.objects, file, edits.entry_of(on_disk[path]))
        if start.was_edited:
            edited.append(path)
        if start.entry == file.wanted:
            continue
        is_outside_sparse_checkout = path in unwatched and not os.path.lexists(os.path.join(work.root, path))
        if is_outside_sparse_checkout:
            differences[path] = Difference(None, file.wanted)
        else:
            differences[path] = Difference(start.entry, file.wanted)
    wanted = edits.of_differences(differences)
    for old, new in edits.renames(work.objects, differences).items():
        _follow_rename(work.objects, wanted, old, new, on_disk[old])
    return edits.plan_from(work.root, work.objects, wanted.values(), on_disk), edited


def _follow_rename(objects: str, wanted: dict[str, Edit], old: str, new: str, current: Content | None) -> None:
    """Let the user's edits and permissions go with a file to its new name."""
    if current is None:
        return
    with contextlib.suppress(Conflict):  # The plan names it.
        moved = edits.rebased(objects, Edit(old, wanted[old].before, wanted[new].after), current)
        wanted[old] = Edit(old, current, None)
        wanted[new] = Edit(new, None, moved.after)


def undo(data: Path, root: str) -> ApplyResult:
    """Take the checkout's last apply back, and keep the user's later edits."""
    with transaction.alone(root) as notes:
        if notes:  # The last apply was the one that was cut short.
            return ApplyResult([], notes)
        last = transaction.last(root)
        if last is None or last.snapshot is None:
            raise UsageError(f"There is no apply to take back in {root}.")
        if not os.path.isdir(last.objects):
            raise UsageError(f"The last apply cannot be taken back, because {last.objects} is gone.")
        advice = (
            "Taking the apply back would lose your later edits there. "
            "To get copies of the files as they were before it, run: agentshell apply --recover FOLDER"
        )
        session = last.snapshot.partition("-")[0]
        with object_store.writing(last.objects):
            with _explaining_failures(advice):
                if last.entry is None:  # An earlier release applied it, and kept no record.
                    applied.add(data, root, last.objects, "apply", session, last.steps, {})
                way_back = transaction.reversal(root, last, last.steps)
                applied.add(data, root, last.objects, "undo", session, way_back.steps, {})
            # This comes first, so that work which was undone is never taken for applied.
            with contextlib.suppress(AgentShellError):
                _mark(data, last.snapshot, last.tree, is_applied=False)
                if last.entry:
                    applied.set_standing(data, root, last.entry, stands=False)
            transaction.carry_out(data, root, way_back)
    return ApplyResult([well_formed(step.path) for step in way_back.steps], [], last.snapshot)
