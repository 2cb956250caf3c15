"""A pane's side of a session: what it is doing, and the prompts that wait their turn."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from agentshell_core import planning
from agentshell_core.errors import AgentShellError
from agentshell_core.result import Enforcement
from agentshell_core.sessions.session import Session

Phase = Literal["idle", "preparing", "running", "checking"]
ENDINGS = {
    "succeeded": ("✓ done", "success"),
    "failed": ("✗ failed", "error"),
    "unparsed": ("✗ unparsed", "error"),
    "timed_out": ("✗ timed out", "error"),
    "cancelled": ("■ stopped", "warning"),
}


class Seat:
    def __init__(self, session: Session) -> None:
        session.interactive = True
        self.session = session
        self.queue: list[str] = []
        self.task: asyncio.Task[None] | None = None
        self.phase: Phase = "idle"
        self.since = 0.0
        self.targeted = True
        self.competes = True  # A reviewer does not, and keeps its read-only rules.
        self.alias: str | None = None  # Its name while the comparison is blind.
        self.fresh = not session.transcript.turns  # It has no place of work yet, and may get a worktree.
        self.retry: str | None = None  # A prompt that failed because the CLI had lost the session.
        self.on_output: Callable[[], None] = lambda: None
        self.weak_rules: list[Enforcement] = []
        self.rate_rules()

    @property
    def busy(self) -> bool:
        return self.task is not None

    @property
    def name(self) -> str:
        return self.alias or self.session.label

    @property
    def accent(self) -> str:
        """As a style. The demo's agents differ only by model."""
        agent = self.session.agent.name
        key = re.sub(r"[^\w:]", "", self.session.label) if agent == "demo" else agent
        return "primary" if self.alias else f"@{key}"

    @property
    def elapsed(self) -> float | None:
        results = self.session.transcript.results
        if self.phase in ("preparing", "running"):
            return time.monotonic() - self.since
        return results[-1].duration if results else None

    @property
    def state(self) -> tuple[str, str]:
        """Words with a symbol, and their style."""
        transcript = self.session.transcript
        if transcript.waiting and self.busy:
            return "? needs you", "warning bold"
        if self.phase != "idle":
            return f"● {self.phase}", "primary"
        return ENDINGS[transcript.results[-1].status] if transcript.results else ("○ ready", "muted")

    def rate_rules(self) -> None:
        request = self.session.request
        try:
            policy, _ = planning.with_repository(request.policy, self.session.record.home or request.cwd)
        except AgentShellError:  # The next turn is refused, with the cause.
            policy = request.policy
        rows = planning.enforcement(self.session.agent, replace(request, policy=policy))
        self.weak_rules = [row for row in rows if row.level != "enforced"]
