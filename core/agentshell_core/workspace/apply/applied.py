"""The record of what has been applied in a project, and of what that overwrote.

Every way to apply adds an entry, and so does `apply --undo`. An entry says which version of which file each candidate
has brought. It does not say that this version is still there, since the user can discard it without telling us.
`outstanding` finds that out from the files.

The entries are small files in the data folder, and the object store keeps the contents that they name.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ...system.stored_json import DamagedRecord, JsonFormat
from ..git import blobs, object_store, project_identity, trees
from ..git.trees import Difference
from ..worktree import snapshots
from .change_sets import ChangeSet
from .edits import Content, Edit

FOLDER = "applied"
KEPT_SECONDS = 30 * 24 * 3600
# `elsewhere` is an apply of this project's candidate in a clone on another machine.
ApplyAction = Literal["apply", "undo", "elsewhere"]


class ApplyRecord(Struct, kw_only=True):
    """Describes one apply, or one undo of an apply."""

    id: str  # Ids sort by time.
    time: float
    action: ApplyAction
    session: str
    root: str
    objects: str
    brought: dict[str, dict[str, Difference]] = {}  # For each candidate and path, the base and its version.
    overwritten: dict[str, Content] = {}  # The files as they were before.
    has_steps: bool = False  # It changed at least one file.
    stands: bool = False  # It is an apply that was finished, and that has not been undone.


FORMAT = JsonFormat("apply-record", f"{FOLDER}/*/*.json", ApplyRecord)


def _folder(data: Path, root: str) -> Path:
    """Return the folder of a project's entries. It is named by the project's id, so it is found after a move."""
    project = project_identity.assign(root)
    return data / FOLDER / "".join(filter(str.isalnum, project))


def _entries_in(folder: Path) -> list[ApplyRecord]:
    found = []
    for path in sorted(folder.glob("*.json")):
        # Without a damaged entry the worst that happens is a conflict, which is better than no apply at all.
        with contextlib.suppress(DamagedRecord):
            entry = FORMAT.read(path)
            if entry:
                found.append(entry)
    return found


def entries(data: Path, root: str) -> list[ApplyRecord]:
    """Return the entries of the project at `root`, oldest first."""
    if project_identity.read(root) is None:
        return []
    return _entries_in(_folder(data, root))


def brought_by(work: ChangeSet) -> dict[str, dict[str, Difference]]:
    """Return each candidate's own version of each file in this work."""
    if not work.origins:
        return {work.id: work.changes}
    brought: dict[str, dict[str, Difference]] = {}
    for origin in work.origins:
        if origin.path in work.changes:
            old, new = work.changes[origin.path]
            brought.setdefault(origin.candidate, {})[origin.path] = Difference(old, origin.own_version or new)
    return brought


def versions_of(data: Path, history: list[ApplyRecord], candidate: str) -> dict[str, list[Difference]]:
    """Return, for each path, the changes of this candidate that were ever applied, oldest first."""
    versions: dict[str, list[Difference]] = {}
    recorded = [entry.brought[candidate] for entry in history if candidate in entry.brought]
    for changes in (*_applied_trees_of(data, candidate), *recorded):
        for path, difference in changes.items():
            versions.setdefault(path, []).append(difference)
    return _on_present_base(data, candidate, versions)


def _on_present_base(data: Path, candidate: str, versions: dict[str, list[Difference]]) -> dict[str, list[Difference]]:
    """Leave out the changes to files whose base has moved since.

    The new base may hold such a change, and then the candidate has not taken it back, though its diff lacks it.
    """
    snapshot = None
    with contextlib.suppress(DamagedRecord):
        snapshot = snapshots.read(data, candidate)
    if not (versions and snapshot and snapshot.base_has_moved):
        return versions
    base = trees.entries(snapshot.objects, snapshot.base)
    kept = {path: [each for each in changes if each.old == base.get(path)] for path, changes in versions.items()}
    return {path: changes for path, changes in kept.items() if changes}


def _applied_trees_of(data: Path, candidate: str) -> list[dict[str, Difference]]:
    """Return the changes in the trees that a snapshot lists as applied. An older apply is recorded only there."""
    found = []
    for name in (candidate, f"{candidate}-copy"):
        with contextlib.suppress(DamagedRecord):
            snapshot = snapshots.read(data, name)
            if snapshot is None:
                continue
            for tree in snapshot.applied:
                if object_store.holds(snapshot.objects, snapshot.base, tree):
                    found.append(trees.differences(snapshot.objects, snapshot.base, tree))
    return found


def add(
    data: Path,
    root: str,
    objects: str,
    action: ApplyAction,
    session: str,
    steps: list[Edit],
    brought: dict[str, dict[str, Difference]],
) -> str:
    """Add an entry before its steps are carried out, and return its id."""
    entry = ApplyRecord(
        id=f"{time.time_ns():020}-{os.urandom(3).hex()}",
        time=time.time(),
        action=action,
        session=session,
        root=root,
        objects=objects,
        brought=brought,
        has_steps=bool(steps),
        overwritten={step.path: step.before for step in steps if step.before},
    )
    named = {content.blob for step in steps for content in (step.before, step.after) if content}
    for changes in brought.values():
        named |= {side.blob for difference in changes.values() for side in difference if side}
    # With the entry first, a kill leaves nothing kept that no entry would ever release.
    FORMAT.write(_folder(data, root) / f"{entry.id}.json", entry)
    object_store.keep(objects, _kept_name(entry), blobs.tree_holding(objects, named))
    return entry.id


def _kept_name(entry: ApplyRecord) -> str:
    return f"applied-{entry.id}"


def set_standing(data: Path, root: str, entry_id: str, *, stands: bool) -> None:
    path = _folder(data, root) / f"{entry_id}.json"
    entry = FORMAT.read(path)
    if entry:
        entry.stands = stands
        FORMAT.write(path, entry)


def expire(data: Path) -> None:
    """Drop the entries that are older than `KEPT_SECONDS`, and let go of their contents.

    An entry stays while one of its candidates has a snapshot. So does a checkout's last apply, which can be undone.
    """
    cutoff = time.time() - KEPT_SECONDS
    for folder in data.glob(f"{FOLDER}/*"):
        history = _entries_in(folder)
        last_applies = {entry.root: entry.id for entry in history if entry.stands and entry.has_steps}
        for entry in history:
            has_snapshot = any(snapshots.record_path(data, candidate).exists() for candidate in entry.brought)
            if entry.time > cutoff or has_snapshot or entry.id in last_applies.values():
                continue
            (folder / f"{entry.id}.json").unlink(missing_ok=True)
            if os.path.isdir(entry.objects):
                object_store.release(entry.objects, _kept_name(entry))
