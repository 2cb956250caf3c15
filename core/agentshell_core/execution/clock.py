"""An agent's own time in a turn. It stands still while the agent waits for the user or for us."""

import time


class AgentClock:
    def __init__(
        self, timeout: float | None = None, idle_timeout: float | None = None, default_idle: float | None = None
    ) -> None:
        """Without an `idle_timeout`, `default_idle` limits silence, but only while no tool runs."""
        self._timeout, self._idle_timeout, self._default_idle = timeout, idle_timeout, default_idle
        self.a_tool_runs = False
        self._began = self._heard = time.monotonic()
        self._paused_at: float | None = None

    @property
    def elapsed(self) -> float:
        return (self._paused_at or time.monotonic()) - self._began

    def heard(self) -> None:
        self._heard = time.monotonic()

    def set_paused(self, paused: bool) -> bool:
        """Whether that changed anything."""
        now = time.monotonic()
        if paused and self._paused_at is None:
            self._paused_at = now
            return True
        if not paused and self._paused_at is not None:
            self._began += now - self._paused_at
            self._heard, self._paused_at = now, None
            return True
        return False

    def _limits(self) -> dict[str, float]:
        """The seconds that each limit has left, by the reason that it would give."""
        left = {}
        if self._timeout and self._paused_at is None:
            left[f"Timed out after {self._timeout:g} s."] = self._timeout - self.elapsed
        silence = time.monotonic() - self._heard
        if self._idle_timeout and self._paused_at is None:
            left[f"The agent was silent for {self._idle_timeout:g} s."] = self._idle_timeout - silence
        elif self._default_idle and self._paused_at is None and not self.a_tool_runs:
            reason = (
                f"The agent was silent for {self._default_idle:g} s. The limit is limits.idle_seconds in the config."
            )
            left[reason] = self._default_idle - silence
        return left

    def overdue(self) -> str | None:
        return next((reason for reason, seconds in self._limits().items() if seconds <= 0), None)

    def seconds_left(self) -> float | None:
        return min(self._limits().values(), default=None)
