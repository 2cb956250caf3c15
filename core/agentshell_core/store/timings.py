"""This module stores how long each agent's recent probes and runs took, and the rate limits that it last reported."""

import contextlib

import msgspec

from ..model.events import RateLimit
from .store import Store, encode

KEPT = 40


class Timing(msgspec.Struct, frozen=True):
    """The times of one probe or run, in seconds."""

    at: float
    succeeded: bool
    time_to_first_text: float | None
    duration: float | None
    rate_limits: list[RateLimit] = []
    is_signed_out: bool = False  # It failed because the CLI has no valid credentials.


def add_timing(store: Store, agent: str, timing: Timing) -> None:
    """Store a timing, and drop all but the agent's newest ones."""
    with store.transaction() as db:
        db.execute("INSERT INTO timings VALUES (?, ?, ?)", (agent, timing.at, encode(timing)))
        newest = "SELECT at FROM timings WHERE agent = ?1 ORDER BY at DESC LIMIT ?2"
        db.execute(f"DELETE FROM timings WHERE agent = ?1 AND at NOT IN ({newest})", (agent, KEPT))


def timings(store: Store, agent: str) -> list[Timing]:
    """List an agent's timings, starting with the oldest."""
    with store.transaction() as db:
        rows = db.execute("SELECT record FROM timings WHERE agent = ? ORDER BY at", (agent,))
        found = []
        for (record,) in rows:
            with contextlib.suppress(msgspec.DecodeError):  # `doctor` reports a damaged record.
                found.append(msgspec.json.decode(record, type=Timing))
        return found
