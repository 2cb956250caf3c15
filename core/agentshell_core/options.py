"""The request options that commands and the library share, checked and laid over a request."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from msgspec.structs import replace

from .errors import UsageError
from .files import read_text
from .loose import plain
from .policy.rules import Policy, parse_access, parse_rules
from .policy.saved import named_policy
from .request import Request

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """An option that is None counts as not given."""

    model: str | None
    effort: str | None
    access: str | None
    allow: Iterable[str] | None
    deny: Iterable[str] | None
    exceptions: Iterable[str] | None
    policy: str | None
    best_effort: bool | None
    session_id: str | None
    resume: str | None
    fork: bool | None
    from_transcript: bool | None
    ephemeral: bool | None
    worktree: bool | None
    base: str | None
    add_dirs: Iterable[StrPath] | None
    schema: Mapping[str, Any] | StrPath | None
    budget: float | None
    timeout: float | None
    idle_timeout: float | None
    trust_workspace: bool | None
    trace: StrPath | None
    env: Mapping[str, str] | None


def directory(path: StrPath) -> str:
    resolved = os.path.abspath(os.path.expanduser(path))
    if not os.path.isdir(resolved):
        raise UsageError(
            f"{resolved} is not a directory."
            if os.path.exists(resolved)
            else f"The directory {resolved} does not exist."
        )
    return resolved


def _schema(given: Mapping[str, Any] | StrPath) -> dict[str, Any]:
    try:
        schema = dict(given) if isinstance(given, Mapping) else json.loads(read_text(Path(given)))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{given} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise UsageError(f"{given} must hold a JSON Schema object.")
    return dict(plain(schema))


def policy_with(base: Policy, options: Options, *, adding: bool = False) -> Policy:
    """Rules add to a named policy's. Otherwise, unless `adding`, each list that is given replaces the base's."""
    name = options.get("policy")
    policy = named_policy(name) if name else base
    if (access := options.get("access")) is not None:
        policy = replace(policy, access=parse_access(access))
    lists = {"allow": options.get("allow"), "deny": options.get("deny"), "exceptions": options.get("exceptions")}
    for key, texts in lists.items():
        if texts is not None:
            kept = getattr(policy, key) if name or adding else ()
            policy = replace(policy, **{key: tuple(dict.fromkeys(kept + parse_rules(texts)))})
    return policy


def request_with(base: Request, options: Options) -> Request:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unexpected := given.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unexpected options: {', '.join(sorted(unexpected))}")
    changes = {name: given[name] for name in given.keys() & {"best_effort", "fork", "ephemeral", "trust_workspace"}}
    for name in ("budget", "timeout", "idle_timeout"):
        if name in given:
            if not (math.isfinite(given[name]) and given[name] > 0):
                raise UsageError(f"--{name.replace('_', '-')} must be a number above 0.")
            changes[name] = given[name]
    if "model" in given:
        changes["model"] = given["model"].strip() or None
    if "effort" in given:
        changes["effort"] = given["effort"].strip().lower() or None
    if "add_dirs" in given:
        folders = [given["add_dirs"]] if isinstance(given["add_dirs"], str | os.PathLike) else given["add_dirs"]
        changes["add_dirs"] = tuple(map(directory, folders))
    if "schema" in given:
        changes["schema"] = _schema(given["schema"])
    if "trace" in given:
        changes["trace"] = os.path.abspath(os.path.expanduser(given["trace"]))
    return replace(base, **changes, policy=policy_with(base.policy, options), env=dict(given.get("env", {})))
