"""Checking request options, and laying them over a request."""

import os

from msgspec.structs import replace

from ..model.caller import StrPath, absolute
from ..model.errors import UsageError
from ..model.options import Options
from ..model.request import Request
from ..model.rules import Policy, Rule, parse_access, parse_rules
from .mistakes import require_sound
from .saved import named_policy


def directory(path: StrPath) -> str:
    """Return a folder's absolute path, or raise `UsageError` if there is no such folder."""
    resolved = absolute(path)
    if not os.path.exists(resolved):
        raise UsageError(f"The folder {resolved} does not exist.")
    if not os.path.isdir(resolved):
        raise UsageError(f"{resolved} is not a folder.")
    return resolved


def policy_with(base: Policy, options: Options, *, adding: bool = False) -> Policy:
    """Return the policy that the options ask for, starting from the one that they name or else from `base`.

    Rules add to a named policy's. Otherwise, unless `adding`, each list that is given replaces the base's.
    """
    policy = base
    if options.policy:
        policy = named_policy(options.policy)
    keeps_rules = adding or bool(options.policy)

    def rules(verb: str, earlier: tuple[Rule, ...], texts: tuple[str, ...] | None) -> tuple[Rule, ...]:
        if texts is None:
            return earlier
        given = parse_rules(texts)
        for rule in given:
            require_sound(verb, rule)
        if keeps_rules:
            return tuple(dict.fromkeys(earlier + given))
        return given

    sandbox = options.sandbox
    if sandbox is None:
        sandbox = policy.sandbox or base.sandbox_choice
    access = policy.access
    if options.access is not None:
        access = parse_access(options.access)
    return replace(
        policy.with_sandbox(sandbox),
        access=access,
        allow=rules("allow", policy.allow, options.allow),
        ask=rules("ask", policy.ask, options.ask),
        deny=rules("deny", policy.deny, options.deny),
        exceptions=rules("except", policy.exceptions, options.exceptions),
    )


def request_with(base: Request, options: Options) -> Request:
    """Return a request with the options laid over it. Their paths are read on this machine."""
    trace = absolute(options.trace) if options.trace else None
    located = replace(options, add_dirs=tuple(map(directory, options.add_dirs)), trace=trace)
    return replace(located.laid_over(base), policy=policy_with(base.policy, options))
