"""Builds Cursor's command line for a request, and rates how firmly Cursor holds the rules."""

from ...model.errors import UsageError
from ...model.naming import option
from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength
from ..adapter import Launch, flags

_MODES = {"answer": "ask", "inspect": "plan"}


def launch(request: Request) -> Launch:
    model = request.model
    access = request.policy.access
    if request.effort:
        if model in (None, "auto"):
            raise UsageError(f"Cursor sets effort on a named model: give {option('model')} too.")
        model = f"{model}[effort={request.effort}]"
    options = {
        "--print": True,
        "--output-format": "stream-json",
        "--workspace": request.cwd,
        "--add-dir": request.add_dirs,
        "--trust": request.trust_workspace,
        "--mode": _MODES.get(access),
        "--sandbox": None if access == "full" else "enabled",
        "--force": access == "full",
        "--model": model,
    }
    args = flags(options)
    if request.resume:
        args.append(f"--resume={request.resume}")
    return Launch(args)


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """Return how firmly Cursor holds to a rule, or to the access level if `rule` is None."""
    mode = _MODES.get(policy.access)
    if rule is None:
        if policy.access == "full":
            return Strength("partial", "unverified: --force runs every call that Cursor's own settings do not deny")
        if mode:
            return Strength("partial", f"unverified: relies on Cursor's {mode} mode, which can still read")
        if policy.access == "ask":
            return Strength("unenforced", "Cursor cannot ask: its own settings decide what runs")
        return Strength("partial", "unverified: Cursor cannot ask, so its sandbox and own settings decide")
    if verb == "deny" and rule.kind == "edit" and mode:
        return Strength("partial", f"unverified: relies on Cursor's {mode} mode")
    return Strength("unenforced", "Cursor has no per-run rules: they live in .cursor/cli.json")
