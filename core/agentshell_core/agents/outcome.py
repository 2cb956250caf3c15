"""Putting the verdict and a turn's figures into words and a result."""

import re

from ..model.events import RateLimit
from ..model.naming import option
from ..model.result import ToolSummary
from ..model.transcript import Transcript
from .adapter import Agent
from .turn import Ending

_SIGNED_OUT = re.compile(
    r"not (logged|signed) in|/login|unauthori[sz]ed|\b401\b|(invalid|no|missing) (x-)?api.key|not authenticated"
    r"|authentication (required|failed|info)|authentication_error|failed to authenticate|bad credentials"
    r"|(sign|log) in again|re-?authenticate|(token|login|credentials?) (has |have |is |was )?(been )?(expired|revoked)"
    r"|(oauth|token) refresh failed|api.key (is missing|not valid|expired)",
    re.IGNORECASE,
)
_RATE_LIMITED = re.compile(
    r"rate.?limit|usage.?limit|(hit|reached) your .{0,30}limit|limit reached|too many requests|\b429\b"
    r"|quota.{0,20}(exceeded|exhausted)|(exceeded|exhausted|no).{0,30}quota|resource.exhausted",
    re.IGNORECASE,
)


def says_rate_limited(reason: str) -> bool:
    return bool(_RATE_LIMITED.search(reason[:2000]))


def reset_of(limits: list[RateLimit]) -> float | None:
    """When the last of those that are used up resets."""
    return max((each.resets_at for each in limits if each.resets_at and (each.used_percent or 0) >= 100), default=None)


def says_signed_out(reason: str) -> bool:
    return bool(_SIGNED_OUT.search(reason))


def explain(agent: Agent, ending: Ending, *, has_a_copy: bool = True) -> str | None:
    """The CLI's own reason, with the next step where we know one."""
    reason = ending.reason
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
    return [
        ToolSummary(call.kind, call.title, "failed" if call.status == "running" else call.status, call.rule)
        for call in transcript.tools()
    ]
