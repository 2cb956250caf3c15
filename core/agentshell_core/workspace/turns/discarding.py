"""Taking single hunks of an agent's work out of the user's own files, and bringing them back.

A discard is recorded as an undo is, with all that it removed from the disk. Its `before` and `after` are the agent's
work with and without those hunks, by which the diff leaves them out.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...model.diffs import Hunk, Part
from ...model.errors import UsageError
from ...model.text import well_formed
from ..git import object_store, splices, trees
from ..git.changes import renames
from ..git.trees import TreeEntry
from . import own_work, rewinding, turn_records
from .turn_records import RecordedChange, TurnRecord

_RECORD_ID = re.compile(r"\w+-discard-(?P<number>\d+)-after-(?P<turns>\d+)")


class Discarded(NamedTuple):
    """Holds the tree of the agent's work as it is now, and says what has happened to each file."""

    tree: str
    files: dict[str, str]


class _StoredDiscard(NamedTuple):
    number: int
    turns: int  # How many turns the session had taken by then.
    id: str


def discard(
    data: Path, records: Sequence[TurnRecord], turns: int, base: str, tree: str, parts: Sequence[Part]
) -> Discarded:
    """Take these parts of the diff from `base` to `tree` out of the files: all of them, or none.

    `records` are those of the turns that did the work, and `turns` is how many the session has taken.
    """
    last = records[-1]
    with object_store.writing(last.objects):
        remaining = _without_parts(last.objects, base, tree, parts)
        turn_records.keep_trees(last.objects, last.session, remaining)
    going = TurnRecord(id=last.id, root=last.root, objects=last.objects, project=last.project, head=last.head)
    going.changes = _changes(last.objects, remaining, tree)
    for record in reversed(records):
        going.private_files |= record.private_files

    number = max((each.number for each in _stored(data, last.session)), default=0) + 1
    record_id = f"{last.session}-discard-{number}-after-{turns}"
    undone = rewinding.undo(data, [going], [], record_id, dry_run=False)

    # There is no record yet if the user had taken these changes out by hand.
    record = turn_records.find(data, record_id) or TurnRecord(id=record_id, root=last.root, objects=last.objects)
    record.before = tree
    record.after = remaining
    turn_records.keep_content(record, [])
    turn_records.save(data, record)
    return Discarded(remaining, undone.changed)


def bring_back(data: Path, session: str, root: str, tree: str) -> Discarded:
    """Put back what the session's latest discard took out of the checkout at `root`. `tree` is its work now."""
    stored = _stored(data, session)
    record = None
    if stored:
        record = turn_records.find(data, stored[-1].id)
    if record is None:
        raise UsageError("Nothing of this session's work has been discarded, so there is nothing to bring back.")
    record.root = root  # The project may have moved since.
    files = rewinding.restore(data, record, dry_run=False)
    if record.before and record.after:
        with object_store.writing(record.objects):
            tree = own_work.without(record.objects, tree, _changes(record.objects, record.before, record.after))
            turn_records.keep_trees(record.objects, session, tree)
    turn_records.path_of(data, record.id).unlink()
    return Discarded(tree, files)


def without_discarded(data: Path, session: str, turn: int, tree: str) -> str:
    """Return the tree that this turn left, less what has been discarded since."""
    for stored in _stored(data, session):
        if stored.turns < turn:
            continue
        record = turn_records.find(data, stored.id)
        if record and record.before and record.after:
            with object_store.writing(record.objects):
                tree = own_work.without(record.objects, tree, _changes(record.objects, record.after, record.before))
                turn_records.keep_trees(record.objects, session, tree)
    return tree


def _stored(data: Path, session: str) -> list[_StoredDiscard]:
    """List the session's discards that have not been brought back, oldest first."""
    found = []
    for path in (data / "turns").glob(f"{session}-discard-*.json"):
        match = _RECORD_ID.fullmatch(path.stem)
        if match:
            found.append(_StoredDiscard(int(match["number"]), int(match["turns"]), path.stem))
    return sorted(found)


def _changes(objects: str, old_tree: str, new_tree: str) -> list[RecordedChange]:
    differences = trees.differences(objects, old_tree, new_tree)
    return [RecordedChange(path, old, new) for path, (old, new) in differences.items()]


def _without_parts(objects: str, base: str, tree: str, parts: Sequence[Part]) -> str:
    """Return `tree` with these parts as they are in `base`. A renamed file gets its old name only if it goes whole."""
    changed = trees.differences(objects, base, tree)
    old_paths = {new: old for old, new in renames(objects, base, tree).items()}
    real_names = {well_formed(path): path for path in changed}
    edits: dict[str, TreeEntry | None] = {}
    for part in parts:
        path = real_names.get(part.path)
        if path is None:
            raise UsageError(f"This agent did not change {part.path}.")
        old_path = old_paths.get(path, path)
        old = changed[old_path].old
        new = changed[path].new
        if part.hunks is not None and old and new:
            edits[path] = _without_hunks(objects, old, new, part.hunks)
        else:
            edits[path] = None
            edits[old_path] = old
    remaining = trees.edited(objects, tree, edits)
    # A file that comes back pushes aside a folder of its name, and a folder a file.
    pushed_aside = trees.differences(objects, tree, remaining).keys() - edits.keys()
    if pushed_aside:
        raise UsageError(f"Nothing was changed. {well_formed(min(pushed_aside))} is in the way, so discard it too.")
    return remaining


def _without_hunks(objects: str, old: TreeEntry, new: TreeEntry, hunks: Sequence[Hunk]) -> TreeEntry:
    old_lines, new_lines = map(splices.lines_of, trees.read_blobs(objects, [old.blob, new.blob]))
    backwards = [Hunk(hunk.new_start, hunk.new_end, hunk.old_start, hunk.old_end) for hunk in hunks]
    content = splices.carried_out(new_lines, splices.of_hunks(backwards, old_lines))
    return TreeEntry(new.mode, trees.store_bytes(objects, content))
