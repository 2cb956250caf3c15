"""Builds Gemini CLI's command line and policy file for a request."""

import contextlib
import tomllib
from collections.abc import Mapping
from pathlib import Path

from ...model.json_values import Json, dig, obj, objs, strings
from ...model.request import Request
from ..adapter import Launch, flags, folder_from, settings_file
from ..trust.declarations import parse_json, variable_names
from ..trust.finding import dotenv_files, read_file, settings_in_reach

# These are the highest priorities that a policy file may give.
_ASK_PRIORITY = 998
_DENY_PRIORITY = 999
# Gemini takes these from the `.env` of an untrusted folder too, unless they are set. They could name another's account.
_ACCOUNT_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")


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


def _repositorys_denies(cwd: str) -> list[Json]:
    """Return the tools that a repository excludes, in settings that Gemini will not load, as rules of a policy."""
    denies = []
    for settings in settings_in_reach(cwd, ".gemini/settings.json"):
        for entry in strings(obj(settings, "tools"), "exclude"):
            tool, _, command = entry.removesuffix(")").partition("(")
            deny = {"toolName": tool, "decision": "deny"}
            if command:
                deny |= {"toolName": "run_shell_command", "commandPrefix": command}
            denies.append(deny)
    return denies


def _policy(request: Request) -> str:
    """Return a policy file that makes Gemini ask about every call.

    By itself Gemini never asks about reading, nor about what its settings allow.
    """
    import tomli_w  # Runs of other agents load this adapter too, and the import would add to their start.

    denies = _users_denies(request.env)
    if request.trust.withholds_settings:
        denies += _repositorys_denies(request.cwd)
    if request.policy.toolless:
        denies.append({"toolName": "*", "decision": "deny"})
    elif not request.policy.permits("web_search"):
        denies.append({"toolName": "google_web_search", "decision": "deny"})
    rules = [
        # Gemini runs what it takes for a safe command, such as `cat .env`, unasked, unless the rule has a pattern.
        {"toolName": "run_shell_command", "argsPattern": "command", "decision": "ask_user", "priority": _ASK_PRIORITY},
        {"toolName": "*", "decision": "ask_user", "priority": _ASK_PRIORITY - 1},
    ]
    rules += [rule | {"priority": _DENY_PRIORITY} for rule in denies]
    return tomli_w.dumps({"rule": rules})


def distrusts_by_itself(request: Request) -> bool:
    """Say whether Gemini's own settings leave the folder untrusted, as they do until the user has answered there."""
    if request.env.get("GEMINI_CLI_TRUST_WORKSPACE") in ("true", "false"):
        return request.env["GEMINI_CLI_TRUST_WORKSPACE"] == "false"
    settings = parse_json(read_file(home(request.env) / "settings.json") or b"")
    if dig(settings, "security", "folderTrust", "enabled") is False:
        return False
    levels = parse_json(read_file(home(request.env) / "trustedFolders.json") or b"") or {}
    here = Path(request.cwd).resolve()
    # The longest path that covers the folder decides.
    for path in sorted(levels, key=len, reverse=True):
        covered = Path(path).parent if levels[path] == "TRUST_PARENT" else Path(path)
        if here.is_relative_to(covered.resolve()):
            return bool(levels[path] == "DO_NOT_TRUST")
    return True


def _trust_variables(request: Request) -> dict[str, str]:
    """Return the variables that tell Gemini whether to trust the folder. `--skip-trust` is read after its settings."""
    if request.trust_workspace:
        return {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    if not request.trust.withholds_settings:
        return {}
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "false"}
    for path in dotenv_files(request.cwd):
        for name in variable_names(read_file(path) or b""):
            if name in _ACCOUNT_VARIABLES:
                variables[name] = request.env.get(name, "")
    return variables


def launch(request: Request) -> Launch:
    """Return the launch for a request."""
    text = _policy(request)
    files = {settings_file("gemini.toml", text): text}
    options = {
        "--acp": True,
        "--approval-mode": "default",
        "--admin-policy": tuple(files),
        "--model": request.model,
        "--include-directories": request.add_dirs,
    }
    return Launch(flags(options), _trust_variables(request), files)
