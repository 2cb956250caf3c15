"""What would happen to a command, a path or a URL on an agent, without running anything."""

import re
import shutil
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from ..model import caller
from ..model.calls import Call
from ..model.commands.rules import Prediction
from ..model.request import Request
from ..model.rules import KINDS, Rule
from ..policy.judge import PolicyJudge
from .adapter import Agent

_OUTCOMES: dict[str, Literal["runs", "asks", "refused"]] = {"allow": "runs", "ask": "asks", "deny": "refused"}


def calls_in(text: str) -> list[Call]:
    """`KIND:TEXT` says what it is. Otherwise a path is tried both ways, and anything else is a command."""
    head, _, subject = (part.strip() for part in text.partition(":"))
    if head.lower() == "tool" and subject:
        return [Call("other", subject)]
    for kind in KINDS:
        if re.sub("[-_]", "", head.lower()) == kind.replace("_", "") and subject:
            return [Call(kind, paths=(subject,)) if kind in ("read", "edit") else Call(kind, target=subject)]
    if re.fullmatch(r"https?://\S+", text):
        return [Call("web_fetch", target=text)]
    if (
        re.fullmatch(r"[^\s;|&$<>]+", text)
        and re.search("[./]", text)
        and not shutil.which(text, path=caller.search_path(caller.variables()))
    ):
        return [Call("read", paths=(text,)), Call("edit", paths=(text,))]
    return [Call("bash", target=text)]


def predict(
    agent: Agent, request: Request, call: Call, protected: Iterable[str] = (), grants: Iterable[Rule] = ()
) -> Prediction:
    adapter = agent.adapter
    if adapter.prompt_via != "protocol":
        return Prediction(agent.name, call.kind, "unknown", f"{agent.name} never shows us a call before it runs")
    decision = PolicyJudge(request.policy, request.cwd, request.add_dirs, protected, grants)(call)
    usual = Prediction(agent.name, call.kind, _OUTCOMES[decision.verdict], f"by {decision.rule}")
    if adapter.tested_version is None and decision.verdict != "allow":
        return replace(usual, why=f"{usual.why}, but only if {agent.name} asks first", certain=False)
    return adapter.predict(request.policy, call, usual) if adapter.predict else usual
