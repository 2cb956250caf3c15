"""Finding out how much of a candidate's work is in a file already, so that an apply brings exactly the rest.

A change is merged from a starting point. At first that is the file as the candidate found it, its base. Once something
has been applied, it is the base with those of the candidate's earlier changes that the file still shows. So a follow-up
can rewrite or take back what was applied, and what the user has discarded comes again.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..git import blobs, lfs, splices, trees
from ..git.splices import Splice
from ..git.trees import TreeEntry
from ..worktree.origins import Origin
from . import applied
from .change_sets import ChangeSet
from .file_changes import Version, WantedChange

_WORD = re.compile(rb"\w+|\S")
_LETTER_OR_DIGIT = re.compile(rb"[\w\x80-\xff]")


class StartingPoint(NamedTuple):
    entry: TreeEntry | None
    was_edited: bool = False  # The user has rewritten some lines that were applied.


def file_changes(data: Path, work: ChangeSet) -> dict[str, WantedChange]:
    """Return the files that this work changes, and those in which it takes back what was applied."""
    history = applied.entries(data, work.root)
    candidates = {origin.candidate for origin in work.origins} or {work.id}
    versions = {candidate: applied.versions_of(data, history, candidate) for candidate in candidates}
    origins = work.origins or [Origin(work.id, path) for path in versions[work.id]]
    latest = _latest_versions(history)
    files = {path: WantedChange(old, new, []) for path, (old, new) in work.changes.items()}
    for origin in origins:
        for base, brought in reversed(versions[origin.candidate].get(origin.path, [])):
            file = files.setdefault(origin.path, WantedChange(base, base, []))
            is_latest = (origin.candidate, brought) in latest.get(origin.path, [])
            version = Version(brought, origin.is_whole, is_latest)
            if base == file.base and version not in file.earlier:
                file.earlier.append(version)
    return dict(sorted(files.items()))


def _latest_versions(history: list[applied.ApplyRecord]) -> dict[str, list[tuple[str, TreeEntry | None]]]:
    """Return, for each path, the candidates and their versions in the last apply to it that still stands."""
    latest = {}
    for entry in history:
        if not entry.stands:
            continue
        of_entry: dict[str, list[tuple[str, TreeEntry | None]]] = {}
        for candidate, changes in entry.brought.items():
            for path, difference in changes.items():
                of_entry.setdefault(path, []).append((candidate, difference.new))
        latest.update(of_entry)
    return latest


def starting_point(objects: str, file: WantedChange, current: TreeEntry | None) -> StartingPoint:
    """Return the version from which the change to a file goes on, now that the file is `current`."""
    base = file.base
    if not file.earlier or current == base:
        return StartingPoint(base)
    if current is None:
        if any(version.entry is None for version in file.earlier):
            return StartingPoint(None)
        return StartingPoint(base)
    replaced = [version.entry for version in file.earlier if version.entry and version.is_replaced_whole]
    mode = current.mode
    if base and not any(entry.mode == current.mode for entry in replaced):
        mode = base.mode
    if any(entry.blob == current.blob for entry in replaced):
        return StartingPoint(TreeEntry(_own_mode(mode, current, replaced), current.blob))
    if base and base.blob == current.blob:
        return StartingPoint(TreeEntry(mode, base.blob))
    if trees.LINK in (mode, current.mode) or (base and lfs.blob_points_to(objects, base.blob, current.blob)):
        return StartingPoint(base)
    blob, was_edited = _base_with_applied_lines(objects, file, current)
    if blob:
        return StartingPoint(TreeEntry(_own_mode(mode, current, replaced), blob), was_edited)
    if base:
        return StartingPoint(TreeEntry(mode, base.blob))
    return StartingPoint(None)


def _own_mode(mode: str, current: TreeEntry, replaced: list[TreeEntry]) -> str:
    """Return the mode to start from. One that no version of the candidate's has had is the user's own doing."""
    if mode == current.mode and replaced and not any(entry.mode == mode for entry in replaced):
        return replaced[0].mode
    return mode


def _base_with_applied_lines(objects: str, file: WantedChange, current: TreeEntry) -> tuple[str | None, bool]:
    """Return the base with the earlier hunks that are in `current`, and whether the user has edited one of them.

    The blob is None if there is no such hunk, or if the file is no text.
    """
    base_blob = trees.store_bytes(objects, b"")
    if file.base:
        base_blob = file.base.blob
    base_text = blobs.text(objects, base_blob)
    if base_text is None:
        return None, False
    base_lines = splices.lines_of(base_text)

    def splices_to(entry: TreeEntry | None) -> list[Splice]:
        if entry is None:
            return []
        text = blobs.text(objects, entry.blob)
        if text is None:
            return []
        return splices.between(objects, base_blob, entry.blob, splices.lines_of(text))

    in_file = splices_to(current)
    if not in_file:
        return None, False
    earlier = [splices_to(version.entry) for version in file.earlier]
    wanted = splices_to(file.wanted)
    in_file_exactly = set(in_file)
    found: list[Splice] = []
    replaced: list[Splice] = []

    def note_found(version: Version, hunk: Splice) -> bool:
        """Note a hunk as being in the file. Returns whether this work replaces it."""
        found.append(hunk)
        if version.is_replaced_whole or any(hunk.overlaps(each) for each in wanted):
            replaced.append(hunk)
            return True
        return False

    for version, hunks in zip(file.earlier, earlier, strict=True):
        for hunk in in_file_exactly.intersection(hunks).difference(replaced):
            note_found(version, hunk)
    unexplained = in_file_exactly.difference(found)
    was_edited = False
    for number, version in enumerate(file.earlier):
        if not version.is_latest:
            continue
        # A hunk that only this version has brought shows that the user did not discard the file's changes.
        older_hunks = {hunk for hunks in earlier[number + 1 :] for hunk in hunks}
        was_kept = not in_file_exactly.isdisjoint(set(earlier[number]) - older_hunks)
        for hunk in earlier[number]:
            around = sorted(each for each in unexplained if each.touches(hunk))
            if not around or any(hunk.overlaps(each) for each in found):
                continue
            is_rewritten = was_kept and any(each.overlaps(hunk) for each in around)
            if (is_rewritten or _lives_on(hunk, around, base_lines)) and note_found(version, hunk):
                was_edited |= bool(Counter(hunk.lines) - Counter(line for each in around for line in each.lines))
    if not replaced:
        return None, False
    return trees.store_bytes(objects, splices.carried_out(base_lines, replaced)), was_edited


def _lives_on(hunk: Splice, around: Sequence[Splice], base_lines: list[bytes]) -> bool:
    """Say whether the changes `around` a hunk's place are that hunk with some edits, and not other work.

    They are if they have all the words that the hunk brought, or most of its lines.
    """
    words = _gained([hunk], base_lines, _WORD.findall)
    if words and words <= _gained(around, base_lines, _WORD.findall):
        return True
    lines = _gained([hunk], base_lines, _if_telling)
    surviving = lines & _gained(around, base_lines, _if_telling)
    return 2 * surviving.total() > lines.total()


def _if_telling(line: bytes) -> list[bytes]:
    """Return the line, unless it is blank or only brackets, which any text may have."""
    if _LETTER_OR_DIGIT.search(line):
        return [line]
    return []


def _gained(
    changes: Iterable[Splice], base_lines: list[bytes], pieces_of: Callable[[bytes], list[bytes]]
) -> Counter[bytes]:
    """Count the words or lines that these changes add, beyond those that they remove."""
    gained: Counter[bytes] = Counter()
    for change in changes:
        for line in change.lines:
            gained.update(pieces_of(line))
        for line in base_lines[change.start : change.end]:
            gained.subtract(pieces_of(line))
    return +gained
