"""Describes what is known about a session without reading its transcript."""

import os
from typing import Any, Literal

from msgspec import Struct

from . import figures
from .costs import Spending
from .request import Request
from .result import Result, Status, Workspace

INTERRUPTED = "Interrupted: agentshell ended in the middle of this turn."
RecordStatus = Status | Literal["running", "interrupted", "damaged"]


class SessionRecord(Struct, kw_only=True):
    """Holds a session as a list shows it.

    `status` is the last turn's, or `running`, `interrupted` or `damaged`. None is unknown.
    """

    id: str
    agent: str
    session_id: str | None = None
    title: str = ""
    cwd: str
    project: str
    model: str | None = None
    created: float | None = None
    updated: float
    status: RecordStatus | None = None
    turns: int | None = None
    cost: float | None = None
    estimated_cost: float | None = None
    is_cost_partial: bool = False  # Some turn is in neither sum.
    comparison: str | None = None  # Shared by panes that ran together.
    position: int = 0  # Among those panes.
    worktree: str | None = None
    home: str | None = None  # The user's directory, of which `cwd` is the worktree's copy.
    origin: str | None = None  # How it derives from another session.
    request: Request | None = None
    source: str | None = None  # The CLI's own file, for a session that we have not stored.
    bench: str | None = None  # The id of the bench in which it is an attempt.

    @property
    def interruption(self) -> Result | None:
        """Return a result for its last turn, if that was cut short before it had one."""
        if self.status != "interrupted":
            return None
        workspace = Workspace(self.cwd, self.worktree)
        return Result(id=self.id, agent=self.agent, status="cancelled", reason=INTERRUPTED, workspace=workspace)

    @property
    def spending(self) -> Spending:
        return Spending(self.cost, self.estimated_cost, self.is_cost_partial)

    def set_spending(self, spending: Spending) -> None:
        self.cost = spending.cost
        self.estimated_cost = spending.estimated_cost
        self.is_cost_partial = spending.is_partial


def summary(record: SessionRecord) -> dict[str, Any]:
    """Return a session as `sessions list --json` gives it."""
    names = ["id", "agent", "session_id", "title", "cwd", "status", "model", "turns"]
    names += ["cost", "estimated_cost", "is_cost_partial", "comparison", "worktree"]
    more = {"updated": figures.timestamp(record.updated), "origin": record.origin, "outside": bool(record.source)}
    return {name: getattr(record, name) for name in names} | more


def new_id() -> str:
    return os.urandom(6).hex()


def outside_id(protocol: str, session_id: str) -> str:
    """Return our id for a CLI's own session.

    It is the same in every process, so that two cannot adopt one session under two locks.
    """
    import hashlib  # Loading OpenSSL would add to the start of every run.

    return hashlib.sha256(f"{protocol}:{session_id}".encode()).hexdigest()[:12]
