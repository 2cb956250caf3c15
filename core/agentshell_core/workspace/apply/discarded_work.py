"""Keeping the user's uncommitted work where a candidate has discarded it.

A worktree starts with that work. An agent that tidies up with `git checkout .`, `git stash`, `git reset --hard` or
`git clean` removes it, and its snapshot shows that as a change like any other. The work may exist nowhere else, so
such a change is left out unless the user asks for it. A file's work counts as discarded if:

- the file is gone, and was not renamed;
- it is as it was committed; or
- some of the user's hunks are as they were committed, and none of them is left as the user wrote it. git discards a
  whole file, so one that is left shows that the others were taken out on purpose.

An agent may then have written at the very place of a hunk that it discarded. That looks like an edit of the user's
lines. It counts as a conflict if the agent has discarded other work too, or if a hunk of several lines has gone whole.
"""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..git import blobs, checkouts, git, splices, trees
from ..git.splices import Splice
from ..git.trees import Difference, TreeEntry
from ..worktree.snapshots import Snapshot
from . import conversion, edits
from .file_changes import WantedChange

_LINES_OF_A_LARGE_HUNK = 3


class SparedChanges(NamedTuple):
    """Holds a candidate's changes without its discarding, and the paths at which that was left out."""

    changes: dict[str, Difference]
    spared: list[str]


class _LostHunks(NamedTuple):
    """Describes a text in which the candidate has kept none of the user's hunks. All hunks start from the commit."""

    committed_text: bytes
    candidates_text: bytes
    candidates_hunks: list[Splice]
    reverted: list[Splice]  # The user's hunks whose lines are as they were committed.
    overwritten: list[Splice]  # Those in whose place the candidate has written.


def spare(snapshot: Snapshot, changes: Mapping[str, Difference]) -> SparedChanges:
    """Return the snapshot's changes without those that only discard the user's uncommitted work."""
    committed = _committed_files(snapshot)
    files = _changes_to_uncommitted_files(snapshot, changes, committed)
    remaining = dict(changes)
    lost_hunks = {}
    for path, file in files.items():
        in_commit = committed.get(path)
        if file.wanted in (None, in_commit):
            del remaining[path]
        elif in_commit and not trees.is_under(path, snapshot.submodules):
            lost = _lost_hunks(snapshot.objects, in_commit, file)
            if lost:
                lost_hunks[path] = lost

    has_reverted_a_file = any(file.wanted == committed[path] for path, file in files.items() if path in committed)
    has_tidied = has_reverted_a_file or any(lost.reverted for lost in lost_hunks.values())
    for path, lost in lost_hunks.items():
        old, new = changes[path]
        if lost.overwritten and not (has_tidied or _has_lost_a_large_hunk(lost)):
            continue  # The candidate has edited the user's lines.
        restored = None
        if new and not lost.overwritten:
            restored = _with_reverted_hunks(snapshot.objects, lost, new)
        if restored:
            remaining[path] = Difference(old, restored)
        else:
            # Merged from the commit, the user's lines either stay or make a conflict.
            remaining[path] = Difference(committed[path], new)
    return SparedChanges(remaining, [path for path in files if remaining.get(path) != changes[path]])


def _changes_to_uncommitted_files(
    snapshot: Snapshot, changes: Mapping[str, Difference], committed: Mapping[str, TreeEntry]
) -> dict[str, WantedChange]:
    """Return the changes that may remove work of the user's, with each version as `git add` would store it."""
    objects = snapshot.objects
    by_setup = trees.differences(objects, snapshot.before_setup, snapshot.base)
    suspects = {}
    for path, (old, new) in changes.items():
        is_edit_of_untracked = new is not None and path not in committed
        if old != committed.get(path) and path not in by_setup and not is_edit_of_untracked:
            suspects[path] = WantedChange(old, new, [])
    if not suspects:
        return {}
    renamed = edits.renames(objects, changes)
    found = {}
    for path, file in conversion.as_added(snapshot.root, objects, suspects, committed).items():
        was_only_converted = file.base == committed.get(path)
        if not (was_only_converted or path in renamed or _is_so_already(snapshot, path, changes[path].new)):
            found[path] = file
    return found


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


def _lost_hunks(objects: str, in_commit: TreeEntry, file: WantedChange) -> _LostHunks | None:
    """Return what became of the user's hunks, or None if the candidate has kept one or the file is no text."""
    if file.base is None or file.wanted is None or trees.LINK in (in_commit.mode, file.base.mode, file.wanted.mode):
        return None
    committed_text = blobs.text(objects, in_commit.blob)
    users_text = blobs.text(objects, file.base.blob)
    candidates_text = blobs.text(objects, file.wanted.blob)
    if committed_text is None or users_text is None or candidates_text is None:
        return None
    users_hunks = splices.between(objects, in_commit.blob, file.base.blob, splices.lines_of(users_text))
    candidates_hunks = splices.between(objects, in_commit.blob, file.wanted.blob, splices.lines_of(candidates_text))
    if not users_hunks or any(_is_kept(hunk, candidates_hunks) for hunk in users_hunks):
        return None
    lost = _LostHunks(committed_text, candidates_text, candidates_hunks, [], [])
    for hunk in users_hunks:
        if any(hunk.overlaps(other) for other in candidates_hunks):
            lost.overwritten.append(hunk)
        else:
            lost.reverted.append(hunk)
    return lost


def _with_reverted_hunks(objects: str, lost: _LostHunks, in_worktree: TreeEntry) -> TreeEntry | None:
    """Return the candidate's file with the user's hunks put back, and with the line endings that it had on disk."""
    restored = splices.carried_out(splices.lines_of(lost.committed_text), [*lost.candidates_hunks, *lost.reverted])
    text_on_disk = blobs.text(objects, in_worktree.blob)
    if text_on_disk != lost.candidates_text:
        if text_on_disk != lost.candidates_text.replace(b"\n", b"\r\n"):
            return None  # A filter has rewritten the file, and we cannot run it backwards.
        restored = restored.replace(b"\n", b"\r\n")
    return TreeEntry(in_worktree.mode, trees.store_bytes(objects, restored))


def _lines_with_words(lines: Iterable[bytes]) -> set[bytes]:
    """Return the lines, stripped, that are more than brackets, which any text may have."""
    return {line.strip() for line in lines if line.strip(b"{}()[];, \t\r\n")}


def _has_lost_a_large_hunk(lost: _LostHunks) -> bool:
    """Say whether the candidate has written in the place of several lines of the user's, and has left none of them."""
    candidates_lines = _lines_with_words(line for hunk in lost.candidates_hunks for line in hunk.lines)
    for hunk in lost.overwritten:
        users_lines = _lines_with_words(hunk.lines)
        if len(users_lines) >= _LINES_OF_A_LARGE_HUNK and users_lines.isdisjoint(candidates_lines):
            return True
    return False


def _is_kept(hunk: Splice, candidates_hunks: list[Splice]) -> bool:
    """Say whether the candidate still has one of the user's hunks, by itself or within a larger one."""
    if hunk in candidates_hunks:
        return True
    # git can place the same insertion a few lines apart in two diffs, so the place is not compared.
    users_lines = _lines_with_words(hunk.lines)
    return bool(users_lines) and any(users_lines <= _lines_with_words(other.lines) for other in candidates_hunks)
