"""What each restriction is really worth, given how an agent lets us in."""

from collections.abc import Callable
from typing import NamedTuple

from ..model.result import Level
from ..model.rules import Policy, Rule


class Strength(NamedTuple):
    level: Level
    reason: str
    fix: str | None = None


Rate = Callable[[Policy, str, Rule | None], Strength]
"""Rates one restriction: (policy, "access", None), (policy, "allow", rule) or (policy, "deny", rule)."""

_THROUGH_BASH = {
    "edit": "bash can still write files",
    "read": "bash can still read files",
    "web_fetch": "bash can still reach the web",
    "web_search": "bash can still reach the web",
}


def rate_gated(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """For an agent that shows us every call, its subagents' too, before running it."""
    if rule is None:
        return Strength("enforced", "every tool call is checked before it runs")
    if verb == "allow":
        if policy.bans(rule.kind):
            return Strength("enforced", f"has no effect, because deny {rule.kind} beats it")
        return Strength("enforced", "matching calls run unasked")
    if rule.kind == "bash" and rule.pattern and policy.permits("bash"):
        return Strength("partial", "a guard rail: a script or another program can do the same", "bash")
    if rule.kind in _THROUGH_BASH and policy.grants("bash"):
        return Strength("partial", _THROUGH_BASH[rule.kind], "bash")
    reason = "matching calls are refused before they run"
    if holes := [str(hole) for hole in policy.exceptions if hole.kind == rule.kind and rule not in policy.required]:
        reason += f", except {', '.join(holes)}"
    if rule.kind in _THROUGH_BASH and policy.permits("bash"):
        reason += "; a command that you approve is not held to this"
    if rule.kind in _THROUGH_BASH and policy.grants("mcp"):
        reason += "; MCP tools are a kind of their own"
    return Strength("enforced", reason)


def rate_untested(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """For an ACP agent, which decides for itself when to ask us."""
    if rule is None and policy.access == "full":
        return Strength("enforced", "nothing is restricted")
    if verb == "allow":
        return Strength("partial", "answered when the agent asks, if it describes the call fully")
    return Strength("partial", "holds only when the agent asks first, which is untested")


def restrictions(policy: Policy) -> list[tuple[str, Rule | None]]:
    return [("access", None), *(("allow", r) for r in policy.allow), *(("deny", r) for r in policy.denies)]


def in_the_sandbox(policy: Policy, verb: str, rule: Rule | None) -> str | None:
    """Why a row holds for every program that the agent starts, if the sandbox makes it so."""
    if rule is None and policy.access != "full":
        where = "only in the workspace" if policy.permits("edit") else "nowhere in the project"
        return f"calls are checked, and whatever a command starts can write {where}; the network stays open"
    if verb != "deny" or rule is None:
        return None
    if rule.kind == "edit" and policy.bans("edit"):
        return "the workspace is read-only for every program"
    if rule.kind == "edit" or (rule.kind == "read" and rule.pattern):
        return f"no program can {rule.kind} the matching files that exist when a turn starts, through a symlink either"
    return None
