"""Taking recorded changes out of a checkout, and putting back what that removed. Edits made since are kept."""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...model.errors import AgentShellError, Conflict, UsageError
from ...model.text import some, well_formed
from ..apply import edits, transaction
from ..apply.edits import Content, Edit
from ..git import blobs, git, lfs, object_store, trees
from ..git.trees import Difference, TreeEntry
from . import turn_records
from .turn_records import RecordedChange, TurnRecord

_COPY_SUFFIX = ".undone"


class UndoneFiles(NamedTuple):
    """`changed` says what happens to each file. `doubtful` has the files that stay, each with the reason."""

    changed: dict[str, str]
    doubtful: dict[str, str]


def undo(
    data: Path, turns: Sequence[TurnRecord], include: Sequence[str], undo_id: str, *, dry_run: bool
) -> UndoneFiles:
    """Take the agent's changes in these turns out of their checkout: all of them, or none.

    A doubtful change goes too if `include` names its file or a folder above it. Whatever this removes or overwrites is
    first recorded under `undo_id`.
    """
    changes = [change for turn in turns for change in turn.changes if change.owner != "other"]
    if not changes:
        _chosen([], include)
        return UndoneFiles({}, {})
    root = turns[0].root
    objects = turns[0].objects
    with _alone(root, objects, dry_run=dry_run):
        on_disk = edits.read_files(root, objects, {change.path for change in changes})
        changes = _with_lfs_content(root, objects, changes)
        changes = _with_half_moves_doubted(objects, changes, on_disk)
        doubts = {change.path: change.doubt for change in changes if change.owner == "doubtful"}
        chosen = _chosen(list(doubts), include)
        sure_changes = [change for change in changes if change.owner == "agent" or change.path in chosen]
        wanted = _taken_back(objects, sure_changes, on_disk)
        # A file whose doubtful changes are mixed up with the agent's stays whole, until the user chooses it.
        conflicts = [path for path in on_disk if path not in wanted and (path in chosen or path not in doubts)]
        if conflicts:
            raise Conflict(sorted(conflicts))
        unchosen = {path: on_disk[path] for path in sorted(doubts.keys() - chosen)}
        if_chosen = _taken_back(objects, [change for change in changes if change.path in unchosen], unchosen)
        staying = [path for path in unchosen if path not in wanted or wanted[path] != if_chosen.get(path)]
        steps = edits.plan(root, objects, [wanted[path] for path in sorted(wanted)])
        for turn in turns:
            steps = _kept_private(steps, turn.private_files)
        if steps and not dry_run:
            last = turns[-1]
            undo_record = TurnRecord(id=undo_id, root=root, objects=objects, head=last.head)
            if last.project:
                turn_records.note_project(undo_record)
            _record_undo(data, undo_record, steps)
            _carry_out(data, root, objects, steps)
    return UndoneFiles(_in_words(steps), {well_formed(path): doubts[path] for path in staying})


def restore(data: Path, undo_record: TurnRecord, *, dry_run: bool) -> dict[str, str]:
    """Put back what an undo has removed and overwritten, and return what happens to each file.

    Where the same lines were changed since, the file stays, and its earlier version is put beside it.
    """
    root = undo_record.root
    objects = undo_record.objects
    with _alone(root, objects, dry_run=dry_run):
        on_disk = edits.read_files(root, objects, {change.path for change in undo_record.changes})
        wanted = _taken_back(objects, undo_record.changes, on_disk)
        try:
            edits.plan(root, objects, wanted.values())
        except Conflict as conflict:  # A folder stands where a file was, or the other way round.
            wanted = {path: edit for path, edit in wanted.items() if not trees.is_under(path, conflict.files)}
        copies = _copies_beside(undo_record, on_disk.keys() - wanted.keys())
        steps = edits.plan(root, objects, [*(wanted[path] for path in sorted(wanted)), *copies.values()])
        private_files = dict(undo_record.private_files)
        for path in copies.keys() & private_files.keys():
            private_files[copies[path].path] = private_files[path]
        steps = _kept_private(steps, private_files)
        if steps and not dry_run:
            _carry_out(data, root, objects, steps)
    words = _in_words(steps)
    for path, copy in copies.items():
        words[well_formed(copy.path)] = f"brought back beside {well_formed(path)}, which has changed since"
    return words


def _kept_private(steps: list[Edit], private_files: dict[str, int]) -> list[Edit]:
    """Return the steps, changed so that a private file comes back with no more readers than it had.

    A git tree does not hold such permissions, so the file would get those of a new one.
    """
    changed_steps = []
    for step in steps:
        if step.after and not step.after.is_link and step.path in private_files:
            allowed = private_files[step.path] | stat.S_IRWXU
            step = replace(step, after=replace(step.after, mode=step.after.mode & allowed))
        changed_steps.append(step)
    return changed_steps


def _chosen(doubtful: list[str], include: Sequence[str]) -> set[str]:
    chosen = set()
    for given in map(os.path.normpath, include):
        fitting = [path for path in doubtful if given == "." or trees.is_under(well_formed(path), [given])]
        if not fitting and given != ".":
            raise UsageError(f"{given} is no doubtful file of this undo. Those are: {some(doubtful) or 'none'}.")
        chosen.update(fitting)
    return chosen


