"""Making one snapshot out of files and hunks of several."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...model.comparison import SELECTION
from ...model.diffs import Hunk, Part
from ...model.errors import UsageError
from ...model.record import new_id
from ...model.text import some, well_formed
from ...system import places
from ..git import blobs, object_store, splices, trees
from ..git.changes import renames
from ..git.splices import Splice
from ..git.trees import TreeEntry
from ..worktree.origins import Origin
from ..worktree.snapshots import Snapshot
from . import applied


class Clash(UsageError):
    """Two chosen parts cannot both be had. The message names their candidates by id."""

    def __init__(self, one: str, other: str, path: str, reason: str) -> None:
        super().__init__(f"The changes of {one} and {other} clash in {well_formed(path)}: {reason}. Drop one of them.")


class _WantedChange(NamedTuple):
    """Says what one part asks of one file of the base."""

    candidate: str
    old_path: str
    path: str  # Where the file ends up.
    old: TreeEntry | None
    new: TreeEntry | None
    hunks: tuple[Hunk, ...] | None  # None stands for the whole file.


def select(data: Path, parts: Sequence[Part], sources: Mapping[str, Snapshot]) -> Snapshot:
    """Save and return a snapshot with no folder, which starts where the first part's candidate did.

    `sources` are by candidate. A part may also name a file of `paths_taken_back`. Raises `Clash`.
    """
    first = sources[parts[0].candidate]
    objects = first.objects
    name = f"{new_id()}-{SELECTION}"
    origins = []
    changing_parts = []
    taken_back = {key: paths_taken_back(data, source) for key, source in sources.items()}
    for part in parts:
        real_names = [path for path in taken_back[part.candidate] if well_formed(path) == part.path]
        if real_names:
            origins.append(Origin(sources[part.candidate].id, real_names[0]))
        else:
            changing_parts.append(part)
    with object_store.writing(objects):
        wishes = _wishes(objects, changing_parts, {key: source.base for key, source in sources.items()})
        tree = _tree_with(objects, first.base, wishes)
        for own in wishes.values():
            origins += _origins(objects, own, sources)
        selection = replace(
            first,
            id=name,
            agent=SELECTION,
            path=str(places.own_folder(data, name) / os.path.basename(first.path)),
            tree=tree,
            not_held=[],
            applied=[],
            saved=None,
            taken_from={part.path: sources[part.candidate].path for part in parts},
            origins=origins,
        )
        own_versions = [origin.own_version.blob for origin in origins if origin.own_version]
        object_store.keep(objects, name, selection.before_setup, selection.base, tree, *own_versions)
    selection.save(data)
    return selection


def paths_taken_back(data: Path, snapshot: Snapshot) -> list[str]:
    """Return the files to which this candidate has brought a change that it no longer has."""
    brought = applied.versions_of(data, applied.entries(data, snapshot.root), snapshot.id)
    if not brought:
        return []
    return sorted(brought.keys() - trees.differences(snapshot.objects, snapshot.base, snapshot.tree).keys())


def selected_tree(objects: str, base: str, parts: Sequence[Part], bases: Mapping[str, str]) -> str:
    """Return `base` with exactly these changes. `bases` are the trees from which the parts' candidates started."""
    return _tree_with(objects, base, _wishes(objects, parts, bases))


def _wishes(objects: str, parts: Sequence[Part], bases: Mapping[str, str]) -> dict[str, list[_WantedChange]]:
    """Return what the parts ask for, by the path that each file has in the base."""
    wishes: dict[str, list[_WantedChange]] = {}
    for candidate, tree in dict.fromkeys((part.candidate, part.tree) for part in parts):
        changed = trees.differences(objects, bases[candidate], tree)
        old_paths = {new: old for old, new in renames(objects, bases[candidate], tree).items()}
        real_names = {well_formed(path): path for path in changed}
        for part in parts:
            if (part.candidate, part.tree) != (candidate, tree):
                continue
            path = real_names.get(part.path)
            if path is None:
                raise UsageError(f"This candidate did not change {part.path}.")
            old_path = old_paths.get(path, path)
            wish = _WantedChange(candidate, old_path, path, changed[old_path].old, changed[path].new, part.hunks)
            wishes.setdefault(old_path, []).append(wish)
    return wishes


def _tree_with(objects: str, base: str, wishes: Mapping[str, list[_WantedChange]]) -> str:
    at_base = trees.entries(objects, base)
    changed: dict[str, TreeEntry | None] = dict.fromkeys(wishes)
    written_by: dict[str, str] = {}
    for old_path, own in wishes.items():
        if any(wish.old != at_base.get(old_path) for wish in own):
            raise UsageError(f"These candidates started from different versions of {well_formed(old_path)}.")
        naming = _wish_that_names(own)
        entry = _granted(objects, own)
        if entry is None:
            continue
        if changed.get(naming.path) not in (None, entry):
            raise Clash(written_by[naming.path], naming.candidate, naming.path, "both put a file there")
        changed[naming.path] = entry
        written_by[naming.path] = naming.candidate
    _require_no_file_in_place_of_a_folder({**at_base, **changed}, written_by)
    return trees.edited(objects, base, changed)


