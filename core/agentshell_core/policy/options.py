"""Checking request options, and laying them over a request."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..model.caller import StrPath, absolute
from ..model.commands import PlainOptions
from ..model.errors import UsageError
from ..model.json_values import plain
from ..model.naming import option
from ..model.request import Request
from ..model.rules import Policy, parse_access, parse_rules
from ..model.text import well_formed
from ..system.files import read_text
from .mistakes import require_sound
from .saved import named_policy


def directory(path: StrPath) -> str:
    resolved = absolute(path)
    if not os.path.isdir(resolved):
        raise UsageError(
            f"{resolved} is not a directory."
            if os.path.exists(resolved)
            else f"The directory {resolved} does not exist."
        )
    return resolved


def read_schema(given: Mapping[str, Any] | StrPath) -> dict[str, Any]:
    try:
        schema = dict(given) if isinstance(given, Mapping) else json.loads(read_text(Path(absolute(given))))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{given} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise UsageError(f"{given} must hold a JSON Schema object.")
    return dict(plain(schema))


def policy_with(base: Policy, options: PlainOptions, *, adding: bool = False) -> Policy:
    """Rules add to a named policy's. Otherwise, unless `adding`, each list that is given replaces the base's."""
    name = options.get("policy")
    policy = named_policy(name) if name else base
    sandbox = options.get("sandbox")
    policy = replace(policy, sandbox=policy.sandbox or base.sandbox if sandbox is None else bool(sandbox))
    if (access := options.get("access")) is not None:
        policy = replace(policy, access=parse_access(access))
    for key, verb in {"allow": "allow", "deny": "deny", "exceptions": "except"}.items():
        if (texts := options.get(key)) is not None:
            kept, given = getattr(policy, key) if name or adding else (), parse_rules(texts)
            for rule in given:
                require_sound(verb, rule)
            policy = replace(policy, **{key: tuple(dict.fromkeys(kept + given))})
    return policy


def request_with(base: Request, options: PlainOptions) -> Request:
    given = {name: value for name, value in options.items() if value is not None}
    switches = {"best_effort", "fork", "ephemeral", "trust_workspace", "plan", "fail_on_refusal"}
    changes = {name: given[name] for name in given.keys() & switches}
    if "instructions" in given:
        changes["instructions"] = well_formed(given["instructions"]).strip() or None
    for name in ("budget", "timeout", "idle_timeout"):
        if name in given:
            if not (math.isfinite(given[name]) and given[name] > 0):
                raise UsageError(f"{option(name)} must be a number above 0.")
            changes[name] = given[name]
    if "model" in given:
        changes["model"] = given["model"].strip() or None
    if "effort" in given:
        changes["effort"] = given["effort"].strip().lower() or None
    if "add_dirs" in given:
        changes["add_dirs"] = tuple(map(directory, given["add_dirs"]))
    if "schema" in given:
        changes["schema"] = read_schema(given["schema"])
    if "trace" in given:
        changes["trace"] = absolute(given["trace"])
    return replace(base, **changes, policy=policy_with(base.policy, options), env=dict(given.get("env", {})))
