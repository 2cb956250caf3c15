"""This module reads and writes policies in files: the user's saved policies, and a repository's rules."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from ..model.errors import UsageError, unknown
from ..model.rules import (
    DEFAULT_POLICY,
    PRESETS,
    REPOSITORY_FILE,
    VERBS,
    DefaultRules,
    Policy,
    Rule,
    Verb,
    parse_access,
    parse_rule,
    parse_rules,
)
from ..system.files import config_path, project_root, read_text, read_toml
from . import toml_editing
from .deny_patterns import meant_patterns
from .paths import PathDenies, is_floating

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


def default_rules() -> DefaultRules:
    """Return the restrictions of the saved policy named `default`, which hold in every session."""
    for name, policy in saved_policies().items():
        if _is_same_name(name, DEFAULT_POLICY):
            return DefaultRules(policy.deny, policy.ask, policy.exceptions)
    return DefaultRules()


def save_policy(name: str, policy: Policy, *, replaces: bool = False) -> None:
    """Write one policy, and keep the rest of the file with its comments.

    Unless `replaces` is set, a different policy or a preset of that name raises UsageError. So does a file that does
    not parse. The file then stays as it is.
    """
    name = name.strip()
    if not name or not name.isprintable():
        raise UsageError("A policy needs a name.")
    with toml_editing.edited(policies_path()) as document:
        saved = saved_policies()
        for key, other in (PRESETS | saved).items():
            if _is_same_name(key, name) and _as_table(other) != _as_table(policy) and not replaces:
                raise UsageError(f"There is another policy named {key}. Choose a new name, or replace it with --force.")

        key = next((key for key in saved if _is_same_name(key, name)), name)
        table = document.setdefault(key, {})
        for field, value in _as_table(policy).items():
            if value or field in table:
                toml_editing.set_value(table, field, value)


def remove_from_policy(name: str, verb: Verb, rule: Rule) -> bool:
    """Remove a rule from the saved policy of this name, and say whether it was there."""
    for key, policy in saved_policies().items():
        if _is_same_name(key, name) and (verb, rule) in policy.lines():
            save_policy(key, policy.edited(verb, rule, remove=True), replaces=True)
            return True
    return False


def _is_same_name(one: str, other: str) -> bool:
    return one.strip().lower() == other.strip().lower()


def _as_table(policy: Policy) -> dict[str, object]:
    return {
        "access": policy.access,
        "sandbox": policy.sandbox,
        "allow": [str(rule) for rule in policy.allow],
        "ask": [str(rule) for rule in policy.ask],
        "deny": [str(rule) for rule in policy.deny],
        "except": [str(rule) for rule in policy.exceptions],
    }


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
        ask=_read_rules(path, table, "ask"),
        deny=_read_rules(path, table, "deny"),
        exceptions=_read_rules(path, table, "except"),
        sandbox=sandbox,
    )


# A repository's rules.


class RepositoryRules(NamedTuple):
    """This class holds the restrictions that a repository adds, and warnings about what was ignored in its files."""

    deny: list[Rule]
    ask: list[Rule]
    warnings: list[str]


def repository_rules(cwd: str) -> RepositoryRules:
    """Read each .agentshell.toml from `cwd` up to the project's root. The paths are as they are seen from `cwd`."""
    here = Path(os.path.realpath(cwd))
    root = project_root(cwd)
    folders_above = [parent for parent in here.parents if parent.is_relative_to(root)]
    found = RepositoryRules([], [], [])
    for folder in (here, *folders_above):
        path = folder / REPOSITORY_FILE
        table = read_toml(path)
        found.warnings.extend(_check_other_keys(path, table))
        for rule in _read_rules(path, table, "deny"):
            found.deny.extend(_seen_from(here, folder, rule))
        for rule in _read_rules(path, table, "ask"):
            found.ask.extend(_seen_from(here, folder, rule))
    return found


def _check_other_keys(path: Path, table: dict[str, Any]) -> list[str]:
    """Return a warning for each key but `deny` and `ask`. A key that looks like a misplaced deny is an error."""
    warnings = []
    for key in sorted(table.keys() - {"deny", "ask"}):
        if key.strip().lower() in ("check", "worktree"):
            continue  # They count once the user trusts them, which `agents/trust` decides.
        looks_like_a_deny = (
            key.lower() in ("deny", "denies", "denied", "ask", "asks") or "deny" in str(table[key]).lower()
        )
        if looks_like_a_deny:
            raise _error_at(path, key, f'{key} is not read. Write rules at the top, as deny = ["bash"] or ask = […].')
        warnings.append(f"Ignored {key!r} in {path}: a repository may only set deny, ask, check and [worktree].")
    return warnings


def _seen_from(here: Path, folder: Path, rule: Rule) -> list[Rule]:
    """Rewrite a deny that was written in `folder` for an agent that works in `here`, which is at or below it."""
    if rule.kind not in ("read", "edit") or not rule.pattern or folder == here:
        return [rule]
    way_up = os.path.relpath(folder, here)
    patterns = []
    for pattern in meant_patterns(rule):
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
