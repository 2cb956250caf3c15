"""The user's lasting answers, for one project or for all. They are kept beside the config, in no repository."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..model.errors import UsageError
from ..model.rules import Grant, Rule, parse_rules
from ..system.files import config_path, project_root, read_toml, write_atomic
from .globs import escape
from .paths import checkouts, is_floating

_LOCK_PATIENCE = 10


class _File(msgspec.Struct, forbid_unknown_fields=True):
    everywhere: list[str] = []
    projects: dict[str, list[str]] = {}


def grants_path() -> Path:
    return config_path().with_name("grants.toml")


def project_key(cwd: str) -> str:
    """The main checkout, so that its worktrees share its grants."""
    known = checkouts(project_root(cwd))
    return next((each for each in known if os.path.isdir(os.path.join(each, ".git"))), known[0])


def from_project_root(rule: Rule, cwd: str) -> Rule:
    """A grant's path starts at the project's root, so that it means the same from any folder."""
    pattern = rule.pattern
    if rule.kind not in ("read", "edit") or not pattern or pattern.startswith(("/", "~")) or is_floating(pattern):
        return rule
    here = escape(os.path.relpath(os.path.realpath(cwd), project_root(cwd)))
    return Rule(rule.kind, f"./{os.path.normpath(os.path.join(here, pattern))}")


def _read() -> _File:
    try:
        kept = msgspec.convert(read_toml(grants_path()), _File)
    except msgspec.ValidationError as error:
        raise UsageError(f"{grants_path()}: {error}.") from None
    try:
        projects = {project: list(map(str, parse_rules(texts))) for project, texts in kept.projects.items()}
        return _File(list(map(str, parse_rules(kept.everywhere))), projects)
    except UsageError as error:
        raise UsageError(f"{grants_path()}: {error}") from None


def saved_grants(cwd: str) -> list[Grant]:
    kept = _read()
    here = [Grant(rule, "project") for rule in parse_rules(kept.projects.get(project_key(cwd), []))]
    return here + [Grant(rule, "everywhere") for rule in parse_rules(kept.everywhere)]


def change_grants(cwd: str, *, add: Iterable[Grant] = (), remove: Iterable[Grant] = ()) -> None:
    """A file that does not parse raises, and stays as it is."""
    import tomli_w
    from filelock import FileLock

    try:
        grants_path().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(grants_path().with_name(".grants.lock"), timeout=_LOCK_PATIENCE):
            kept = _read()
            lists = {"everywhere": kept.everywhere, "project": kept.projects.setdefault(project_key(cwd), [])}
            for grant in add:
                lists[grant.scope][:] = dict.fromkeys([*lists[grant.scope], str(grant.rule)])
            for grant in remove:
                lists[grant.scope][:] = [text for text in lists[grant.scope] if text != str(grant.rule)]
            kept.projects = {project: texts for project, texts in kept.projects.items() if texts}
            write_atomic(grants_path(), tomli_w.dumps(msgspec.to_builtins(kept)))
    except OSError as error:
        raise UsageError(f"Cannot write {grants_path()}: {error.strerror or error}.") from None
