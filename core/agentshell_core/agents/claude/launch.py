"""How a request becomes Claude Code's command line."""

import json
import os

from ...model.json_values import Json
from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.paths import PathDenies
from ..adapter import Launch, flags, settings_file
from .driver import TOOLS


def _own_read_rules(rule: Rule, denies: PathDenies) -> list[str]:
    """In Claude's lists `//x` is absolute."""
    own, found = f"{denies.checkouts[0]}/", []
    for path in (os.path.join(*target.parts) for target in denies.targets(rule)):
        if path.startswith("**"):
            found += [path, *(f"/{checkout}/{path}" for checkout in denies.checkouts[1:])]
        elif path.startswith(own):
            found += [f"/{checkout}/{path.removeprefix(own)}" for checkout in denies.checkouts]
        else:
            found.append(f"/{path}")
    return [f"Read({path})" for path in dict.fromkeys(found)]


def _settings(policy: Policy, cwd: str) -> Json | None:
    """For what is no tool call, and so never reaches our hook.

    That is a skill's inline commands, and the `@path` mentions in skills and instruction files.
    """
    if policy.access == "full" and not policy.denies:
        return None
    has_holes = any(rule.kind in ("read", "tool") for rule in policy.exceptions)  # Claude's lists have none.
    denies = policy.required if has_holes else policy.denies
    settings: Json = {"disableSkillShellExecution": True}
    if Rule("read") in denies:  # Its own deny of all reading would stop all writing too.
        return settings | {"claudeMdExcludes": ["**"], "permissions": {"deny": ["Skill"]}}
    unreadable = [each for rule in denies if rule.kind == "read" for each in _own_read_rules(rule, PathDenies(cwd))]
    return settings | ({"permissions": {"deny": unreadable}} if unreadable else {})


def launch(request: Request) -> Launch:
    policy = request.policy
    removed = [name for name, kind in TOOLS.items() if kind == "web_search" and not policy.permits(kind)]
    settings, files = _settings(policy, request.cwd), {}
    if settings:  # With many worktrees they would not fit in an argument.
        text = json.dumps(settings)
        files[settings_file("claude.json", text)] = text
    options = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--verbose": True,
        "--include-partial-messages": True,
        "--permission-prompt-tool": "stdio",
        "--permission-mode": "default",
        "--settings": tuple(files),
        "--model": request.model,
        "--effort": request.effort,
        "--resume": request.resume,
        "--fork-session": request.fork,
        "--resume-session-at": request.fork_at if request.fork else None,
        "--no-session-persistence": request.ephemeral,
        "--add-dir": request.add_dirs,
        "--json-schema": request.schema,
        "--max-budget-usd": request.budget,
        "--tools": "" if policy.toolless else None,
        "--disallowedTools": ",".join(removed) or None,
        "--strict-mcp-config": policy.toolless,
    }
    return Launch(["-p", *flags(options)], {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"}, files)
