"""Rates how firmly Qwen Code holds the rules.

Its subagents, and the helpers that keep its memory, make some calls without asking. Under any rule they are off.
"""

from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength, rate_gated


def has_helpers(policy: Policy) -> bool:
    """Return whether Qwen keeps its subagents and its automatic memory under this policy."""
    return policy.access == "full" and not policy.limits


def can_take_deny(launched: Policy, rule: Rule) -> bool:
    """Return whether a running process can hold a new deny. It cannot while its helpers are on."""
    return not has_helpers(launched)


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    strength = rate_gated(policy, verb, rule)
    if rule is None and not has_helpers(policy):
        return strength._replace(
            reason=f"{strength.reason}; subagents and automatic memory cannot ask, so they are off"
        )
    return strength
