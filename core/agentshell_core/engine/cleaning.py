"""Freeing the disk, when the user asks for it and unasked. These functions block."""

import contextlib
import logging
import os
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path

from ..model.errors import AgentShellError, StoreError
from ..model.work import Cleaned
from ..store import comparisons
from ..store.store import Store
from ..workspace.apply import applied, transaction
from ..workspace.git import object_store
from ..workspace.turns import turn_records
from ..workspace.worktree import cleaning, snapshots, worktrees
from ..workspace.worktree.cleaning import Cleaner
from .keeping import Choice

IDLE_SECONDS = 7 * 24 * 3600
# Somebody may be waiting for a command to end, so one round puts away only so many of the idle worktrees.
_SECONDS_FOR_IDLE_ONES = 2
_TURNS_SUFFIX = "-turns"
_log = logging.getLogger(__name__)


def clean(
    store: Store, root: str | None, *, only: Collection[str] | None = None, force: bool = False, idle_seconds: float = 0
) -> list[Cleaned]:
    """Put away the worktrees of the repository at `root`, or of all. `only` narrows that to these paths.

    With `force`, their snapshots go too, and so do the records by which turns are undone.
    """
    data = store.folder
    cleaner = Cleaner(data, partial(_is_open, store), root, force, idle_seconds)
    ids = None if only is None else [worktrees.id_of(path) for path in only]
    with transaction.settled(root) if root else contextlib.nullcontext():
        outcomes = cleaner.clean(ids)
    if not force:
        _compact(data)
        return outcomes

    removed_sessions = [outcome.id for outcome in outcomes if not outcome.reason]
    with contextlib.suppress(StoreError):  # `doctor` names a damaged store, and the disk can be freed without it.
        for session in removed_sessions:
            _forget_ephemeral_comparisons(store, session)
        if only is None:
            _release_unrecorded(store, root, idle_seconds)
    for session in removed_sessions:
        if session not in store.held() and only is not None:
            turn_records.forget_session(data, session)
    applied.expire(data)
    sparing_seconds = object_store.SPARING_SECONDS if store.held() else 0
    for objects in object_store.existing(data):
        object_store.free_unkept(objects, sparing_seconds)
    return outcomes


def _is_open(store: Store, worktree_id: str, path: str) -> bool:
    """Say whether a session or a check has this worktree: its own, a fork of it, or its reviewer."""
    held = store.held()
    if worktree_id in held or worktree_id.partition("-")[0] in held:
        return True
    records = (record for session in held for record in store.find(session))
    return any(Path(record.cwd).is_relative_to(path) for record in records)


def _forget_ephemeral_comparisons(store: Store, session: str) -> None:
    """Delete an ephemeral comparison once none of its candidates can be applied. It was stored only for that."""
    for comparison in comparisons.comparisons_with(store, session):
        paths = [each.result.workspace.worktree for each in comparison.candidates.values()]
        records = [snapshots.record_path(store.folder, worktrees.id_of(path)) for path in paths if path]
        if comparison.ephemeral and not any(record.exists() for record in records):
            comparisons.delete_comparison(store, comparison.id)


def _release_unrecorded(store: Store, root: str | None, idle_seconds: float) -> None:
    """Let go of what the object store keeps for turns, and for worktrees whose records are gone."""
    data = store.folder
    for objects in object_store.existing(data):
        names = object_store.kept_names(objects)
        in_use = store.held()
        recorded = cleaning.known_ids(data) | {path.stem for path in data.glob("damaged/*/*")}
        for name in names:
            session = name.partition("-")[0]
            if session in in_use or name in in_use:
                continue
            if name.endswith(_TURNS_SUFFIX):
                if _turns_may_go(store, session, root, idle_seconds):
                    turn_records.forget_session(data, session)
            elif worktrees.is_id(name) and name not in recorded and root is None and not idle_seconds:
                object_store.release(objects, name)


def _turns_may_go(store: Store, session: str, root: str | None, idle_seconds: float) -> bool:
    for record in store.find(session):
        if record.worktree and snapshots.record_path(store.folder, worktrees.id_of(record.worktree)).exists():
            return False  # Its snapshot was spared.
        return root in (None, record.project) and time.time() - record.updated >= idle_seconds
    return True  # The session has been deleted.


def _compact(data: Path) -> None:
    applied.expire(data)
    for objects in object_store.existing(data):
        object_store.compact_if_due(objects)


# Unasked.


def finish(store: Store, winner: Choice) -> None:
    """Put away the worktrees of a task whose winner was applied. One that is open goes when its task closes."""
    paths = {winner.snapshot.path, *winner.snapshot.taken_from.values()}
    if winner.comparison:
        rivals = winner.comparison.rivals(winner.session)
        paths.update(each.result.workspace.worktree for each in rivals if each.result.workspace.worktree)
    for path in paths:
        if os.path.exists(os.path.join(path, ".git")):
            with contextlib.suppress(OSError):
                (Path(path).parent / worktrees.FINISHED_MARK).touch()
    tidy(store)


def tidy(store: Store) -> None:
    """Put away the worktrees that are finished, or that have been idle for a week. A failure is only logged."""
    data = store.folder
    cleaner = Cleaner(data, partial(_is_open, store))
    try:
        worktrees.empty_trash(data)
        for mark in list(data.glob(f"worktrees/*/{worktrees.FINISHED_MARK}")):
            outcome = cleaner.clean_one(mark.parent.name)
            if outcome is None or not outcome.reason or outcome.discardable:
                mark.unlink(missing_ok=True)
        deadline = time.monotonic() + _SECONDS_FOR_IDLE_ONES
        cleaner.idle_seconds = IDLE_SECONDS
        for git_file in list(data.glob("worktrees/*/*/.git")):
            worktree_id = git_file.parents[1].name
            if time.time() - cleaning.last_use(data, worktree_id) > IDLE_SECONDS and time.monotonic() < deadline:
                cleaner.clean_one(worktree_id)
        _compact(data)
    except (AgentShellError, OSError) as error:
        _log.warning("The data folder was not tidied: %s", error)
