"""How a session's state is shown, the same in every place."""

from typing import NamedTuple

from agentshell_core.model.checks import Verdict
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.figures import day_and_time
from agentshell_core.model.health import Health, HealthState
from agentshell_core.model.record import RecordStatus
from agentshell_core.model.views import SessionView

from .rows import Span


class Status(NamedTuple):
    """A status is the symbol, words and style that show one state of a session."""

    symbol: str
    words: str
    style: str

    @property
    def span(self) -> Span:
        return f"{self.symbol} {self.words}", self.style


NEEDS_USER = Status("?", "needs you", "warning bold")
READY = Status("○", "ready", "muted")
STATUSES: dict[RecordStatus, Status] = {
    "succeeded": Status("✓", "done", "success"),
    "failed": Status("✗", "failed", "error"),
    "unparsed": Status("✗", "unparsed", "error"),
    "timed_out": Status("✗", "timed out", "error"),
    "cancelled": Status("■", "stopped", "muted"),
    "running": Status("●", "running", "primary"),
    "interrupted": Status("■", "interrupted", "warning"),
    "damaged": Status("✗", "damaged", "error"),
}

# These show in place of `ready`, in the pane of an agent that was found unable to work.
PROBLEMS: dict[HealthState, Status] = {
    "missing": Status("✗", "not installed", "error"),
    "unusable": Status("✗", "does not start", "error"),
    "signed_out": Status("!", "signed out", "warning"),
}

CHECKS: dict[Verdict, Span] = {
    "passed": ("✓ passed", "success"),
    "failed": ("✗ failed", "error"),
    "unverifiable": ("? unverifiable", "warning"),
    "unchecked": ("○ unchecked", "muted"),
}


def verdict_of(candidate: Candidate, session: SessionView | None) -> Span:
    """Say the main thing of a candidate: that it is at work, that its turn went wrong, or what its check said."""
    if session and session.is_busy:
        return status_of(session).span
    if candidate.result.status != "succeeded" or candidate.check is None:
        return STATUSES[candidate.result.status].span
    if candidate.check.passed and not candidate.good:
        return "! passed with weakened tests", "warning"
    return CHECKS[candidate.check.verdict]


def needs_user(session: SessionView) -> bool:
    return session.is_busy and bool(session.transcript.waiting)


def status_of(session: SessionView) -> Status:
    """Return what the session is doing, or else how its last turn ended."""
    if needs_user(session):
        return NEEDS_USER
    if session.is_busy:
        if session.state.phase == "waiting":
            return Status("●", "queued", "primary")
        return Status("●", session.state.phase, "primary")
    if session.record.status == "interrupted":
        return STATUSES["interrupted"]
    results = session.transcript.results
    if not results:
        return READY
    last = results[-1]
    if not last.is_rate_limited:
        return STATUSES[last.status]
    if last.limit_resets_at:
        return Status("✗", f"rate-limited until {day_and_time(last.limit_resets_at)}", "error")
    return Status("✗", "rate-limited", "error")


def status_after_check(candidate: Candidate) -> Status:
    """Return the status of a turn that has succeeded. It is done only if the check holds nothing against its work."""
    check = candidate.check
    if check is None:
        return STATUSES["succeeded"]
    if check.pending:
        return Status("○", "unchecked", "muted")
    if check.passed is None:
        return Status("?", "no verdict", "warning")
    if not check.passed:
        return Status("✗", "check failed", "error")
    if not candidate.merits.is_sound:
        return Status("!", "tests weakened", "warning")
    return STATUSES["succeeded"]


def sign_in_status(health: Health | None, *, is_being_probed: bool) -> Status:
    """Return whether an agent is signed in, as far as that is known."""
    if health and health.state in PROBLEMS:
        return PROBLEMS[health.state]
    if health and health.state == "failing":
        return Status("✗", "failing", "error")
    if health and health.signed_in:
        return Status("✓", "signed in", "success")
    if is_being_probed:
        return Status("●", "checking", "muted")
    return Status("○", "sign-in not known", "muted")