def _require_no_file_in_place_of_a_folder(files: Mapping[str, TreeEntry | None], written_by: Mapping[str, str]) -> None:
    in_the_way = set()
    for path, entry in files.items():
        if entry is None:
            continue
        for parent in filter(files.get, trees.parents_of(path)):
            if parent in written_by and path in written_by:
                raise Clash(written_by[parent], written_by[path], parent, "one makes a file, and the other a folder")
            in_the_way.add(parent)
    if in_the_way:
        raise UsageError(
            f"This selection needs {some(sorted(in_the_way))} both as a file and as a folder. Choose more of it."
        )


def _wish_that_names(wishes: list[_WantedChange]) -> _WantedChange:
    """Return the wish whose path the file gets. Hunks of a renamed file bring its new name."""
    renaming = [wish for wish in wishes if wish.path != wish.old_path]
    for one, other in combinations(renaming, 2):
        if one.path != other.path:
            raise Clash(one.candidate, other.candidate, one.old_path, "they give it different names")
    return (renaming or wishes)[0]


def _granted(objects: str, wishes: list[_WantedChange]) -> TreeEntry | None:
    """Return the file with all that these wishes ask of it. A mode comes only with a whole file."""
    old = wishes[0].old
    whole = [wish for wish in wishes if wish.hunks is None]
    if whole and all(wish.new == whole[0].new for wish in wishes):
        return whole[0].new
    for one, other in combinations(wishes, 2):
        if (one.new is None) != (other.new is None):
            raise Clash(one.candidate, other.candidate, one.old_path, "one deletes it, and the other changes it")
        if one.new and other.new and old is None and one.new.blob != other.new.blob:
            raise Clash(one.candidate, other.candidate, one.old_path, "both create it")
        if one.new and other.new and (one.new.mode == trees.LINK) != (other.new.mode == trees.LINK):
            raise Clash(one.candidate, other.candidate, one.old_path, "one makes it a link, and the other a file")
    if old is None:
        # They create one content, and differ at most in whether it is executable.
        return max(wish.new for wish in wishes if wish.new)
    mode = old.mode
    for wish in whole:
        if wish.new and wish.new.mode != old.mode:
            mode = wish.new.mode
    return TreeEntry(mode, _blob_with(objects, old, wishes))


def _blob_with(objects: str, old: TreeEntry, wishes: list[_WantedChange]) -> str:
    """Return the old content with the lines that each wish changes."""
    changing = [(wish, wish.new) for wish in wishes if wish.new and wish.new.blob != old.blob]
    if not changing:
        return old.blob
    if len({new.blob for _, new in changing}) == 1 and any(wish.hunks is None for wish, _ in changing):
        return changing[0][1].blob
    for (one, one_new), (other, other_new) in combinations(changing, 2):
        if one_new.blob != other_new.blob and not all(_has_lines(objects, each) for each in (old, one_new, other_new)):
            raise Clash(one.candidate, other.candidate, one.old_path, "both change it, and it is no text")
    chosen: dict[Splice, str] = {}
    for wish, new in changing:
        new_lines = _lines(objects, new)
        if wish.hunks is None:
            own = splices.between(objects, old.blob, new.blob, new_lines)
        else:
            own = splices.of_hunks(wish.hunks, new_lines)
        for splice in own:
            chosen.setdefault(splice, wish.candidate)
    ordered = sorted(chosen)
    for earlier, later in pairwise(ordered):
        if earlier.overlaps(later):
            raise Clash(chosen[earlier], chosen[later], wishes[0].old_path, f"both change line {later.start + 1}")
    return trees.store_bytes(objects, splices.carried_out(_lines(objects, old), ordered))


def _has_lines(objects: str, entry: TreeEntry) -> bool:
    return entry.mode != trees.LINK and not blobs.is_binary(blobs.beginning(objects, entry.blob))


def _lines(objects: str, entry: TreeEntry) -> list[bytes]:
    return splices.lines_of(next(trees.read_blobs(objects, [entry.blob])))


def _origins(objects: str, wishes: list[_WantedChange], sources: Mapping[str, Snapshot]) -> Iterator[Origin]:
    """Yield each candidate's share in one file, under its new path and under the one that it leaves."""
    candidates = list(dict.fromkeys(wish.candidate for wish in wishes))
    for candidate in candidates:
        own = [wish for wish in wishes if wish.candidate == candidate]
        is_whole = any(wish.hunks is None for wish in own)
        own_version = None
        if len(candidates) > 1:
            own_version = _granted(objects, own)
        yield from _traced_back(sources[candidate], own[0].path, is_whole, own_version)
        if own[0].old_path != own[0].path:
            yield from _traced_back(sources[candidate], own[0].old_path, is_whole, None)


def _traced_back(source: Snapshot, path: str, is_whole: bool, own_version: TreeEntry | None) -> Iterator[Origin]:
    """Yield the share of `source`, or of the candidates that it came from if it is a selection itself."""
    inherited = [origin for origin in source.origins if origin.path == path]
    if not inherited:
        yield Origin(source.id, path, is_whole, own_version)
    for origin in inherited:
        yield Origin(origin.candidate, path, is_whole and origin.is_whole, origin.own_version or own_version)
