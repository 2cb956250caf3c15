"""For a list of sessions: who won its comparison, and whose work was never applied."""

import contextlib
from collections.abc import Sequence
from typing import Literal

from ..model.errors import AgentShellError
from ..model.record import SessionRecord
from ..model.work import WorkStatus
from ..workspace import snapshots
from .comparisons import find_comparison
from .store import Store


def work_statuses(store: Store, records: Sequence[SessionRecord]) -> dict[str, WorkStatus]:
    """What is damaged is passed over, and `doctor` names it."""
    ranks: dict[str, Literal["picked", "best"]] = {}
    for comparison_id in {record.comparison for record in records if record.comparison}:
        with contextlib.suppress(AgentShellError):
            comparison = find_comparison(store, comparison_id)
            if comparison and comparison.picked and len(comparison.candidates) > 1:
                ranks[comparison.picked] = "picked"
            elif comparison and comparison.winner and len(comparison.candidates) > 1:
                ranks[comparison.winner.result.id] = "best"
    statuses = {record.id: WorkStatus(ranks.get(record.id), _fate(store, record)) for record in records}
    return {key: each for key, each in statuses.items() if each != WorkStatus()}


def _fate(store: Store, record: SessionRecord) -> Literal["applied", "saved", "unapplied"] | None:
    with contextlib.suppress(AgentShellError):
        snapshot = snapshots.find(store.folder, record.worktree) if record.worktree else None
        if snapshot and not snapshot.is_empty:
            if snapshot.tree in snapshot.applied:
                return "applied"
            return "saved" if snapshot.tree == snapshot.saved else "unapplied"
    return None