def _with_half_moves_doubted(
    objects: str, changes: list[RecordedChange], on_disk: dict[str, Content | None]
) -> list[RecordedChange]:
    """Doubt a file that was moved from a path which will not get it back. Otherwise it would be in neither place."""
    doubtful_paths = {change.path for change in changes if change.owner == "doubtful"}
    removals = [change for change in changes if change.new is None and change.path in doubtful_paths]
    if not removals:
        return changes
    can_go_back = _taken_back(objects, [change for change in changes if change.owner == "agent"], on_disk)
    lasting = [change for change in removals if change.owner == "doubtful" or change.path not in can_go_back]
    differences = {change.path: Difference(None, change.new) for change in reversed(changes) if change.new}
    differences |= {change.path: Difference(change.old, None) for change in lasting}
    sources = {new: old for old, new in edits.renames(objects, differences).items()}
    doubted = []
    for change in changes:
        if change.path in sources:
            source = well_formed(sources[change.path])
            change = replace(change, owner="doubtful", doubt=f"moved from {source}, which is doubtful")
        doubted.append(change)
    return doubted


def _with_lfs_content(root: str, objects: str, changes: list[RecordedChange]) -> list[RecordedChange]:
    """Replace Git LFS's pointers, as which its files are first recorded, by the content that LFS has for them."""
    lfs_folder = Path(root, git.git(root, "rev-parse", "--git-common-dir"), "lfs/objects")
    if not lfs_folder.is_dir():
        return changes
    replaced = []
    for change in changes:
        name = None
        if change.old:
            name = lfs.digest_in(blobs.beginning(objects, change.old.blob))
        if name and change.old:
            for content in trees.store_files(objects, str(lfs_folder / name[:2] / name[2:4]), [name]).values():
                change = replace(change, old=TreeEntry(change.old.mode, content.blob))
        replaced.append(change)
    return replaced


@contextlib.contextmanager
def _alone(root: str, objects: str, *, dry_run: bool) -> Iterator[None]:
    """Hold the checkout's lock, and word the failures of what is done within."""
    if dry_run:
        lock = transaction.settled(root)
    else:
        lock = transaction.alone(root)
    with lock, object_store.writing(objects):
        try:
            yield
        except Conflict as conflict:
            advice = conflict.advice or "The same lines were edited later, and those edits would be lost."
            raise Conflict(conflict.files, advice) from None
        except OSError as error:
            raise AgentShellError(f"Nothing was changed. Cannot read {error.filename}: {error.strerror}.") from None


def _taken_back(objects: str, changes: Sequence[RecordedChange], on_disk: dict[str, Content | None]) -> dict[str, Edit]:
    """Return an edit for each file on disk that takes its changes back, the latest first. One in conflict has none."""
    contents = edits.contents_of([entry for change in changes for entry in (change.old, change.new)])
    results = dict(on_disk)
    for change in reversed(_joined(changes)):
        if change.path not in results:
            continue
        way_back = Edit(change.path, contents[change.new], contents[change.old])
        try:
            results[change.path] = edits.rebased(objects, way_back, results[change.path]).after
        except Conflict:
            del results[change.path]
    return {path: Edit(path, on_disk[path], result) for path, result in results.items()}


def _joined(changes: Sequence[RecordedChange]) -> list[RecordedChange]:
    """Make one change of those that follow each other in a file with nothing between them."""
    by_path: dict[str, list[RecordedChange]] = {}
    for change in changes:
        earlier = by_path.setdefault(change.path, [])
        if earlier and earlier[-1].new == change.old:
            earlier[-1] = RecordedChange(change.path, earlier[-1].old, change.new)
        else:
            earlier.append(change)
    return [change for chain in by_path.values() for change in chain if change.old != change.new]


def _copies_beside(undo_record: TurnRecord, paths: set[str]) -> dict[str, Edit]:
    """Return, for each of these files, the edit that writes its version from before the undo under a free name."""
    versions = {change.path: change.old for change in reversed(undo_record.changes) if change.path in paths}
    contents = edits.contents_of(versions.values())
    copies = {}
    for path, version in sorted(versions.items()):
        if version:
            copies[path] = Edit(_free_name(undo_record.root, path), None, contents[version])
    return copies


def _free_name(root: str, path: str) -> str:
    """Return a name for a copy of this file. If a file now stands where its folder was, the folder gets the suffix."""
    stem = path
    for parent in reversed(trees.parents_of(path)):
        full = os.path.join(root, parent)
        if os.path.lexists(full) and not trees.is_real_folder(full):
            stem = parent
    suffix = _COPY_SUFFIX
    number = 1
    while os.path.lexists(os.path.join(root, stem + suffix)):
        number += 1
        suffix = f"{_COPY_SUFFIX}-{number}"
    return stem + suffix + path.removeprefix(stem)


def _record_undo(data: Path, record: TurnRecord, steps: list[Edit]) -> None:
    """Store what these steps remove and overwrite. A record that a killed attempt has left is added to."""
    record = turn_records.find(data, record.id) or record
    changes = [RecordedChange(step.path, edits.entry_of(step.before), edits.entry_of(step.after)) for step in steps]
    record.changes += changes
    for step in steps:
        if step.before and not step.before.is_link and not step.before.mode & stat.S_IROTH:
            record.private_files.setdefault(step.path, step.before.mode)
    turn_records.keep_content(record, changes)
    turn_records.save(data, record)


def _carry_out(data: Path, root: str, objects: str, steps: list[Edit]) -> None:
    transaction.carry_out(data, root, transaction.journal_for(root, objects, steps), becomes_last=False)


def _in_words(steps: list[Edit]) -> dict[str, str]:
    words = {}
    for step in steps:
        if step.after is None:
            words[well_formed(step.path)] = "removed"
        elif step.before is None:
            words[well_formed(step.path)] = "brought back"
        else:
            words[well_formed(step.path)] = "changed"
    return words
