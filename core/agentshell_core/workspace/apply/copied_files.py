"""Finding the user's uncommitted files of which a candidate has made copies.

A worktree has the user's untracked files, and some ignored ones. An agent can rename or copy one, and a commit of "its"
new file would then publish the user's content.
"""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...model.errors import AgentShellError
from ..git import blobs, checkouts, trees
from ..git.trees import Difference, TreeEntry
from ..worktree import worktrees
from ..worktree.snapshots import Snapshot
from . import edits
from .change_sets import ChangeSet

_SHARE_OF_A_COPY = 0.8  # So much of a file's lines in another file makes that a copy.
_SHORTEST_TELLING_LINE = 8


class _File(NamedTuple):
    """A file that has changed, with the lines of both versions. Lines are held as their hashes."""

    path: str
    blob: str
    lines: set[int]
    old_lines: set[int]


def files(snapshot: Snapshot, work: ChangeSet, commit: str | None) -> dict[str, str]:
    """Return each changed path that holds a copy of a file which `commit` lacks, with the path of that file."""
    objects = snapshot.objects
    changes = dict(work.changes)
    for path in work.made_by_setup:  # Such a file is committed whole, so all of its lines count.
        changes[path] = Difference(None, changes[path].new)
    committed_tree = checkouts.tree_of_commit(snapshot.root, objects, commit)
    uncommitted = trees.differences(objects, committed_tree, snapshot.before_setup)
    # A file that is committed can be renamed, since the user's edits are then taken out of it.
    for old in edits.renames(objects, changes):
        if old in uncommitted and uncommitted[old].old:
            del uncommitted[old]
    in_submodules = {path for path in uncommitted if trees.is_under(path, snapshot.submodules)}
    uncommitted = {path: each for path, each in uncommitted.items() if each.new and path not in in_submodules}
    ignored = _ignored_files_given(snapshot)
    if not (uncommitted or ignored):
        return {}
    paths_by_blob, paths_by_line = _what_was_added(objects, changes)
    found = {}
    for file in chain(_with_lines(objects, uncommitted), _read_ignored(snapshot, ignored)):
        for path in _copies_of(file, paths_by_blob, paths_by_line):
            if path != file.path or changes[path].old is None:
                found[path] = file.path
    return found


def holding(objects: str, changes: Mapping[str, Difference], sources: Mapping[str, TreeEntry | None]) -> set[str]:
    """Return the changed paths that hold a copy of one of these files."""
    paths_by_blob, paths_by_line = _what_was_added(objects, changes)
    found: set[str] = set()
    for file in _with_lines(objects, {path: Difference(None, entry) for path, entry in sources.items() if entry}):
        found |= _copies_of(file, paths_by_blob, paths_by_line)
    return found


def _copies_of(file: _File, paths_by_blob: Mapping[str, list[str]], paths_by_line: Mapping[int, list[str]]) -> set[str]:
    own_lines = file.lines - file.old_lines
    if file.old_lines and not own_lines:
        return set()
    copies = set(paths_by_blob.get(file.blob, []))
    with_own_lines = {path for line in own_lines for path in paths_by_line.get(line, [])}
    shared = Counter(path for line in file.lines for path in paths_by_line.get(line, []))
    return copies | {path for path in with_own_lines if shared[path] >= _SHARE_OF_A_COPY * len(file.lines)}


def _telling_lines(content: bytes) -> set[int]:
    if blobs.is_binary(content):
        return set()
    lines = (line.strip() for line in content.splitlines())
    return {hash(line) for line in lines if len(line) >= _SHORTEST_TELLING_LINE}


def _with_lines(objects: str, differences: Mapping[str, Difference]) -> Iterator[_File]:
    """Yield each file that has new content.

    The files are read one at a time, and a large one counts as having no lines.
    """
    sizes = blobs.sizes(objects, (side.blob for each in differences.values() for side in each if side))
    versions = {}
    for path, (old, new) in differences.items():
        if new and sizes.get(new.blob) and not (old and old.blob == new.blob):
            versions[path] = [side.blob for side in (new, old) if side]
    small = {blob for blob, size in sizes.items() if size <= blobs.MAX_TEXT_BYTES}
    contents = blobs.streams(objects, [blob for own in versions.values() for blob in own if blob in small])
    for path, own in versions.items():
        lines: list[set[int]] = [set(), set()]
        for side, blob in enumerate(own):
            if blob in small:
                lines[side] = _telling_lines(b"".join(next(contents)))
        yield _File(path, own[0], lines[0], lines[1])


def _what_was_added(
    objects: str, changes: Mapping[str, Difference]
) -> tuple[dict[str, list[str]], dict[int, list[str]]]:
    """Return the changed paths by their new blob, and by each line that they have gained."""
    paths_by_blob: dict[str, list[str]] = {}
    paths_by_line: dict[int, list[str]] = {}
    for file in _with_lines(objects, changes):
        paths_by_blob.setdefault(file.blob, []).append(file.path)
        for line in file.lines - file.old_lines:
            paths_by_line.setdefault(line, []).append(file.path)
    return paths_by_blob, paths_by_line


def _ignored_files_given(snapshot: Snapshot) -> list[str]:
    """Return the files that the candidate's worktree got because they are listed, though git does not see them."""
    given: set[str] = set()
    for folder in {snapshot.path, *snapshot.taken_from.values()}:
        with contextlib.suppress(AgentShellError):
            worktree = worktrees.find(folder)
            if worktree:
                given.update(worktree.included)
    found = []
    for path in sorted(given):
        found.append(path)
        for parent, _, names in os.walk(os.path.join(snapshot.root, path)):
            found += [os.path.relpath(os.path.join(parent, name), snapshot.root) for name in names]
    return found


def _read_ignored(snapshot: Snapshot, paths: list[str]) -> Iterator[_File]:
    """Read these files from the user's checkout, and store nothing of them."""
    for path in paths:
        full = Path(snapshot.root, path)
        with contextlib.suppress(OSError):
            content = edits.look_at(snapshot.root, path, len(snapshot.tree))
            if content is None or content.is_link:
                continue
            lines: set[int] = set()
            if full.stat().st_size <= blobs.MAX_TEXT_BYTES:
                lines = _telling_lines(full.read_bytes())
            yield _File(path, content.blob, lines, set())
