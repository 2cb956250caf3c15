"""Rates how firmly Gemini CLI holds the rules."""

from collections.abc import Mapping
from pathlib import Path

from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength, rate_gated

_SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")


def loophole(request: Request, env: Mapping[str, str]) -> str | None:
    """Return a note if the machine has system policies, beside which Gemini ignores our policy file."""
    for folder in _SYSTEM_POLICIES:
        if any(Path(folder).glob("*.toml")):
            return f"beside the policies in {folder} Gemini ignores ours, and reads without asking"
    return None


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    strength = rate_gated(policy, verb, rule)
    if rule is None:
        return strength._replace(reason=f"{strength.reason}; over ACP Gemini starts no subagent")
    return strength
