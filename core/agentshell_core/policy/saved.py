"""Policies in files: the user's saved ones, a repository's denies, and Claude Code's lists."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ..model import caller
from ..model.errors import UsageError, unknown
from ..model.rules import PRESETS, Policy, Rule, Verb, mcp_pattern, parse_access, parse_rule, parse_rules
from ..system.files import config_path, project_root, read_text, read_toml, write_atomic
from .judge import REPOSITORY_FILE
from .mistakes import mistake_in
from .paths import PathDenies, is_floating
from .readings import readings

_LISTS = ("allow", "deny", "except")


def policies_path() -> Path:
    return config_path().with_name("policies.toml")


def _located(path: Path, needle: str, error: UsageError) -> UsageError:
    lines = [number for number, line in enumerate(read_text(path).split("\n"), 1) if needle in line]
    return UsageError(f"{path}{f', line {lines[0]}' if lines else ''}: {error}")


def _rule_list(path: Path, table: dict[str, Any], key: str) -> tuple[Rule, ...]:
    texts = table.get(key, [])
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise _located(path, key, UsageError(f'{key} must be a list of rules, such as ["bash:git push*"].'))
    for text in texts:
        try:
            parse_rule(text)
        except UsageError as error:
            raise _located(path, text, error) from None
    return parse_rules(texts)


def _policy(path: Path, name: str, table: object) -> Policy:
    if not isinstance(table, dict):
        raise _located(path, name, UsageError(f"{name} must be a table, such as [{name}]."))
    for key in table.keys() - {"access", "sandbox", *_LISTS}:
        raise _located(path, key, unknown("key", key, ("access", "sandbox", *_LISTS)))
    if not isinstance(sandbox := table.get("sandbox", False), bool):
        raise _located(path, "sandbox", UsageError("sandbox must be true or false."))
    try:
        access = parse_access(str(table.get("access", "ask")))
    except UsageError as error:
        raise _located(path, str(table["access"]), error) from None
    allow, deny, exceptions = (_rule_list(path, table, key) for key in _LISTS)
    return Policy(access, allow, deny, exceptions, sandbox=sandbox)


def saved_policies() -> dict[str, Policy]:
    path = policies_path()
    return {name: _policy(path, name, table) for name, table in read_toml(path).items()}


def named_policy(name: str) -> Policy:
    policies = {key.lower(): policy for key, policy in (PRESETS | saved_policies()).items()}
    if name.strip().lower() not in policies:
        raise unknown("policy", name, policies)
    return policies[name.strip().lower()]


def save_policy(name: str, policy: Policy) -> None:
    """Add or replace one policy. A file that does not parse raises, and stays as it is."""
    import tomli_w

    name = name.strip()
    if not name or not name.isprintable():
        raise UsageError("A policy needs a name.")
    kept = {key: each for key, each in saved_policies().items() if key.lower() != name.lower()}
    tables = {
        key: {"access": each.access}
        | ({"sandbox": True} if each.sandbox else {})
        | {
            title: list(map(str, rules))
            for title, rules in zip(_LISTS, (each.allow, each.deny, each.exceptions), strict=True)
        }
        for key, each in (kept | {name: policy}).items()
    }
    write_atomic(policies_path(), tomli_w.dumps(tables))


def remove_from_policy(name: str, verb: Verb, rule: Rule) -> bool:
    """Whether a saved policy of this name had the rule."""
    for key, policy in saved_policies().items():
        if key.lower() == name.strip().lower() and (verb, rule) in policy.lines():
            save_policy(key, policy.edited(verb, rule, remove=True))
            return True
    return False


def _seen_from(here: Path, folder: Path, rule: Rule) -> list[Rule]:
    """A rule written in `folder`, for an agent that works in `here`, at or below it."""
    if rule.kind not in ("read", "edit") or not rule.pattern or folder == here:
        return [rule]
    up, moved = os.path.relpath(folder, here), []
    for pattern in readings(rule):
        if is_floating(pattern):
            moved.append(pattern)
        elif pattern.startswith(("/", "~")):
            moved += [pattern, f"{up}{pattern}"] if pattern.startswith("/") else [pattern]
        else:
            moved.append(os.path.join(up, pattern))
    if is_floating(rule.pattern) and PathDenies(str(folder)).covers(rule, str(here)):
        moved.append("./**")
    return [Rule(rule.kind, pattern) for pattern in moved]


def repository_denies(cwd: str) -> tuple[tuple[Rule, ...], list[str]]:
    """The denies of every repository file from here up to the root, with paths as seen from here, and warnings."""
    here, root = Path(os.path.realpath(cwd)), project_root(cwd)
    rules, warnings = [], []
    for folder in (here, *(parent for parent in here.parents if parent.is_relative_to(root))):
        path = folder / REPOSITORY_FILE
        table = read_toml(path)
        for key in sorted(table.keys() - {"deny"}):
            if key.lower() in ("deny", "denies", "denied") or "deny" in str(table[key]).lower():
                raise _located(
                    path, key, UsageError(f'{key} is not read. Write denies at the top, as deny = ["bash"].')
                )
            warnings.append(f"Ignored {key!r} in {path}: a repository may only add denies.")
        for rule in _rule_list(path, table, "deny"):
            rules += _seen_from(here, folder, rule)
    return tuple(dict.fromkeys(rules)), warnings


_CLAUDE_KINDS = {"Bash": "bash", "WebFetch": "web_fetch", "WebSearch": "web_search"}
_CLAUDE_KINDS |= dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), "edit")
_CLAUDE_KINDS |= dict.fromkeys(("Read", "Grep", "Glob"), "read")


def _from_claude(entry: str) -> Rule | None:
    match = re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", entry.strip(), re.DOTALL)
    if not match:
        return None
    tool, pattern = match[1], match[2] if match[2] != "*" else None
    if tool.startswith("mcp__"):
        return Rule("mcp", mcp_pattern(tool))
    kind = _CLAUDE_KINDS.get(tool)
    if kind is None or not pattern:
        return None if pattern else Rule(kind) if kind else Rule("tool", tool)
    if kind == "bash":
        pattern = re.sub(r":\*$", " *", pattern)
    elif kind == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    elif pattern.startswith("/"):  # In Claude's lists `//x` is absolute and `/x` is in the project.
        pattern = pattern[1:] if pattern.startswith("//") else f".{pattern}"
    try:
        return parse_rule(f"{kind}:{pattern}")
    except UsageError:
        return None


def import_claude(cwd: str) -> tuple[Policy, list[str]]:
    """The user's Claude Code lists as a policy, and what could not be carried over.

    The project's shared settings come with the repository, so only their denies are taken.
    """
    home = Path(caller.variables().get("CLAUDE_CONFIG_DIR") or caller.expand_user("~/.claude"))
    project = Path(project_root(cwd)) / ".claude"
    sources = [home / "settings.json", project / "settings.json", project / "settings.local.json"]
    found: dict[str, list[Rule]] = {"allow": [], "deny": []}
    skipped = []
    if not any(path.exists() for path in sources):
        raise UsageError(f"Found no Claude Code settings in {home} or {project}.")
    for path in filter(Path.exists, dict.fromkeys(sources)):
        try:
            lists = json.loads(read_text(path)).get("permissions", {})
            entries = [(verb, str(entry)) for verb in ("allow", "deny", "ask") for entry in [*lists.get(verb, [])]]
        except (json.JSONDecodeError, AttributeError, TypeError) as error:
            raise UsageError(f"{path} is not a Claude Code settings file: {error}.") from None
        for verb, entry in entries:
            if verb == "allow" and path == sources[1] != sources[0]:
                skipped.append(f"allow {entry}: it comes from the repository, not from you")
            elif verb != "ask" and (rule := _from_claude(entry)):
                if (mistake := mistake_in(verb, rule)) and mistake.certain:
                    skipped.append(mistake.words(verb, rule).rstrip("."))
                else:
                    found[verb].append(rule)
            else:
                skipped.append(f"{verb} {entry}: agentshell has no such rule")
    allow, deny = (tuple(dict.fromkeys(found[verb])) for verb in ("allow", "deny"))
    return Policy("ask", allow, deny), skipped
