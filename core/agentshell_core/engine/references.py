"""This module finds what an id means. Every command that takes the id of a session or a comparison asks `resolve`.

An id may be cut short, as long as only one thing fits it. A session is also found by the id that its CLI gave it,
and a comparison by the id of its task.
"""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from ..model.comparison import Comparison
from ..model.errors import StoreError, UsageError
from ..model.record import SessionRecord
from ..model.text import well_formed
from ..store import comparisons, task_records
from ..store.catalog import Catalog
from ..store.store import Store
from ..workspace.worktree import snapshots
from ..workspace.worktree.snapshots import Snapshot


class Referent(NamedTuple):
    """This is what an id stands for: a comparison if `session` is None, and otherwise a session or a selection."""

    session: str | None
    comparison: Comparison | None  # For a session, this is the one in which its latest work is a candidate.
    record: SessionRecord | None = None  # An ephemeral session and a selection have none.
    unstored: Snapshot | None = None  # Those two are known by their snapshot instead.


def resolve(catalog: Catalog, reference: str, open_comparisons: Mapping[str, Comparison] = {}) -> Referent:
    """Return what an id stands for. Raise UsageError if nothing fits it, or if several things do. It blocks.

    `open_comparisons` are those of this engine's tasks, by id. They are found even if they could not be stored.
    """
    store = catalog.store
    reference = well_formed(reference).strip()
    if not reference:
        raise UsageError("The session id is empty.")

    if reference in open_comparisons:
        return Referent(None, open_comparisons[reference])
    for comparison in open_comparisons.values():
        if reference in comparison.candidates:
            return Referent(reference, comparison, _record_if_readable(store, reference))

    comparison_ids = comparisons.ids_starting_with(store, reference.lower())
    records = store.find(reference)
    if records and comparison_ids:
        raise UsageError(f"{reference!r} fits both session {records[0].id} and comparison {comparison_ids[0]}.")
    if len(comparison_ids) > 1:
        raise UsageError(f"{reference!r} fits several comparisons: {', '.join(comparison_ids)}.")
    if comparison_ids:
        named = comparisons.find_comparison(store, comparison_ids[0])
        if named:
            return Referent(None, named)

    if not records:
        snapshot = snapshots.find_unstored(store.folder, reference)
        if snapshot:
            entered = next(iter(comparisons.comparisons_with(store, snapshot.session)), None)
            return Referent(snapshot.session, entered, unstored=snapshot)
        of_task = _comparison_of_task(store, reference)
        if of_task:
            return Referent(None, of_task)

    # This comes last, since it may read through all the sessions that the CLIs hold.
    record = catalog.get(reference)
    return Referent(record.id, _comparison_with_latest_work(store, record), record)


def _comparison_of_task(store: Store, reference: str) -> Comparison | None:
    """Return the comparison of a host's task. Their ids differ if the task has resumed earlier sessions."""
    tasks = [task for task in task_records.load_all(store.folder) if task.id.startswith(reference.lower())]
    if len(tasks) > 1:
        raise UsageError(f"{reference!r} fits several tasks: {', '.join(task.id for task in tasks[:5])}.")
    if not tasks:
        return None
    return comparisons.find_comparison(store, tasks[0].comparison)


def _record_if_readable(store: Store, session: str) -> SessionRecord | None:
    with contextlib.suppress(StoreError):
        return next(iter(store.find(session)), None)
    return None


def _comparison_with_latest_work(store: Store, record: SessionRecord) -> Comparison | None:
    """Return the comparison that has the work of the session's present worktree. A later round gives it another."""
    if record.worktree is None:
        return None
    for comparison in comparisons.comparisons_with(store, record.id):
        if comparison.candidates[record.id].result.workspace.worktree == record.worktree:
            return comparison
    return None


def worktrees_of(store: Store, referent: Referent) -> list[str]:
    """Return the paths of a session's worktree, or of all the worktrees of a comparison."""
    paths: list[str | None] = []
    if referent.record:
        paths.append(referent.record.worktree)
    elif referent.unstored:
        paths.append(referent.unstored.path)
    elif referent.comparison:
        comparison = referent.comparison
        paths += [each.result.workspace.worktree for each in comparison.candidates.values()]
        paths += [record.worktree for record in sessions_without_candidate(store, comparison)]
    return [path for path in paths if path]


def sessions_without_candidate(store: Store, comparison: Comparison) -> list[SessionRecord]:
    """Return the comparison's sessions whose first turn has not ended, or was killed, in the order of their panes."""
    records = store.sessions(comparison=comparison.id)
    unfinished = [each for each in records if each.id not in comparison.candidates and each.status != "damaged"]
    return sorted(unfinished, key=lambda record: record.position)
