"""Predicts what would happen to a command, a path or a URL on an agent, without running anything."""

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
    """Return the calls that the user's text stands for.

    `KIND:TEXT` names the kind. Otherwise a URL is fetched, a path is both read and edited, and the rest is a command.
    """
    prefix, _, subject = text.partition(":")
    prefix = prefix.strip().lower()
    subject = subject.strip()
    if subject:
        if prefix == "tool":
            return [Call("other", subject)]
        for kind in KINDS:
            if re.sub("[-_]", "", prefix) != kind.replace("_", ""):
                continue
            if kind in ("read", "edit"):
                return [Call(kind, paths=(subject,))]
            return [Call(kind, target=subject)]

    if re.fullmatch(r"https?://\S+", text):
        return [Call("web_fetch", target=text)]
    if _looks_like_a_path(text):
        return [Call("read", paths=(text,)), Call("edit", paths=(text,))]
    return [Call("bash", target=text)]


def _looks_like_a_path(text: str) -> bool:
    """Return whether the text is one word with a dot or a slash, and names no program."""
    is_one_word = re.fullmatch(r"[^\s;|&$<>]+", text)
    if not is_one_word or not re.search("[./]", text):
        return False
    return not shutil.which(text, path=caller.search_path(caller.variables()))


def predict(
    agent: Agent, request: Request, call: Call, protected: Iterable[str] = (), grants: Iterable[Rule] = ()
) -> Prediction:
    """Return whether the call would run, ask or be refused on this agent, and why."""
    adapter = agent.adapter
    if adapter.prompt_via != "protocol":
        return Prediction(agent.name, call.kind, "unknown", f"{agent.name} never shows us a call before it runs")
    decision = PolicyJudge(request.policy, request.cwd, request.add_dirs, protected, grants)(call)
    usual = Prediction(agent.name, call.kind, _OUTCOMES[decision.verdict], f"by {decision.rule}")
    if adapter.tested_version is None and decision.verdict != "allow":
        return replace(usual, why=f"{usual.why}, but only if {agent.name} asks first", certain=False)
    if adapter.predict:
        return adapter.predict(request.policy, call, usual)
    return usual
