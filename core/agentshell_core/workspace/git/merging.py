"""Merging two trees of our object store as git merges two branches, with renames followed. No file is touched."""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...model import git_versions
from . import git, trees
from .trees import TreeEntry

Side = Literal["ours", "theirs"]
# The user's own settings must not change what a conflict looks like, or what counts as one.
_SETTINGS = (
    *("-c", "merge.conflictStyle=diff3"),
    *("-c", "merge.renames=true"),
    *("-c", "merge.directoryRenames=true"),
    *("-c", "merge.renormalize=false"),
    *("-c", "merge.default=text"),
)
_OUR_STAGE = "2"
_THEIR_STAGE = "3"


class FileConflict(NamedTuple):
    """Holds the two sides of a path that could not be merged. None stands for no file."""

    ours: TreeEntry | None
    theirs: TreeEntry | None


class Merged(NamedTuple):
    """Holds a merge's result. Its markers and its `messages` name each side by the id of a throw-away commit."""

    tree: str
    conflicts: dict[str, FileConflict]
    messages: dict[str, list[str]]  # What git says of the conflicts at each path.
    commits: tuple[str, ...] = ()  # The ids that stand for ours, theirs and their ancestor.

    def related_paths(self, path: str) -> list[str]:
        """Return the paths that have a part in the conflicts at this one, such as a renamed file's old path."""
        own = set(self.messages.get(path, []))
        return [other for other, texts in self.messages.items() if own.intersection(texts)]


def merge_trees(objects: str, base: str, ours: str, theirs: str) -> Merged:
    """Merge the changes from `base` to `ours` with those from `base` to `theirs`.

    A text that conflicts has git's markers in the resulting tree. Call it within `object_store.writing`.
    """
    if theirs in (base, ours):
        return Merged(ours, {}, {})
    if ours == base:
        return Merged(theirs, {}, {})
    ancestor = git.commit(objects, base, "Ancestor")
    our_commit = git.commit(objects, ours, "Ours", ancestor)
    their_commit = git.commit(objects, theirs, "Theirs", ancestor)
    done = git.run(objects, *_SETTINGS, "merge-tree", "--write-tree", "-z", our_commit, their_commit)
    if b"usage:" in done.stderr:
        raise git.GitError(f"Merging needs git {git_versions.FOR_MERGING} or later. Upgrade git, then try again.")
    if done.returncode not in (0, 1) or not done.stdout:
        raise git.failure(objects, "merge-tree", done)
    fields = iter(os.fsdecode(done.stdout).split("\0"))
    tree = next(fields)
    conflicts = _read_conflicts(fields)
    return Merged(tree, conflicts, _read_messages(fields), (our_commit, their_commit, ancestor))


def _read_conflicts(fields: Iterator[str]) -> dict[str, FileConflict]:
    """Read the versions of the conflicting files, up to the empty field that ends them."""
    stages: dict[str, dict[str, TreeEntry]] = {}
    for field in fields:
        if not field:
            break
        details, _, path = field.partition("\t")
        mode, blob, stage = details.split()
        if stage in (_OUR_STAGE, _THEIR_STAGE):
            stages.setdefault(path, {})[stage] = TreeEntry(mode, blob)
    return {path: FileConflict(found.get(_OUR_STAGE), found.get(_THEIR_STAGE)) for path, found in stages.items()}


def _read_messages(fields: Iterator[str]) -> dict[str, list[str]]:
    """Read git's messages. Each is a count of paths, those paths, a kind and a text."""
    messages: dict[str, list[str]] = {}
    for count in fields:
        if not count.isdigit():
            break
        paths = [next(fields) for _ in range(int(count))]
        kind = next(fields)
        text = next(fields).strip()
        if kind.startswith("CONFLICT"):
            for path in paths:
                messages.setdefault(path, []).append(text)
    return messages


def merge_preferring(side: Side, objects: str, base: str, ours: str, theirs: str) -> str:
    """Return the merged tree, with one side's whole file wherever the two conflict."""
    merged = merge_trees(objects, base, ours, theirs)
    preferred = {path: getattr(conflict, side) for path, conflict in merged.conflicts.items()}
    return trees.edited(objects, merged.tree, preferred)
