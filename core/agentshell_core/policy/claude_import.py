"""This module turns the permission lists of Claude Code's settings into a policy."""

import json
import re
from pathlib import Path

from ..model import caller
from ..model.errors import UsageError
from ..model.rules import Policy, Rule, mcp_pattern, parse_rule, path_from_claude
from ..system.files import project_root, read_text
from .mistakes import mistake_in

_KIND_OF_TOOL = {
    "Bash": "bash",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
    "Edit": "edit",
    "Write": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
    "Read": "read",
    "Grep": "read",
    "Glob": "read",
}
_ENTRY = re.compile(r"(?P<tool>[\w*-]+)(?:\((?P<pattern>.*)\))?", re.DOTALL)


def import_claude(cwd: str) -> tuple[Policy, list[str]]:
    """Return the user's Claude Code lists as a policy, and a line for each entry that could not be carried over.

    The project's shared settings come with the repository, so their allows are left out.
    """
    home = Path(caller.variables().get("CLAUDE_CONFIG_DIR") or caller.expand_user("~/.claude"))
    project = Path(project_root(cwd)) / ".claude"
    user_settings = home / "settings.json"
    shared_settings = project / "settings.json"
    local_settings = project / "settings.local.json"
    paths = [path for path in dict.fromkeys([user_settings, shared_settings, local_settings]) if path.exists()]
    if not paths:
        raise UsageError(f"Found no Claude Code settings in {home} or {project}.")

    rules: dict[str, list[Rule]] = {"allow": [], "ask": [], "deny": []}
    skipped = []
    for path in paths:
        is_from_repository = path == shared_settings and path != user_settings
        for verb, entry in _read_entries(path):
            if verb == "allow" and is_from_repository:
                skipped.append(f"allow {entry}: it comes from the repository, not from you")
                continue
            rule = _as_rule(entry)
            if rule is None:
                skipped.append(f"{verb} {entry}: agentshell has no such rule")
                continue
            mistake = mistake_in(verb, rule)
            if mistake and mistake.certain:
                skipped.append(mistake.message(verb, rule).rstrip("."))
            elif rule not in rules[verb]:
                rules[verb].append(rule)
    policy = Policy("ask", allow=tuple(rules["allow"]), ask=tuple(rules["ask"]), deny=tuple(rules["deny"]))
    return policy, skipped


def _read_entries(path: Path) -> list[tuple[str, str]]:
    """List the entries of a settings file, each after the name of its list."""
    entries = []
    try:
        permissions = json.loads(read_text(path)).get("permissions", {})
        for verb in ("allow", "deny", "ask"):
            entries += [(verb, str(entry)) for entry in permissions.get(verb, [])]
    except (json.JSONDecodeError, AttributeError, TypeError) as error:
        raise UsageError(f"{path} is not a Claude Code settings file: {error}.") from None
    return entries


def _as_rule(entry: str) -> Rule | None:
    """Translate an entry such as `Bash(git push:*)`. Return None if we have no such rule."""
    match = _ENTRY.fullmatch(entry.strip())
    if not match:
        return None
    tool = match["tool"]
    pattern = match["pattern"]
    if tool.startswith("mcp__"):
        return Rule("mcp", mcp_pattern(tool))

    kind = _KIND_OF_TOOL.get(tool)
    is_whole_tool = not pattern or pattern == "*"
    if is_whole_tool:
        return Rule(kind) if kind else Rule("tool", tool)
    if kind is None:
        return None

    if kind == "bash":
        pattern = re.sub(r":\*$", " *", pattern)
    elif kind == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    else:
        pattern = path_from_claude(pattern)
    try:
        return parse_rule(f"{kind}:{pattern}")
    except UsageError:
        return None
