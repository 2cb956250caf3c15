"""This module keeps the user's lasting answers to requests, for one project or for all.

They are in grants.toml beside the config, and never in a repository.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..model.errors import UsageError
from ..model.rules import Grant, Rule, parse_rules
from ..system.files import config_path, project_root, read_toml
from . import toml_editing
from .globs import escape
from .paths import checkouts, is_floating


class _GrantsFile(msgspec.Struct, forbid_unknown_fields=True):
    everywhere: list[str] = []
    projects: dict[str, list[str]] = {}


def grants_path() -> Path:
    return config_path().with_name("grants.toml")


def project_key(cwd: str) -> str:
    """Return the project's name in the file. It is the main checkout's path, so that worktrees share its grants."""
    known = checkouts(project_root(cwd))
    for checkout in known:
        if os.path.isdir(os.path.join(checkout, ".git")):
            return checkout
    return known[0]


def from_project_root(rule: Rule, cwd: str) -> Rule:
    """Rewrite a rule's relative path to start at the project's root, so that it means the same from any folder."""
    pattern = rule.pattern
    if rule.kind not in ("read", "edit") or not pattern:
        return rule
    if pattern.startswith(("/", "~")) or is_floating(pattern):
        return rule
    here = escape(os.path.relpath(os.path.realpath(cwd), project_root(cwd)))
    from_root = os.path.normpath(os.path.join(here, pattern))
    return Rule(rule.kind, f"./{from_root}")


def saved_grants(cwd: str) -> list[Grant]:
    """List the grants that hold in this folder: the project's, then those for every project."""
    saved = _read()
    project_rules = parse_rules(saved.projects.get(project_key(cwd), []))
    grants = [Grant(rule, "project") for rule in project_rules]
    grants += [Grant(rule, "everywhere") for rule in parse_rules(saved.everywhere)]
    return grants


def change_grants(cwd: str, *, add: Iterable[Grant] = (), remove: Iterable[Grant] = ()) -> None:
    """Add and remove grants. A file that does not parse raises UsageError, and stays as it is."""
    with toml_editing.edited(grants_path()) as document:
        saved = _read()
        project = project_key(cwd)
        _change(saved, project, add, remove)
        toml_editing.set_value(document, "everywhere", saved.everywhere)
        projects = document.setdefault("projects", {})
        if project in saved.projects:
            toml_editing.set_value(projects, project, saved.projects[project])
        else:
            projects.pop(project, None)


def _change(saved: _GrantsFile, project: str, add: Iterable[Grant], remove: Iterable[Grant]) -> None:
    by_scope = {"everywhere": saved.everywhere, "project": saved.projects.setdefault(project, [])}
    for grant in add:
        if str(grant.rule) not in by_scope[grant.scope]:
            by_scope[grant.scope].append(str(grant.rule))
    for grant in remove:
        if str(grant.rule) in by_scope[grant.scope]:
            by_scope[grant.scope].remove(str(grant.rule))
    saved.projects = {name: texts for name, texts in saved.projects.items() if texts}


def _read() -> _GrantsFile:
    """Read the file, with each rule checked, in its usual spelling and listed once."""
    path = grants_path()
    try:
        saved = msgspec.convert(read_toml(path), _GrantsFile)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}.") from None
    try:
        projects = {project: _respelt(texts) for project, texts in saved.projects.items()}
        return _GrantsFile(_respelt(saved.everywhere), projects)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _respelt(texts: list[str]) -> list[str]:
    return [str(rule) for rule in parse_rules(texts)]
