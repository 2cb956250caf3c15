"""Making one snapshot out of files and hunks of several."""

import io
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..model.comparison import SELECTION
from ..model.diffs import Hunk, Part
from ..model.errors import UsageError
from ..model.record import new_id
from ..model.text import some, well_formed
from . import object_store, trees
from .changes import renames
from .snapshots import Snapshot
from .trees import Entry


class _Wish(NamedTuple):
    """What one part asks of one file of the base. `path` is where that file ends up."""

    path: str
    old: Entry | None
    new: Entry | None
    hunks: tuple[Hunk, ...] | None


class _Splice(NamedTuple):
    start: int
    end: int
    data: bytes


def select(data: Path, parts: Sequence[Part], sources: Mapping[str, Snapshot]) -> Snapshot:
    """A snapshot with no folder, which starts where the first part's candidate did. `sources` are by candidate."""
    first, name = sources[parts[0].candidate], f"{new_id()}-{SELECTION}"
    selection = replace(
        first,
        id=name,
        agent=SELECTION,
        path=str(data / "worktrees" / name / os.path.basename(first.path)),
        tree=selected_tree(first.objects, first.base, parts, {key: each.base for key, each in sources.items()}),
        not_held=[],
        applied=[],
        saved=None,
        taken_from={part.path: sources[part.candidate].path for part in parts},
    )
    object_store.keep(selection.objects, name, selection.before_setup, selection.base, selection.tree)
    selection.save(data)
    return selection


def selected_tree(objects: str, base: str, parts: Sequence[Part], bases: Mapping[str, str]) -> str:
    """`base` with exactly these changes. `bases` are the trees from which the parts' candidates started."""
    at_base, wishes = trees.entries(objects, base), _wishes(objects, parts, bases)
    edits: dict[str, Entry | None] = dict.fromkeys(wishes)
    for origin, own in wishes.items():
        if any(wish.old != at_base.get(origin) for wish in own):
            raise UsageError(f"These candidates started from different versions of {well_formed(origin)}.")
        paths = {wish.path for wish in own} - {origin} or {origin}
        if len(paths) > 1 or edits.get(min(paths)):
            raise _clash(min(paths))
        edits[min(paths)] = _granted(objects, origin, own)
    files = {path for path, entry in {**at_base, **edits}.items() if entry}
    if in_the_way := sorted({parent for path in files for parent in trees.parents_of(path) if parent in files}):
        raise UsageError(f"This selection needs {some(in_the_way)} both as a file and as a folder. Choose more of it.")
    return trees.edited(objects, base, edits)


def _wishes(objects: str, parts: Sequence[Part], bases: Mapping[str, str]) -> dict[str, list[_Wish]]:
    """By the path that the file has in the base."""
    wishes = defaultdict(list)
    for candidate, tree in dict.fromkeys((part.candidate, part.tree) for part in parts):
        changed = trees.differences(objects, bases[candidate], tree)
        origins = {new: old for old, new in renames(objects, bases[candidate], tree).items()}
        real_names = {well_formed(path): path for path in changed}
        for part in (part for part in parts if (part.candidate, part.tree) == (candidate, tree)):
            if (path := real_names.get(part.path)) is None:
                raise UsageError(f"This candidate did not change {part.path}.")
            origin = origins.get(path, path)
            wishes[origin].append(_Wish(path, changed[origin].old, changed[path].new, part.hunks))
    return wishes


def _granted(objects: str, origin: str, wishes: list[_Wish]) -> Entry | None:
    """A mode comes only with a whole file. Hunks of a renamed file bring its new name."""
    old, whole = wishes[0].old, {wish.new for wish in wishes if wish.hunks is None}
    if len(whole) == 1 and all(wish.new in whole for wish in wishes):
        return whole.pop()
    if whole or old is None:
        raise _clash(origin)
    splices = set()
    for wish in wishes:
        new_lines = _lines(objects, wish.new)
        for hunk in wish.hunks or ():
            splices.add(_Splice(hunk.old_start, hunk.old_end, b"".join(new_lines[hunk.new_start : hunk.new_end])))
    return Entry(old.mode, trees.store_bytes(objects, _spliced(origin, _lines(objects, old), sorted(splices))))


def _lines(objects: str, entry: Entry | None) -> list[bytes]:
    """As git counts them: only LF ends one."""
    return io.BytesIO(next(trees.read_blobs(objects, [entry.blob]))).readlines() if entry else []


def _spliced(path: str, old_lines: list[bytes], splices: list[_Splice]) -> bytes:
    pieces, at, last_start = [], 0, None
    for start, end, data in splices:
        if start < at or start == last_start:
            raise _clash(path, f" at line {start + 1}")
        pieces += [*old_lines[at:start], data]
        at, last_start = end, start
    pieces = [piece for piece in (*pieces, *old_lines[at:]) if piece]
    if not all(piece.endswith(b"\n") for piece in pieces[:-1]):  # Two lines would become one.
        raise _clash(path, " at its end")
    return b"".join(pieces)


def _clash(path: str, where: str = "") -> UsageError:
    return UsageError(f"Two of the chosen changes clash in {well_formed(path)}{where}. Drop one of them.")
