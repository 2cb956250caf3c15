"""This module reads and writes policies in files: the user's saved policies, and a repository's denies."""

import os
from pathlib import Path
from typing import Any

from ..model.errors import UsageError, unknown
from ..model.rules import PRESETS, VERBS, Policy, Rule, Verb, parse_access, parse_rule, parse_rules
from ..system.files import config_path, project_root, read_text, read_toml, write_toml
from .judge import REPOSITORY_FILE
from .paths import PathDenies, is_floating
from .readings import readings

_POLICY_KEYS = ("access", "sandbox", *VERBS)


# The user's saved policies.


def policies_path() -> Path:
    return config_path().with_name("policies.toml")


def saved_policies() -> dict[str, Policy]:
    path = policies_path()
    return {name: _read_policy(path, name, table) for name, table in read_toml(path).items()}


def named_policy(name: str) -> Policy:
    """Find a saved policy or a preset by its name, in any letter case. A saved one wins."""
    policies = {key.lower(): policy for key, policy in (PRESETS | saved_policies()).items()}
    wanted = name.strip().lower()
    if wanted not in policies:
        raise unknown("policy", name, policies)
    return policies[wanted]


def save_policy(name: str, policy: Policy) -> None:
    """Add or replace one policy. A file that does not parse raises UsageError, and stays as it is."""
    name = name.strip()
    if not name or not name.isprintable():
        raise UsageError("A policy needs a name.")
    policies = {key: other for key, other in saved_policies().items() if key.lower() != name.lower()}
    policies[name] = policy
    write_toml(policies_path(), {key: _as_table(each) for key, each in policies.items()})


def remove_from_policy(name: str, verb: Verb, rule: Rule) -> bool:
    """Remove a rule from the saved policy of this name, and say whether it was there."""
    for key, policy in saved_policies().items():
        if key.lower() == name.strip().lower() and (verb, rule) in policy.lines():
            save_policy(key, policy.edited(verb, rule, remove=True))
            return True
    return False


def _as_table(policy: Policy) -> dict[str, object]:
    table: dict[str, object] = {"access": policy.access}
    if policy.sandbox:
        table["sandbox"] = True
    table["allow"] = [str(rule) for rule in policy.allow]
    table["deny"] = [str(rule) for rule in policy.deny]
    table["except"] = [str(rule) for rule in policy.exceptions]
    return table


def _read_policy(path: Path, name: str, table: object) -> Policy:
    if not isinstance(table, dict):
        raise _error_at(path, name, f"{name} must be a table, such as [{name}].")
    for key in table:
        if key not in _POLICY_KEYS:
            raise _error_at(path, key, unknown("key", key, _POLICY_KEYS))
    sandbox = table.get("sandbox", False)
    if not isinstance(sandbox, bool):
        raise _error_at(path, "sandbox", "sandbox must be true or false.")
    access_text = str(table.get("access", "ask"))
    try:
        access = parse_access(access_text)
    except UsageError as error:
        raise _error_at(path, access_text, error) from None
    return Policy(
        access,
        allow=_read_rules(path, table, "allow"),
        deny=_read_rules(path, table, "deny"),
        exceptions=_read_rules(path, table, "except"),
        sandbox=sandbox,
    )


# A repository's denies.


def repository_denies(cwd: str) -> tuple[tuple[Rule, ...], list[str]]:
    """Read each .agentshell.toml from `cwd` up to the project's root.

    Return their denies, with paths as they are seen from `cwd`, and warnings about what was ignored.
    """
    here = Path(os.path.realpath(cwd))
    root = project_root(cwd)
    folders_above = [parent for parent in here.parents if parent.is_relative_to(root)]
    rules: list[Rule] = []
    warnings: list[str] = []
    for folder in (here, *folders_above):
        path = folder / REPOSITORY_FILE
        table = read_toml(path)
        warnings += _check_other_keys(path, table)
        for rule in _read_rules(path, table, "deny"):
            rules += _seen_from(here, folder, rule)
    return tuple(dict.fromkeys(rules)), warnings


def _check_other_keys(path: Path, table: dict[str, Any]) -> list[str]:
    """Return a warning for each key but `deny`. A key that looks like a misplaced deny is an error."""
    warnings = []
    for key in sorted(table.keys() - {"deny"}):
        if key.strip().lower() in ("check", "worktree"):
            continue  # They count once the user trusts them, which `agents/trust` decides.
        looks_like_a_deny = key.lower() in ("deny", "denies", "denied") or "deny" in str(table[key]).lower()
        if looks_like_a_deny:
            raise _error_at(path, key, f'{key} is not read. Write denies at the top, as deny = ["bash"].')
        warnings.append(f"Ignored {key!r} in {path}: a repository may only set deny, check and [worktree].")
    return warnings


def _seen_from(here: Path, folder: Path, rule: Rule) -> list[Rule]:
    """Rewrite a deny that was written in `folder` for an agent that works in `here`, which is at or below it."""
    if rule.kind not in ("read", "edit") or not rule.pattern or folder == here:
        return [rule]
    way_up = os.path.relpath(folder, here)
    patterns = []
    for pattern in readings(rule):
        if is_floating(pattern) or pattern.startswith("~"):
            patterns.append(pattern)
        elif pattern.startswith("/"):
            # The slash may mean the root of the file system or, as in .gitignore, the file's own folder.
            patterns.append(pattern)
            patterns.append(f"{way_up}{pattern}")
        else:
            patterns.append(os.path.join(way_up, pattern))
    if is_floating(rule.pattern) and PathDenies(str(folder)).covers(rule, str(here)):
        patterns.append("./**")  # The agent works inside a folder that the rule denies.
    return [Rule(rule.kind, pattern) for pattern in patterns]


# What both kinds of file need.


def _read_rules(path: Path, table: dict[str, Any], key: str) -> tuple[Rule, ...]:
    texts = table.get(key, [])
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise _error_at(path, key, f'{key} must be a list of rules, such as ["bash:git push*"].')
    for text in texts:
        try:
            parse_rule(text)
        except UsageError as error:
            raise _error_at(path, text, error) from None
    return parse_rules(texts)


def _error_at(path: Path, culprit: str, problem: str | UsageError) -> UsageError:
    """Make an error that names the file, and the first line that holds the text `culprit`."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if culprit in line:
            return UsageError(f"{path}, line {number}: {problem}")
    return UsageError(f"{path}: {problem}")
