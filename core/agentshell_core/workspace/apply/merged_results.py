"""Working out what an apply would leave in the user's files and in their commit, without writing any of it."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...model.errors import UsageError
from ..git import git, object_store, trees
from ..git.trees import TreeEntry
from ..worktree.snapshots import Snapshot
from ..worktree.start import Start, read_start
from . import applying, change_sets, edits, outstanding, own_changes, transaction
from .change_sets import ChangeSet
from .file_changes import WantedChange


class MergedResult(NamedTuple):
    """Holds the trees of the project without the work and with it."""

    before: str
    after: str


class Outlook(NamedTuple):
    """Says which results an apply would have that the candidate's own check has not seen."""

    start: Start  # The user's checkout as it is now.
    unchecked: list[MergedResult]
    notes: list[str]  # What was done about an earlier apply that was cut short.


def read(data: Path, snapshot: Snapshot, *, discard_mine: bool, commits: bool) -> Outlook:
    """Return what applying a snapshot would lead to now. It raises what the apply itself would, such as `Conflict`.

    A commit holds none of the user's uncommitted work, so where they have some it is a result of its own.
    """
    work = change_sets.of_snapshot(snapshot, discard_mine=discard_mine)
    with object_store.writing(work.objects):
        with transaction.alone(work.root) as notes:
            files = outstanding.file_changes(data, work)
            steps, _ = applying.plan(work, files)
            on_disk = edits.read_files(work.root, work.objects, files)
        start = read_start(data, work.root)
        assert start.tree is not None

        # The tree of the user's files lacks ignored ones, which an earlier apply of this work may have brought.
        written = {path: edits.entry_of(content) for path, content in on_disk.items() if content}
        written |= {step.path: edits.entry_of(step.after) for step in steps}
        in_files = MergedResult(start.tree, trees.edited(work.objects, start.tree, written))
        results = {}
        if commits:
            in_commit = _in_commit(work, files, start, in_files)
            results[in_commit.after] = in_commit
        if steps:
            results[in_files.after] = in_files
        results.pop(_checked_tree(snapshot), None)
    return Outlook(start, [result for result in results.values() if result.before != result.after], notes)


def _checked_tree(snapshot: Snapshot) -> str:
    """Return the files that the candidate's check had, without what the set-up command made."""
    changes = trees.differences(snapshot.objects, snapshot.base, snapshot.tree)
    return trees.edited(snapshot.objects, snapshot.before_setup, {path: each.new for path, each in changes.items()})


def _in_commit(work: ChangeSet, files: dict[str, WantedChange], start: Start, in_files: MergedResult) -> MergedResult:
    """Return the same result without the user's uncommitted work. It changes nothing if no commit would be made."""
    no_change = MergedResult(in_files.before, in_files.before)
    try:
        new = own_changes.on_commit(work, files, start.commit or None)
    except UsageError:
        return no_change  # The commit will be refused, and says why.
    if new.tree == new.parent_tree:
        return no_change
    listing = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
    uncommitted = [line[3:] for line in git.fields(work.root, *listing) if not line.endswith("/")]

    def as_committed(tree: str, committed_tree: str) -> str:
        committed = trees.entries(work.objects, committed_tree)
        return trees.edited(work.objects, tree, {path: committed.get(path) for path in uncommitted})

    return MergedResult(as_committed(in_files.before, new.parent_tree), as_committed(in_files.after, new.tree))


def as_snapshot(snapshot: Snapshot, start: Start, result: MergedResult) -> Snapshot:
    """Return an unsaved snapshot of the same candidate, as if it had started from the project as it is now."""
    objects = snapshot.objects
    by_setup = trees.differences(objects, snapshot.before_setup, snapshot.base)

    def with_output_of_setup(tree: str) -> str:
        present = trees.entries(objects, tree)
        output: dict[str, TreeEntry | None] = {}
        for path, (old, new) in by_setup.items():
            if present.get(path) == old:
                output[path] = new
        return trees.edited(objects, tree, output)

    with object_store.writing(objects):
        return replace(
            snapshot,
            start=start.commit,
            submodules=start.submodules,
            before_setup=result.before,
            base=with_output_of_setup(result.before),
            tree=with_output_of_setup(result.after),
        )
