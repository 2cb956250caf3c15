"""Keeping the user's uncommitted work where a candidate has discarded it.

A worktree starts with that work. An agent that tidies up with `git checkout .`, `git stash`, `git reset --hard` or
`git clean` removes it, and its snapshot shows that as a change like any other. The work may exist nowhere else, so
such a change is left out unless the user asks for it. A file's work counts as discarded if:

- the file is gone, and was not renamed;
- it is as it was committed; or
- some of the user's hunks are as they were committed, and none of them is left as the user wrote it. git discards a
  whole file, so one that is left shows that the others were taken out on purpose.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from ..git import blobs, checkouts, git, splices, trees
from ..git.splices import Splice
from ..git.trees import Difference, TreeEntry
from ..worktree.snapshots import Snapshot
from . import conversion, edits
from .file_changes import WantedChange


class SparedChanges(NamedTuple):
    """Holds a candidate's changes without its discarding, and the paths at which that was left out."""

    changes: dict[str, Difference]
    spared: list[str]


def spare(snapshot: Snapshot, changes: Mapping[str, Difference]) -> SparedChanges:
    """Return the snapshot's changes without those that only discard the user's uncommitted work."""
    objects = snapshot.objects
    committed = _committed_files(snapshot)
    by_setup = trees.differences(objects, snapshot.before_setup, snapshot.base)
    suspects = {}
    for path, (old, new) in changes.items():
        is_edit_of_untracked = new is not None and path not in committed
        if old != committed.get(path) and path not in by_setup and not is_edit_of_untracked:
            suspects[path] = WantedChange(old, new, [])
    result = SparedChanges(dict(changes), [])
    if not suspects:
        return result

    # A file also differs from its commit if git converts it, so the versions are compared as git would store them.
    as_added = conversion.as_added(snapshot.root, objects, suspects, committed)
    renamed = edits.renames(objects, changes)
    for path, file in as_added.items():
        difference = changes[path]
        in_commit = committed.get(path)
        if file.base == in_commit or path in renamed or _is_so_already(snapshot, path, difference.new):
            continue
        if file.wanted in (None, in_commit):
            del result.changes[path]
            result.spared.append(path)
        elif in_commit and difference.new and not trees.is_under(path, snapshot.submodules):
            restored = _with_users_hunks(objects, in_commit, file, difference.new)
            if restored:
                result.changes[path] = Difference(difference.old, restored)
                result.spared.append(path)
    return result


def _committed_files(snapshot: Snapshot) -> dict[str, TreeEntry]:
    """Return the files of the commit that the candidate started on, with those of the submodules' commits."""
    root = snapshot.root
    commit = None
    if snapshot.start:
        commit = git.resolve(root, snapshot.start) or git.resolve(root, "HEAD")  # The user may have pruned it.
    files = trees.entries(snapshot.objects, checkouts.tree_of_commit(root, snapshot.objects, commit))
    for submodule in snapshot.submodules:
        folder = os.path.join(root, submodule)
        if os.path.exists(os.path.join(folder, ".git")) and git.resolve(folder, "HEAD"):
            files |= {f"{submodule}/{path}": entry for path, entry in trees.entries(folder, "HEAD").items()}
    return files


def _is_so_already(snapshot: Snapshot, path: str, entry: TreeEntry | None) -> bool:
    """Say whether the user's own file is as the candidate left it, so that there is nothing to spare."""
    try:
        content = edits.look_at(snapshot.root, path, len(snapshot.tree))
    except OSError:
        return False
    return edits.entry_of(content) == entry


def _with_users_hunks(objects: str, in_commit: TreeEntry, file: WantedChange, on_disk: TreeEntry) -> TreeEntry | None:
    """Return the candidate's file with the user's discarded hunks put back, or None if it has discarded none.

    `file` is as git would store it, and `on_disk` is the candidate's version as it was in its worktree.
    """
    if file.base is None or file.wanted is None or trees.LINK in (in_commit.mode, file.base.mode, on_disk.mode):
        return None
    committed_text = blobs.text(objects, in_commit.blob)
    users_text = blobs.text(objects, file.base.blob)
    candidates_text = blobs.text(objects, file.wanted.blob)
    if committed_text is None or users_text is None or candidates_text is None:
        return None
    users_hunks = splices.between(objects, in_commit.blob, file.base.blob, splices.lines_of(users_text))
    candidates_hunks = splices.between(objects, in_commit.blob, file.wanted.blob, splices.lines_of(candidates_text))
    if any(_is_kept(hunk, candidates_hunks) for hunk in users_hunks):
        return None
    discarded = [hunk for hunk in users_hunks if not any(hunk.overlaps(other) for other in candidates_hunks)]
    if not discarded:
        return None
    restored = splices.carried_out(splices.lines_of(committed_text), [*candidates_hunks, *discarded])
    if on_disk.blob != file.wanted.blob:
        if blobs.text(objects, on_disk.blob) != candidates_text.replace(b"\n", b"\r\n"):
            return None  # A filter has rewritten the file, and we cannot run it backwards.
        restored = restored.replace(b"\n", b"\r\n")
    return TreeEntry(on_disk.mode, trees.store_bytes(objects, restored))


def _is_kept(hunk: Splice, candidates_hunks: list[Splice]) -> bool:
    """Say whether the candidate still has one of the user's hunks, by itself or within a larger one."""
    if hunk in candidates_hunks:
        return True
    # git can place the same insertion a few lines apart in two diffs, so the place is not compared.
    own_lines = set(hunk.lines)
    has_words = any(line.strip(b"{}()[];, \t\r\n") for line in own_lines)
    return has_words and any(own_lines <= set(other.lines) for other in candidates_hunks)
