"""Says in plain sentences what a policy lets agents do. The rules screen and `agentshell policy` share these."""

from typing import Literal

from .rules import KINDS, Policy, Rule
from .text import plural

Outcome = Literal["runs", "asks", "refused"]

_WEB_KINDS = ("web_search", "web_fetch")
_ACTS = {
    "bash": "run commands",
    "web": "use the web",
    "web_search": "search the web",
    "web_fetch": "fetch pages",
    "mcp": "use MCP tools",
}
_NOUNS = {
    "read": "reading",
    "edit": "edits",
    "bash": "commands",
    "web": "the web",
    "web_search": "web searches",
    "web_fetch": "web pages",
    "mcp": "MCP tools",
}


def listed(words: list[str], last_joint: str = "and") -> str:
    """Join words as in `a, b and c`."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last_joint} {words[-1]}"


def usual_outcome(policy: Policy, kind: str) -> Outcome:
    """Say what happens to a call of this kind, inside the project, that no pattern names."""
    every_call = Rule(kind)
    is_denied = every_call in policy.deny or (
        every_call in policy.default.deny and every_call not in policy.default.exceptions
    )
    if every_call in policy.required or (is_denied and every_call not in policy.exceptions):
        return "refused"
    level_allows = (kind == "read" and policy.access != "answer") or (kind == "edit" and policy.access == "edit")
    if level_allows or is_allowed_everywhere(policy, kind):
        return "asks" if every_call in policy.ask_rules else "runs"
    return "asks" if policy.asks else "refused"


def is_allowed_everywhere(policy: Policy, kind: str) -> bool:
    return policy.access == "full" or Rule(kind) in policy.allow


def what_agents_may_do(policy: Policy, subject: str = "Agents", *, runs_check: bool = False) -> str:
    """Say what runs unasked, what asks and what is refused. `policy` must include the standing rules."""
    kinds_by_outcome: dict[Outcome, list[str]] = {"runs": [], "asks": [], "refused": []}
    has_one_web = len({usual_outcome(policy, kind) for kind in _WEB_KINDS}) == 1
    for kind in ("read", "edit", *(kind for kind in KINDS if kind not in ("read", "edit"))):
        kinds = kinds_by_outcome[usual_outcome(policy, kind)]
        name = "web" if has_one_web and kind in _WEB_KINDS else kind
        if name not in kinds:
            kinds.append(name)

    acts = _acts_on_files(policy, kinds_by_outcome["runs"])
    acts += [_ACTS[kind] for kind in kinds_by_outcome["runs"] if kind in _ACTS]
    if runs_check and "bash" not in kinds_by_outcome["runs"]:
        acts.append("run the check")
    sentences = [f"{subject} may {_with_commas(acts) or 'use no tool'} without asking."]
    if kinds_by_outcome["asks"]:
        sentences.append(f"You are asked about {_nouns(kinds_by_outcome['asks'])}.")
    elif not acts:
        sentences = [f"{subject} may use no tool."]
    if kinds_by_outcome["refused"] and (acts or kinds_by_outcome["asks"]):
        sentences.append(f"Refused: {_nouns(kinds_by_outcome['refused'])}.")

    special_cases = sum(1 for _, rule in policy.lines() if rule.pattern)
    if special_cases == 1:
        sentences.append("1 rule below makes an exception.")
    elif special_cases:
        sentences.append(f"{plural(special_cases, 'rule')} below make exceptions.")
    return " ".join(sentences)


def _acts_on_files(policy: Policy, unasked_kinds: list[str]) -> list[str]:
    """Return such phrases as `read and edit this project`."""
    kinds_by_place: dict[str, list[str]] = {}
    for kind in ("read", "edit"):
        if kind in unasked_kinds:
            place = "any file" if is_allowed_everywhere(policy, kind) else "this project"
            kinds_by_place.setdefault(place, []).append(kind)
    return [f"{listed(kinds)} {place}" for place, kinds in kinds_by_place.items()]


def _with_commas(acts: list[str]) -> str:
    """Join phrases, the first of which may have an `and` of its own."""
    if len(acts) > 1 and " and " in acts[0]:
        return f"{', '.join(acts[:-1])}, and {acts[-1]}"
    return listed(acts)


def _nouns(kinds: list[str]) -> str:
    return listed([_NOUNS[kind] for kind in kinds])
