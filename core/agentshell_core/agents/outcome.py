"""Interprets how a turn has ended: it recognises common failures, and words them with a next step."""

import re

from ..model.events import RateLimit
from ..model.naming import option
from ..model.patterns import lazy_pattern
from ..model.result import ToolSummary
from ..model.transcript import Transcript
from .adapter import Agent
from .turn import Ending

_SIGNED_OUT = lazy_pattern(
    r"not (logged|signed) in|/login|unauthori[sz]ed|\b401\b|(invalid|no|missing) (x-)?api.key|not authenticated"
    r"|authentication (required|failed|info)|authentication_error|failed to authenticate|bad credentials"
    r"|(sign|log) in again|re-?authenticate|(token|login|credentials?) (has |have |is |was )?(been )?(expired|revoked)"
    r"|(oauth|token) refresh failed|api.key (is missing|is invalid|not valid|expired)|please (sign|log) in"
    r"|no models available for this account",
    re.IGNORECASE,
)
_RATE_LIMITED = lazy_pattern(
    r"rate.?limit|usage.?limit|(hit|reached) your .{0,30}limit|limit reached|too many requests|\b429\b"
    r"|quota.{0,20}(exceeded|exhausted)|(exceeded|exhausted|no).{0,30}quota|resource.exhausted",
    re.IGNORECASE,
)


def says_rate_limited(reason: str) -> bool:
    """Return whether an error says that the account has reached a limit."""
    return bool(_RATE_LIMITED.search(reason[:2000]))


def reset_of(limits: list[RateLimit]) -> float | None:
    """Return the time by which every limit that is used up will have reset, if it is known."""
    used_up = [limit for limit in limits if (limit.used_percent or 0) >= 100]
    return max((limit.resets_at for limit in used_up if limit.resets_at), default=None)


def says_signed_out(reason: str) -> bool:
    """Return whether an error says that the CLI has no valid credentials."""
    return bool(_SIGNED_OUT.search(reason))


def explain(agent: Agent, ending: Ending, *, has_a_copy: bool = True) -> str | None:
    """Return the CLI's own reason for an ending, with the next step where we know one.

    `has_a_copy` says whether agentshell has its own transcript of the session.
    """
    reason = ending.reason
    if ending.cannot_reopen and not has_a_copy:
        return reason
    if ending.cannot_reopen:
        return f"{reason} {option('from_transcript')} continues it from our copy."
    if ending.session_lost and not has_a_copy:
        lost = f"{agent.name} no longer has this session, or never had it ({reason})."
        return f"{lost} agentshell does not know it either. See: agentshell sessions list --all"
    if ending.session_lost:
        lost = f"{agent.name} no longer has this session ({reason})."
        return f"{lost} {option('from_transcript')} continues it from our copy."
    if reason and ending.status == "failed" and agent.adapter.sign_in and says_signed_out(reason):
        return f"{reason.rstrip('.')}. Sign in with: {agent.adapter.sign_in}"
    if reason and agent.adapter.untrusted_marker and agent.adapter.untrusted_marker in reason:
        return f"{reason}\nIf you trust this folder, give {option('trust_workspace')}."
    return reason


def tool_summaries(transcript: Transcript) -> list[ToolSummary]:
    """Summarise the tool calls of a turn that has ended. A call that never finished counts as failed."""
    summaries = []
    for call in transcript.tools():
        status = "failed" if call.status == "running" else call.status
        summaries.append(ToolSummary(call.kind, call.title, status, call.rule))
    return summaries
