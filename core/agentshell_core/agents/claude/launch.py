"""Builds Claude Code's command line and settings file for a request."""

import json
import os
import re
from pathlib import Path

from ...model import caller
from ...model.calls import Call
from ...model.json_values import Json, obj, strings
from ...model.request import Request
from ...model.rules import Rule
from ...policy.paths import PathDenies
from ...policy.secret_files import SECRET_FILE_GLOBS, start_of_file
from ...system.files import project_root
from ..adapter import Launch, flags, settings_file
from ..trust.finding import settings_in_reach
from .driver import TOOLS, mentioned_paths

_MAX_SKILL_BYTES = 1_000_000
_PATH_FROM_ROOT = re.compile(r"^(Read|Edit|Write)\(/(?!/)")


def _own_read_rules(rule: Rule, denies: PathDenies) -> list[str]:
    """Translate one of our read denies into Claude's `Read(…)` rules, for every checkout of the repository.

    In Claude's rules an absolute path starts with two slashes.
    """
    own_checkout = f"{denies.checkouts[0]}/"
    patterns = []
    for target in denies.targets(rule):
        path = os.path.join(*target.parts)
        if path.startswith("**"):
            patterns.append(path)
            patterns += [f"/{checkout}/{path}" for checkout in denies.checkouts[1:]]
        elif path.startswith(own_checkout):
            patterns += [f"/{checkout}/{path.removeprefix(own_checkout)}" for checkout in denies.checkouts]
        else:
            patterns.append(f"/{path}")
    return [f"Read({pattern})" for pattern in dict.fromkeys(patterns)]


def _guarded_files_in_skills(request: Request) -> list[str]:
    """List the files that the project's skills and commands mention, and that the agent may not read unasked.

    Claude attaches such a file with no tool call, and only a deny of its own stops that.
    """
    mentioned: set[str] = set()
    for folder in {request.cwd, project_root(request.cwd)}:
        for pattern in ("skills/*/SKILL.md", "commands/**/*.md"):
            for path in Path(folder, ".claude").glob(pattern):
                text = start_of_file(os.path.realpath(path), _MAX_SKILL_BYTES).decode(errors="replace")
                mentioned.update(mentioned_paths(text.replace("\0", "")))

    if not mentioned:
        return []
    from ...policy.judge import PolicyJudge  # Most projects mention no file, and start Claude sooner without it.

    judge = PolicyJudge(request.policy, request.cwd, request.add_dirs)
    guarded = []
    for name in sorted(mentioned):
        full_path = os.path.normpath(os.path.join(request.cwd, caller.expand_user(name)))
        if os.path.isfile(full_path) and judge(Call("read", paths=(full_path,))).verdict != "allow":
            guarded.append(full_path)
    return guarded


def _settings(request: Request) -> Json | None:
    """Return settings that restrict what Claude does without a tool call, and so without reaching our hook.

    That is a skill's inline commands, and the `@path` mentions in skills and instruction files.
    """
    policy = request.policy
    if policy.access == "full" and not policy.limits:
        return None
    settings: Json = {"disableSkillShellExecution": True}
    if policy.access != "full":
        settings["claudeMdExcludes"] = [f"**/{name}" for name in SECRET_FILE_GLOBS]

    # Claude's lists cannot hold exceptions. If our rules have some, it gets only the repository's denies.
    has_exceptions = any(rule.kind in ("read", "tool") for rule in policy.exceptions + policy.default.exceptions)
    denies = policy.required if has_exceptions else policy.denies

    if Rule("read") in denies:
        # Claude's own deny of all reading would stop all writing too.
        settings["claudeMdExcludes"] = ["**"]
        settings["permissions"] = {"deny": ["Skill"]}
        return settings

    unreadable = [f"Read(/{path})" for path in _guarded_files_in_skills(request)]
    for rule in denies:
        if rule.kind == "read":
            unreadable += _own_read_rules(rule, PathDenies(request.cwd))
    if unreadable:
        settings["permissions"] = {"deny": unreadable}
    return settings


def _with_repositorys_limits(settings: Json, cwd: str) -> Json:
    """Add the `deny` and `ask` lists of a repository whose settings Claude will not load."""
    permissions = dict(obj(settings, "permissions"))
    for name in (".claude/settings.json", ".claude/settings.local.json"):
        for document in settings_in_reach(cwd, name):
            for verb in ("deny", "ask"):
                for rule in strings(obj(document, "permissions"), verb):
                    # One slash means the project's root there, but would mean the folder of our own file here.
                    anchored = _PATH_FROM_ROOT.sub(lambda match: f"{match[1]}(/{project_root(cwd)}/", rule)
                    permissions[verb] = [*permissions.get(verb, []), anchored]
    if not permissions:
        return settings
    return settings | {"permissions": permissions}


def launch(request: Request) -> Launch:
    """Return the launch for a request."""
    policy = request.policy
    removed_tools = [name for name, kind in TOOLS.items() if kind == "web_search" and not policy.permits(kind)]
    files = {}
    settings = _settings(request) or {}
    if request.trust.withholds_settings:
        settings = _with_repositorys_limits(settings, request.cwd)
    if settings:
        # They go into a file, because with many worktrees they would not fit in an argument.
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
        "--setting-sources": "user" if request.trust.withholds_settings else None,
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
        "--disallowedTools": ",".join(removed_tools) or None,
        "--strict-mcp-config": policy.toolless,
    }
    return Launch(["-p", *flags(options)], {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"}, files)
