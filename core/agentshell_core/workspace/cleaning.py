"""Clearing worktrees and snapshots away, and sparing all work that exists nowhere else."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from ..model.errors import AgentShellError
from ..model.text import some, well_formed
from ..model.work import Cleaned
from . import git, object_store, snapshots, worktrees
from .records import read_record
from .snapshots import Snapshot
from .worktrees import Worktree


def clean(
    data: Path,
    root: str | None,
    in_use: Callable[[str, str], bool],
    *,
    only: Collection[str] | None = None,
    force: bool = False,
) -> list[Cleaned]:
    """Of one repository, or of all. `only` lists paths, and `in_use` is asked with each worktree's id and path."""
    worktrees.empty_trash(data)
    names = {path.name for path in data.glob("worktrees/*")} | {path.stem for path in data.glob("snapshots/*.json")}
    if only is not None:
        names &= set(map(worktrees.id_of, only))
    outcomes = []
    for name in sorted(names):
        session, own_folder = name.partition("-")[0], data / "worktrees" / name
        try:
            worktree = read_record(own_folder / worktrees.RECORD, Worktree)
            snapshot = read_record(snapshots.record_path(data, name), Snapshot)
            known = worktree or snapshot
            if known is None:
                _remove_if_unused(data, own_folder, in_use)
                continue
            if root and snapshot:
                snapshots.follow_move(data, snapshot, root)
            if root and worktree:
                snapshots.follow_worktree(worktree, root)
            if root not in (None, known.root):
                continue
            if in_use(name, known.path):
                outcomes.append(Cleaned(session, known.path, "its agent is still running, or open in a pane"))
            elif outcome := _clean_one(data, known, snapshot, force):
                outcomes.append(outcome)
        except (AgentShellError, OSError) as error:
            outcomes.append(Cleaned(session, str(own_folder), well_formed(str(error)).rstrip(".")))
    return outcomes


def _remove_if_unused(data: Path, own_folder: Path, in_use: Callable[[str, str], bool]) -> None:
    """A folder with no record is what a kill left before anything was checked out, unless it holds files."""
    if in_use(own_folder.name, str(own_folder)) or not own_folder.exists():
        return
    if any(not path.name.startswith(".") for path in own_folder.iterdir()):
        raise AgentShellError("it has lost its record. Set it aside with: agentshell doctor --repair")
    worktrees.remove(data, own_folder, None, None)


def _clean_one(data: Path, known: Worktree | Snapshot, snapshot: Snapshot | None, force: bool) -> Cleaned | None:
    session, own_folder = known.id.partition("-")[0], data / "worktrees" / known.id
    is_whole = os.path.exists(os.path.join(known.path, ".git"))
    if not force and snapshot is None and isinstance(known, Worktree) and known.state in ("ready", "unrecorded"):
        if not is_whole and os.path.exists(known.path):
            return Cleaned(session, known.path, "it has lost its .git file, so its work cannot be read", True)
        snapshot = snapshots.take(data, known, "") if is_whole else None
    if force or snapshot is None:
        _forget(data, known, own_folder)
        return Cleaned(session, known.path)
    only_in_folder = _work_only_in_folder(snapshot) if os.path.exists(known.path) else None
    if snapshot.is_empty or snapshot.tree in snapshot.applied:
        if only_in_folder:
            return Cleaned(session, known.path, only_in_folder, True)
        _forget(data, known, own_folder)
        return Cleaned(session, known.path)
    if snapshot.tree == snapshot.saved and not only_in_folder:
        had_folder = own_folder.exists()
        if snapshot.ephemeral:
            _forget(data, known, own_folder)
        worktrees.remove(data, own_folder, known.root, known.path)  # Its snapshot stays, and can still be applied.
        return Cleaned(session, known.path) if had_folder else None
    if not os.path.exists(known.path):
        worktrees.remove(data, own_folder, known.root, known.path)
    return Cleaned(session, known.path, only_in_folder or "it holds work that was not applied or saved", True)


def _work_only_in_folder(snapshot: Snapshot) -> str | None:
    if remaining := [path for path in snapshot.not_held if os.path.lexists(os.path.join(snapshot.path, path))]:
        return f"it holds work that cannot be applied or saved: {some(remaining)}"
    if git.root_of(snapshot.root) is None:
        return f"its repository is no longer at {snapshot.root}"
    return "it has been edited since its last turn" if snapshots.later_reading(snapshot) else None


def _forget(data: Path, known: Worktree | Snapshot, own_folder: Path) -> None:
    """In this order, a kill at any point leaves either a whole snapshot or none."""
    if not snapshots.record_path(data, known.id).exists():
        object_store.release(known.objects, known.id)
    worktrees.remove(data, own_folder, known.root, known.path)
    object_store.release(known.objects, known.id)
    snapshots.record_path(data, known.id).unlink(missing_ok=True)
