"""Builds Gemini CLI's command line and policy file for a request."""

import contextlib
import tomllib
from collections.abc import Mapping
from pathlib import Path

from ...model.json_values import Json, objs
from ...model.request import Request
from ..adapter import Launch, flags, folder_from, settings_file

# These are the highest priorities that a policy file may give.
_ASK_PRIORITY = 998
_DENY_PRIORITY = 999


def home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "GEMINI_CLI_HOME", "") / ".gemini"


def _users_denies(env: Mapping[str, str]) -> list[Json]:
    """Return the denies in the user's own policy files. Our policy outranks those, so it must repeat them."""
    denies = []
    for path in sorted(home(env).glob("policies/*.toml")):
        with contextlib.suppress(OSError, ValueError):  # Gemini cannot read it either, and says so.
            rules = objs(tomllib.loads(path.read_text("utf-8-sig")), "rule")
            denies += [rule for rule in rules if rule.get("decision") == "deny"]
    return denies


def _policy(request: Request) -> str:
    """Return a policy file that makes Gemini ask about every call.

    By itself Gemini never asks about reading, nor about what its settings allow.
    """
    import tomli_w  # Runs of other agents load this adapter too, and the import would add to their start.

    denies = _users_denies(request.env)
    if request.policy.toolless:
        denies.append({"toolName": "*", "decision": "deny"})
    elif not request.policy.permits("web_search"):
        denies.append({"toolName": "google_web_search", "decision": "deny"})
    rules = [{"toolName": "*", "decision": "ask_user", "priority": _ASK_PRIORITY}]
    rules += [rule | {"priority": _DENY_PRIORITY} for rule in denies]
    return tomli_w.dumps({"rule": rules})


def launch(request: Request) -> Launch:
    text = _policy(request)
    files = {settings_file("gemini.toml", text): text}
    options = {
        "--acp": True,
        "--approval-mode": "default",
        "--admin-policy": tuple(files),
        "--model": request.model,
        "--include-directories": request.add_dirs,
        "--skip-trust": request.trust_workspace,
    }
    return Launch(flags(options), files=files)
