"""A comparison as data: its candidates, their ranking, and how it is stored."""

import math
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..errors import UsageError
from ..process.command import Completed
from ..result import Result
from ..sessions.store import Store, encode
from .changes import Changes

MAX_STORED_ANSWER = 200_000
RANKING = "Ranked by: ran to its end, passed the check, changed something, smaller change, less time."


class Check(Struct, frozen=True):
    """`passed` is None when the check could not run."""

    passed: bool | None
    exit_code: int | None
    output: str
    duration: float | None = None

    @classmethod
    def of(cls, done: Completed) -> "Check":
        never_ran = done.exit_code in (126, 127) or (done.exit_code is None and not done.duration)
        return cls(None if never_ran else done.exit_code == 0, done.exit_code, done.output, round(done.duration, 3))

    @property
    def word(self) -> str:
        return "unverifiable" if self.passed is None else "passed" if self.passed else "failed"


class Candidate(Struct):
    """One session's last result, with its figures summed over the comparison's turns."""

    result: Result
    check: Check | None = None
    changes: Changes | None = None
    patch: str = ""
    tree: str | None = None
    base: str | None = None

    @property
    def label(self) -> str:
        return ":".join(filter(None, [self.result.agent, self.result.model_requested]))

    @property
    def unverifiable(self) -> bool:
        return self.check is not None and self.check.passed is None

    @property
    def good(self) -> bool:
        return self.result.status == "succeeded" and (self.check is None or self.check.passed is True)

    def data(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self.result)) | dict(
            msgspec.to_builtins({"check": self.check, "changes": self.changes})
        )

    def rank(self) -> tuple[bool, bool, bool, float, float]:
        changes, duration = self.changes, self.result.duration
        size = math.inf if changes is None else changes.added + changes.removed
        size += sum(each.added is None for each in changes.details) if changes else 0
        return (
            self.result.status != "succeeded",
            not (self.check and self.check.passed),
            not (changes and changes.files),
            size,
            math.inf if duration is None else duration,
        )


class Comparison(Struct, kw_only=True):
    id: str
    created: float
    cwd: str
    prompt: str = ""
    check: str | None = None
    base_check: Check | None = None
    candidates: dict[str, Candidate] = {}
    picked: str | None = None
    notes: list[str] = []

    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates.values(), key=lambda each: (each.rank(), each.label, each.result.id))

    def caveats(self) -> list[str]:
        passed = self.base_check and self.base_check.passed
        return ["The check passed before any change, so a pass proves little."] if passed else []

    def data(self) -> dict[str, Any]:
        ranked = self.ranked()
        return {
            "id": self.id,
            "candidates": [each.data() for each in ranked if not each.unverifiable],
            "unverifiable": [each.data() for each in ranked if each.unverifiable],
            "check": self.check,
            "base_check": msgspec.to_builtins(self.base_check),
            "picked": self.picked,
            "warnings": self.caveats() + self.notes,
        }


def abridged(candidate: Candidate) -> Candidate:
    response = candidate.result.response
    if len(response) <= MAX_STORED_ANSWER:
        return candidate
    ending = f"[… the whole answer is in session {candidate.result.id} …]\n\n{response[-MAX_STORED_ANSWER:]}"
    return replace(candidate, result=replace(candidate.result, response=ending))


def save_comparison(store: Store, comparison: Comparison) -> None:
    comparison = replace(
        comparison, candidates={key: abridged(each) for key, each in list(comparison.candidates.items())}
    )
    with store.transaction() as db:
        db.execute("INSERT OR REPLACE INTO comparisons VALUES (?, ?)", (comparison.id, encode(comparison)))


def record_pick(store: Store, comparison: Comparison, session: str) -> None:
    """A later pick replaces an earlier one. Winning against nobody does not count."""
    comparison.picked = session
    save_comparison(store, comparison)
    results = [each.result for each in comparison.ranked()]
    picks = [(comparison.id, r.agent, r.model_observed or r.model_requested, r.id == session) for r in results]
    with store.transaction() as db:
        db.execute("DELETE FROM picks WHERE comparison = ?", (comparison.id,))
        db.executemany("INSERT INTO picks VALUES (?, ?, ?, ?)", picks if len(picks) > 1 else [])


def find_comparison(store: Store, reference: str) -> Comparison | None:
    """By its id or a unique prefix of it."""
    with store.transaction() as db:
        query = "SELECT id, record FROM comparisons WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 5"
        rows = db.execute(query, (reference.strip().lower(),)).fetchall()
    if len(rows) > 1:
        raise UsageError(f"{reference!r} fits several comparisons: {', '.join(row[0] for row in rows)}.")
    return msgspec.json.decode(rows[0][1], type=Comparison) if rows else None


class Wins(Struct, frozen=True):
    agent: str
    model: str | None
    wins: int
    entered: int


def wins(store: Store) -> list[Wins]:
    """Over the comparisons in which the user picked a winner."""
    with store.transaction() as db:
        query = "SELECT agent, model, sum(won), count(*) FROM picks GROUP BY 1, 2 ORDER BY 3 DESC, 4, 1, 2"
        return [Wins(*row) for row in db.execute(query)]
