"""Putting a candidate's own changes on one of the user's commits, without the uncommitted work that it started from.

All of it happens in our object store, so a refusal leaves nothing in the user's repository.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ...model.errors import UsageError
from ...model.text import some, well_formed
from ..git import blobs, checkouts, git, trees
from ..git.trees import Difference, TreeEntry
from . import conversion, edits, outstanding, secrets_in_clear
from .change_sets import ChangeSet
from .file_changes import WantedChange


class DependsOnUncommittedWork(UsageError):
    def __init__(self, files: list[str]) -> None:
        self.files = files
        super().__init__(
            f"These changes depend on work of yours that is not committed, in: {some(files, 20)}. "
            "If that belongs in the repository, commit it first and try again."
        )


class NewTree(NamedTuple):
    tree: str
    parent_tree: str
    files: dict[str, WantedChange]  # The work's files, as `git add` would store them.


def on_commit(work: ChangeSet, files: Mapping[str, WantedChange], commit: str | None) -> NewTree:
    """Return the tree of `commit` with the changes to these files. Raises `DependsOnUncommittedWork`."""
    in_submodules = [path for path in work.changes if trees.is_under(path, work.submodules)]
    if in_submodules:
        raise UsageError(
            f"A branch or a commit cannot hold changes inside a submodule: {some(in_submodules)}. "
            "Apply it and commit it there, or save a patch."
        )
    parent_tree = checkouts.tree_of_commit(work.root, work.objects, commit)
    committed = trees.entries(work.objects, parent_tree)
    secrets_in_clear.refuse(work, files, committed)
    converted = conversion.as_added(work.root, work.objects, files, committed)
    changed, blocked = on_files(work, converted, committed, commit)
    blocked += [f"{work.borrowed[path]} (copied into {path})" for path in changed if path in work.borrowed]
    tree = trees.edited(work.objects, parent_tree, changed)
    # A new file pushes aside a committed folder of its name, and a new folder a committed file.
    blocked += trees.differences(work.objects, parent_tree, tree).keys() - changed.keys()
    if blocked:
        raise DependsOnUncommittedWork(sorted({well_formed(each) for each in blocked}))
    return NewTree(tree, parent_tree, converted)


def on_files(
    work: ChangeSet, files: Mapping[str, WantedChange], below: Mapping[str, TreeEntry], commit: str | None
) -> tuple[dict[str, TreeEntry | None], list[str]]:
    """Return the entries that change when the work is put on `below`, and the paths at which it does not fit."""
    differences = {}
    blocked = []
    for path, file in files.items():
        start = outstanding.starting_point(work.objects, file, below.get(path)).entry
        if path not in below and path in work.made_by_setup:
            start = None
        elif start is None and file.base and file.wanted and not _was_committed(work.root, commit, path, file.base):
            # The candidate deleted a file of the user's and has put it back, which does not make it its own.
            if file.wanted != file.base:
                blocked.append(path)
            continue
        if start != file.wanted:
            differences[path] = Difference(start, file.wanted)
    old_path_of = {new: old for old, new in edits.renames(work.objects, differences).items() if new not in below}
    changed = {}
    for path, (_, wanted) in differences.items():
        source = old_path_of.get(path, path)
        entry = None
        if wanted:
            entry = _merged(work.objects, differences[source].old, wanted, below.get(source))
            if entry is None:
                blocked.append(source)
                continue
        if entry != below.get(path):
            changed[path] = entry
    return changed, blocked


def _was_committed(root: str, commit: str | None, path: str, entry: TreeEntry) -> bool:
    """Say whether this version of a file is in the history of `commit`."""
    if commit is None:
        return False
    return bool(git.run(root, "log", "-1", "--format=%H", f"--find-object={entry.blob}", commit, "--", path).stdout)


def _merged(objects: str, start: TreeEntry | None, wanted: TreeEntry, below: TreeEntry | None) -> TreeEntry | None:
    """Return what the change from `start` to `wanted` makes of `below`, or None if it needs what `below` lacks."""
    if start is None:
        if below is None:
            return wanted
        if below.blob == wanted.blob:
            return below
        return None
    if below is None:
        return None
    mode = below.mode
    if start.mode != wanted.mode:
        mode = wanted.mode
    are_files = {start.mode, wanted.mode, below.mode} <= {trees.FILE, trees.EXECUTABLE}
    if below.blob in (start.blob, wanted.blob):
        if are_files:
            return TreeEntry(mode, wanted.blob)
        return wanted
    if not are_files:
        return None
    if start.blob == wanted.blob:
        return TreeEntry(mode, below.blob)
    blob = blobs.merge(objects, start.blob, below.blob, wanted.blob)
    if blob is None:
        return None
    return TreeEntry(mode, blob)
