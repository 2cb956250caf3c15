"""This module says which of a comparison's agents its scoreboard lacks, so that no rival is left out in silence."""

import contextlib
from collections.abc import Collection

from msgspec.structs import replace

from ...model.comparison import Comparison
from ...model.errors import StoreError
from ...store.store import Store
from ...system import disk


def with_absences(store: Store, comparison: Comparison, busy_sessions: Collection[str] = ()) -> Comparison:
    """Return a copy of the comparison that names each session which is still running, or has no result. It blocks.

    `busy_sessions` are those at work in this engine.
    """
    absences = []
    with contextlib.suppress(StoreError):  # An open comparison does without the store.
        for record in sorted(store.sessions(comparison=comparison.id), key=lambda each: each.position):
            who = f"{record.agent} ({record.id})"
            if record.status == "running" or record.id in busy_sessions:
                absences.append(f"{who} is still running.")
            elif record.id not in comparison.candidates:
                absences.append(f"{who} is missing. {_why_missing(store, comparison)}")
    return replace(comparison.copy(), absences=absences)


def _why_missing(store: Store, comparison: Comparison) -> str:
    """Say why a session that has ended has no result, and how to bring its work in."""
    cause = "Its first turn was cut short, or its result could not be stored."
    if disk.is_full(store.folder):
        cause += " The disk is full."
    if comparison.check is None:
        return cause
    return f"{cause} To bring its work in, run: agentshell check {comparison.id}"
