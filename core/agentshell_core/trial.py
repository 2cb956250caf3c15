"""What would happen to a command, a path or a URL on an agent, without running anything."""

import re
import shutil
from typing import NamedTuple

from .agents import codex_rules
from .agents.adapter import Agent
from .policy.calls import Call
from .policy.judge import PolicyJudge
from .policy.rules import KINDS
from .request import Request


class Outcome(NamedTuple):
    word: str
    why: str


def calls_in(text: str) -> list[Call]:
    """`KIND:TEXT` says what it is. Otherwise a path is tried both ways, and anything else is a command."""
    head, _, rest = (part.strip() for part in text.partition(":"))
    if head.lower() in KINDS and rest:
        kind = head.lower()
        return [Call(kind, paths=(rest,)) if kind in ("read", "edit") else Call(kind, target=rest)]
    if re.fullmatch(r"https?://\S+", text):
        return [Call("web_fetch", target=text)]
    if re.fullmatch(r"[^\s;|&$<>]+", text) and re.search("[./]", text) and not shutil.which(text):
        return [Call(kind, paths=(text,)) for kind in ("read", "edit")]
    return [Call("bash", target=text)]


def predict(agent: Agent, request: Request, call: Call) -> Outcome:
    policy, adapter = request.policy, agent.adapter
    decision = PolicyJudge(policy, request.cwd, request.add_dirs)(call)
    word = {"allow": "runs", "ask": "asks", "deny": "refused"}[decision.verdict]
    if adapter.prompt_via != "protocol":
        return Outcome("unknown", f"{agent.name} never shows us a call before it runs")
    if adapter.tested_version is None and word != "runs":
        return Outcome(f"{word}?", f"by {decision.rule}, but only if {agent.name} asks first")
    if adapter.protocol == "codex":
        if call.kind in ("bash", "read") and (policy.bans("bash") or policy.toolless):
            return Outcome("refused", "Codex's shell is removed, and it reads through its shell")
        if call.kind == "bash" and word == "refused" and codex_rules.sandbox_alone(policy):
            return Outcome("sandboxed", "Codex runs it read-only, with no network")
        if call.kind.startswith("web_") and not codex_rules.searches(policy):
            return Outcome("refused", "Codex's web tool is removed")
    return Outcome(word, f"by {decision.rule}")
