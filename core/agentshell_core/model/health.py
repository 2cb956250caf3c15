"""Describes what probes have found out about an agent, the machine and the store."""

from typing import Literal

from msgspec import Struct

from . import git_versions
from .errors import AgentExecutionError, AgentShellError
from .events import RateLimit
from .result import Result
from .text import one_line, tilde

HealthState = Literal["healthy", "unverified", "missing", "slow", "unusable", "signed_out", "failing"]


class PastTurn(Struct, frozen=True):
    """Says when an earlier turn or live probe ended, how it went, and how many seconds it took."""

    at: float
    succeeded: bool
    time_to_first_text: float | None
    duration: float | None


class Health(Struct, kw_only=True):
    """Holds what is known of whether an agent works.

    `turns` are its earlier live probes and runs, oldest first, and `history` is their seconds to first text.
    """

    agent: str
    state: HealthState = "unverified"
    version: str | None = None
    path: str | None = None
    reason: str | None = None
    fix: str | None = None
    signed_in: bool | None = None
    handshake: bool | None = None
    features: list[str] = []
    mcp_servers: list[str] | None = None
    notes: list[str] = []
    probe: Result | None = None
    rate_limits: list[RateLimit] = []
    history: list[float] = []
    last_turn_succeeded: bool | None = None  # Of real work. It is known only while the state is `unverified`.
    turns: list[PastTurn] = []
    checked_at: float | None = None  # When it was probed. None if it never was.
    seconds_to_start: float | None = None

    @property
    def healthy(self) -> bool:
        return self.state == "healthy"

    @property
    def exception(self) -> AgentShellError | None:
        """Return the error that says why the agent does not work, or None if nothing is known to be wrong."""
        if self.state in ("healthy", "unverified"):
            return None
        if self.probe and self.probe.status != "succeeded":
            return AgentExecutionError(self.probe)
        return AgentShellError(self.reason)

    def fail(self, state: HealthState, reason: str, fix: str) -> None:
        self.state = state
        self.reason = one_line(reason, 500)
        self.fix = fix


class Environment(Struct, frozen=True):
    """Describes the machine as an agent would find it. A tool that is not installed has the version None."""

    os: str
    shell: str
    shell_version: str | None
    cwd: str
    git: str | None
    tools: dict[str, str | None]
    log: str | None = None
    git_version: str | None = None
    sandbox: str | None = None  # The method that would confine a program here.
    sandbox_problem: str | None = None  # Why there is none.

    def lines(self) -> list[tuple[str, str]]:
        git_problem = git_versions.refusal(self.git_version) or git_versions.limitation(self.git_version)
        return [
            ("OS", self.os),
            ("Shell", f"{self.shell} {self.shell_version or ''}".strip()),
            ("Folder", tilde(self.cwd)),
            ("Git", self.git or "not a repository"),
            *([("Problem", git_problem)] if git_problem else []),
            ("Sandbox", self.sandbox or f"none. {self.sandbox_problem or ''}".strip()),
            ("Log", tilde(self.log or "none")),
            *((name, version or "not installed") for name, version in self.tools.items()),
        ]

    def as_text(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self.lines())


class DiskUse(Struct, frozen=True, kw_only=True):
    """Counts what agentshell holds on disk. Unless it `is_complete`, there was no time to count it all."""

    worktrees: int
    worktrees_bytes: int
    snapshots: int
    snapshots_bytes: int  # With the records by which turns and applies are undone.
    other_bytes: int  # Sessions, images and logs.
    is_complete: bool = True


class StoreHealth(Struct, frozen=True):
    """Lists what is damaged in the store, and says how to repair it or where it has been set aside."""

    path: str
    damaged: list[str]
    fix: str | None = None
    set_aside_in: str | None = None
    disk: DiskUse | None = None
