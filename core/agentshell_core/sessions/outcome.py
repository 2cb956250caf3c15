"""Putting the verdict and a turn's figures into words and a result."""

import re

from ..agents.adapter import Agent
from ..agents.driver import Ending
from ..result import ToolSummary
from ..transcript import Transcript

_SIGNED_OUT = re.compile(
    r"not (logged|signed) in|/login|unauthori[sz]ed|\b401\b|(invalid|no|missing) (x-)?api.key|not authenticated"
    r"|authentication (required|failed|info)|authentication_error",
    re.IGNORECASE,
)
_NAMES_NO_MODEL = {"default", "auto", "best", "opusplan"}


def says_signed_out(reason: str) -> bool:
    return bool(_SIGNED_OUT.search(reason))


def explain(agent: Agent, ending: Ending) -> str | None:
    """The CLI's own reason, with the next step where we know one."""
    reason = ending.reason
    if ending.session_lost:
        return f"{agent.name} no longer has this session ({reason}). --from-transcript continues it from our copy."
    if reason and ending.status == "failed" and agent.adapter.sign_in and says_signed_out(reason):
        return f"{reason.rstrip('.')}. Sign in with: {agent.adapter.sign_in}"
    if reason and "Workspace Trust Required" in reason:
        return f"{reason}\nIf you trust this folder, give --trust-workspace."
    return reason


def is_other_model(requested: str | None, observed: str | None) -> bool:
    """An alias, a provider prefix or a date does not make another model: `opus` is `claude-opus-5-20260101`."""
    if not requested or not observed or requested.lower() in _NAMES_NO_MODEL:
        return False

    def words(model: str) -> list[str]:
        name = re.sub(r"\[.*|-\d{4}-?\d\d-?\d\d$|-latest$", "", model.lower().rpartition("/")[2])
        return re.findall(r"[a-z]+|\d+", name.removeprefix("claude"))

    asked, seen = words(requested), words(observed)
    is_alias = not any(word.isdigit() for word in asked)
    return not (set(asked) <= set(seen) if is_alias else asked == seen)


def version_note(agent: Agent, found: str | None) -> str | None:
    tested = agent.adapter.tested_version
    return (
        f"This is {agent.name} {found}. The rules were tested on {tested}."
        if tested and found not in (None, tested)
        else None
    )


def tool_summaries(transcript: Transcript) -> list[ToolSummary]:
    return [
        ToolSummary(call.kind, call.title, "failed" if call.status == "running" else call.status, call.rule)
        for call in transcript.tools()
    ]
