"""This module rates how far each restriction really holds, given how much an agent shows us of its calls."""

from collections.abc import Callable
from typing import NamedTuple

from ..model.result import EnforcementLevel
from ..model.rules import Policy, Rule


class Strength(NamedTuple):
    """How far one restriction holds, and why. `fix` is a further deny that would close the gap."""

    level: EnforcementLevel
    reason: str
    fix: str | None = None


Rate = Callable[[Policy, str, Rule | None], Strength]
"""This rates one restriction: (policy, "access", None), or (policy, VERB, rule) for "allow", "ask" and "deny"."""

_THROUGH_BASH = {
    "edit": "bash can still write files",
    "read": "bash can still read files",
    "web_fetch": "bash can still reach the web",
    "web_search": "bash can still reach the web",
}


def rate_gated(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """Rate a restriction for an agent that shows us every call, its subagents' too, before running it."""
    if rule is None:
        return Strength("enforced", "every tool call is checked before it runs")
    if verb == "allow":
        if policy.bans(rule.kind):
            return Strength("enforced", f"has no effect, because deny {rule.kind} beats it")
        return Strength("enforced", "matching calls run unasked")
    if rule.kind == "bash" and rule.pattern and policy.permits("bash"):
        return Strength("partial", "a script can still do the same", fix="bash")
    if rule.kind in _THROUGH_BASH and policy.grants("bash"):
        return Strength("partial", _THROUGH_BASH[rule.kind], fix="bash")

    if verb == "ask":
        return Strength("enforced", "matching calls ask first, and are refused if nobody is there to answer")
    reason = "matching calls are refused before they run"
    all_exceptions = dict.fromkeys(policy.exceptions + policy.default.exceptions)
    exceptions = [str(exception) for exception in all_exceptions if exception.kind == rule.kind]
    if exceptions and rule not in policy.required:
        reason += f", except {', '.join(exceptions)}"
    if rule.kind in _THROUGH_BASH and policy.permits("bash"):
        reason += "; a command that you approve is not held to this"
    if rule.kind in _THROUGH_BASH and policy.grants("mcp"):
        reason += "; MCP tools are a kind of their own"
    return Strength("enforced", reason)


def rate_untested(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """Rate a restriction for an ACP agent, which decides for itself when to ask us."""
    if rule is None and policy.access == "full":
        return Strength("enforced", "nothing is restricted")
    if verb == "allow":
        return Strength("partial", "answered when the agent asks, if it describes the call fully")
    return Strength("partial", "holds only when the agent asks first, which is untested")


def restrictions(policy: Policy) -> list[tuple[str, Rule | None]]:
    """List all that there is to rate: the access level, and then the allows, the asks and the denies."""
    found: list[tuple[str, Rule | None]] = [("access", None)]
    found += [("allow", rule) for rule in policy.allow]
    found += [("ask", rule) for rule in policy.ask_rules]
    found += [("deny", rule) for rule in policy.denies]
    return found


def in_the_sandbox(policy: Policy, verb: str, rule: Rule | None) -> str | None:
    """Say why the sandbox makes a restriction hold for every program that the agent starts. None if it does not."""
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
