"""Putting every kind of conflict into a form that an agent can resolve by editing text, and reading its answer.

git marks only conflicting lines. It leaves a binary file, or one that a side has deleted, as if all were well. We mark
those too, so that none is decided in silence, and so that the agent need not copy or delete a file.
"""

import os
import re
from collections import Counter
from typing import NamedTuple

from ...model.updating import ANCESTOR_LABEL, OWN_LABEL, ConflictKind
from ..git import blobs, trees
from ..git.merging import FileConflict, Merged
from ..git.trees import TreeEntry

_MARKER = re.compile(rb"^(?:([<|>])\1{6,}(?: .*)?|={7,}\r?)$", re.MULTILINE)
_OWN_MARKER = f"<<<<<<< {OWN_LABEL}".encode()
_MARKED_PLACE = re.compile(rb"^<{7,} " + OWN_LABEL.encode() + rb".*?^>{7,} [^\n]*\n?", re.MULTILINE | re.DOTALL)
_KEEP_OURS = b"Keep the version of your work"
_KEEP_THEIRS = b"Keep the version of the project"


class MarkedConflict(NamedTuple):
    """Holds a conflict with the text that stands for it in the worktree."""

    kind: ConflictKind
    sides: FileConflict
    text: bytes

    @property
    def marked_places(self) -> str:
        return b"...\n".join(_MARKED_PLACE.findall(self.text)).decode(errors="replace")


class Resolution(NamedTuple):
    """Holds the tree with the agent's choices carried out, and the paths that it has left unresolved."""

    tree: str
    unresolved: list[str]


def with_labels(text: bytes, merged: Merged, branch: str) -> bytes:
    """Return a text of git's with words in place of the ids by which it names the sides."""
    ours, theirs, ancestor = (commit.encode() for commit in merged.commits)
    text = text.replace(ours, OWN_LABEL.encode()).replace(theirs, os.fsencode(branch))
    shortened_ancestor = rb"(?<=\|{7} )" + ancestor[:4] + rb"[0-9a-f]*"
    return re.sub(shortened_ancestor, ANCESTOR_LABEL.encode(), text)


def mark(objects: str, merged: Merged, branch: str) -> tuple[str, dict[str, MarkedConflict]]:
    """Return the merged tree with markers in every conflicting file, and those conflicts by path."""
    if not merged.conflicts:
        return merged.tree, {}
    present = trees.entries(objects, merged.tree)
    conflicts = {}
    edits: dict[str, TreeEntry | None] = {}
    for path, sides in merged.conflicts.items():
        entry = present.get(path)
        conflict = _marked(objects, merged, sides, entry, branch)
        mode = trees.FILE
        if entry and conflict.kind != "choice":
            mode = entry.mode
        conflicts[path] = conflict
        edits[path] = TreeEntry(mode, trees.store_bytes(objects, conflict.text))
    return trees.edited(objects, merged.tree, edits), conflicts


def _marked(objects: str, merged: Merged, sides: FileConflict, entry: TreeEntry | None, branch: str) -> MarkedConflict:
    text = _text_of(objects, entry)
    if text and text.strip():
        labelled = with_labels(text, merged, branch)
        if sides.ours is None:
            return MarkedConflict("existence", sides, _between_markers(b"", labelled, branch))
        if sides.theirs is None:
            return MarkedConflict("existence", sides, _between_markers(labelled, b"", branch))
        if labelled != text:
            return MarkedConflict("lines", sides, labelled)
    ours = _choice_line(objects, _KEEP_OURS, sides.ours)
    theirs = _choice_line(objects, _KEEP_THEIRS, sides.theirs)
    return MarkedConflict("choice", sides, _between_markers(ours, theirs, branch))


def _text_of(objects: str, entry: TreeEntry | None) -> bytes | None:
    """Return a file's content, unless it is a link, is binary, is very large or is a pointer of Git LFS."""
    if entry is None or entry.mode not in (trees.FILE, trees.EXECUTABLE):
        return None
    text = blobs.text(objects, entry.blob)
    if text and text.startswith(b"version https://git-lfs"):
        return None
    return text


def _choice_line(objects: str, words: bytes, entry: TreeEntry | None) -> bytes:
    if entry is None:
        return words + b" (no file)\n"
    if entry.mode == trees.LINK:
        return words + b" (a link)\n"
    size = blobs.sizes(objects, [entry.blob]).get(entry.blob, 0)
    return words + f" (mode {entry.mode}, {size} bytes)\n".encode()


def _between_markers(ours: bytes, theirs: bytes, branch: str) -> bytes:
    parts = [_OWN_MARKER, ours, b"=======", theirs, b">>>>>>> " + os.fsencode(branch)]
    return b"".join(part.removesuffix(b"\n") + b"\n" for part in parts if part)


def resolve(objects: str, marked_tree: str, tree: str, conflicts: dict[str, MarkedConflict]) -> Resolution:
    """Read what the agent has made of the conflicts. `tree` holds the files as it has left them."""
    present = trees.entries(objects, tree)
    edits: dict[str, TreeEntry | None] = {}
    unresolved = []
    for path in sorted({*conflicts, *trees.differences(objects, marked_tree, tree)}):
        text = _text_of(objects, present.get(path))
        conflict = conflicts.get(path)
        if text is None:
            continue
        if conflict is None:
            if _OWN_MARKER in text:  # It has moved a conflict into another file.
                unresolved.append(path)
        elif _has_new_markers(objects, text, conflict.sides):
            unresolved.append(path)
        elif conflict.kind == "existence" and not text.strip():
            edits[path] = None
        elif conflict.kind == "choice":
            keeps_ours = _KEEP_OURS in text
            if keeps_ours == (_KEEP_THEIRS in text):
                unresolved.append(path)
            elif keeps_ours:
                edits[path] = conflict.sides.ours
            else:
                edits[path] = conflict.sides.theirs
    return Resolution(trees.edited(objects, tree, edits), unresolved)


def _has_new_markers(objects: str, text: bytes, sides: FileConflict) -> bool:
    """Say whether a text has a marker that neither side had. A heading's underline, for one, looks like a marker."""
    known: Counter[bytes] = Counter()
    for side in sides:
        known |= _markers_in(_text_of(objects, side) or b"")
    new_markers = _markers_in(text) - known
    is_only_underlines = all(marker.startswith(b"=") for marker in new_markers)
    if is_only_underlines:
        # Both sides may have added a heading. git's own separator has exactly seven signs.
        had_underlines = any(marker.startswith(b"=") for marker in known)
        return b"=======" in new_markers and not had_underlines
    return True


def _markers_in(text: bytes) -> Counter[bytes]:
    return Counter(match[0].rstrip() for match in _MARKER.finditer(text))
