"""Builds Antigravity's command line for a request, and rates how firmly Antigravity holds the rules."""

from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength
from ..adapter import Launch, flags

_NO_DEADLINE = 7 * 86400  # Its own default is five minutes, and ending a run is our watchdog's job.


def launch(request: Request) -> Launch:
    access = request.policy.access
    timeout_seconds = request.timeout + 5 if request.timeout else _NO_DEADLINE
    options = {
        "--output-format": "stream-json",
        "--print-timeout": f"{round(timeout_seconds * 1000)}ms",
        "--mode": "accept-edits" if access in ("edit", "full") else "plan",
        "--sandbox": access != "full",
        "--conversation": request.resume,
        "--model": request.model,
        "--effort": request.effort,
        "--json-schema": request.schema,
        "--add-dir": request.add_dirs,
    }
    return Launch(flags(options))


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """Return how firmly Antigravity holds to a rule, or to the access level if `rule` is None."""
    is_in_plan_mode = policy.access not in ("edit", "full")
    if rule is None and policy.access == "ask":
        return Strength("partial", "unverified: Antigravity cannot ask, so it runs in plan mode, which is no sandbox")
    if is_in_plan_mode and (rule is None or (verb == "deny" and rule.kind == "edit")):
        return Strength("partial", "unverified: relies on Antigravity's plan mode, which is no sandbox")
    if rule is None:
        return Strength("partial", "unverified: edits are accepted, and its own settings decide about commands")
    return Strength("unenforced", "Antigravity has no per-run rules: they live in its own settings")
