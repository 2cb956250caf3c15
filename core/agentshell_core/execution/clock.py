"""This module measures an agent's own time in a turn, and tells when a timeout has passed."""

from typing import NamedTuple

from ..system import awake


class _Limit(NamedTuple):
    seconds_left: float
    reason: str  # What the user is told when no seconds are left.


class AgentClock:
    """This clock stands still while the agent waits for the user or for us, and while we are suspended.

    `timeout` limits the whole turn, and `idle_timeout` limits silence. Without an `idle_timeout`, `default_idle` limits
    silence, but only while no tool runs.
    """

    def __init__(
        self, timeout: float | None = None, idle_timeout: float | None = None, default_idle: float | None = None
    ) -> None:
        self._timeout = timeout
        self._idle_timeout = idle_timeout
        self._default_idle = default_idle
        self.a_tool_runs = False
        self._began_at = awake.now()  # Each pause moves this forward by its length.
        self._heard_at = self._began_at
        self._paused_at: float | None = None

    @property
    def elapsed(self) -> float:
        """Return the seconds since the turn began, without the pauses."""
        if self._paused_at is not None:
            return self._paused_at - self._began_at
        return awake.now() - self._began_at

    def heard(self) -> None:
        """Note that the agent has shown a sign of life."""
        self._heard_at = awake.now()

    def set_paused(self, paused: bool) -> bool:
        """Pause or resume the clock, and say whether that changed anything."""
        if paused and self._paused_at is None:
            self._paused_at = awake.now()
            return True
        if not paused and self._paused_at is not None:
            now = awake.now()
            self._began_at += now - self._paused_at
            self._heard_at = now
            self._paused_at = None
            return True
        return False

    def overdue(self) -> str | None:
        """Return the reason to stop the agent, if a limit has passed."""
        for limit in self._running_limits():
            if limit.seconds_left <= 0:
                return limit.reason
        return None

    def seconds_left(self) -> float | None:
        """Return the seconds until the nearest limit, or None if no limit is running."""
        return min((limit.seconds_left for limit in self._running_limits()), default=None)

    def _running_limits(self) -> list[_Limit]:
        if self._paused_at is not None:
            return []
        limits = []
        if self._timeout:
            limits.append(_Limit(self._timeout - self.elapsed, f"Timed out after {self._timeout:g} s."))
        silence = awake.now() - self._heard_at
        if self._idle_timeout:
            reason = f"The agent was silent for {self._idle_timeout:g} s."
            limits.append(_Limit(self._idle_timeout - silence, reason))
        elif self._default_idle and not self.a_tool_runs:
            reason = f"The agent was silent for {self._default_idle:g} s."
            reason += " The limit is limits.idle_seconds in the config."
            limits.append(_Limit(self._default_idle - silence, reason))
        return limits
