"""How a request becomes Gemini CLI's command line."""

import contextlib
import tomllib
from collections.abc import Mapping
from pathlib import Path

from ...model.json_values import Json, objs
from ...model.request import Request
from ..adapter import Launch, flags, folder_from, settings_file

_ASK, _DENY = 998, 999  # The highest priorities that a policy file may give.


def home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "GEMINI_CLI_HOME", "") / ".gemini"


def _own_denies(env: Mapping[str, str]) -> list[Json]:
    """Our policy outranks the user's own, so it must repeat their denies."""
    denies = []
    for path in sorted(home(env).glob("policies/*.toml")):
        with contextlib.suppress(OSError, ValueError):  # Gemini cannot read it either, and says so.
            rules = objs(tomllib.loads(path.read_text("utf-8-sig")), "rule")
            denies += [rule for rule in rules if rule.get("decision") == "deny"]
    return denies


def _policy(request: Request) -> str:
    """By itself Gemini never asks about reading, nor about what its settings allow."""
    import tomli_w

    policy, denies = request.policy, _own_denies(request.env)
    if policy.toolless:
        denies.append({"toolName": "*", "decision": "deny"})
    elif not policy.permits("web_search"):
        denies.append({"toolName": "google_web_search", "decision": "deny"})
    ask = {"toolName": "*", "decision": "ask_user", "priority": _ASK}
    return tomli_w.dumps({"rule": [ask, *(rule | {"priority": _DENY} for rule in denies)]})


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
