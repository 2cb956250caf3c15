"""This module reads and checks the user's config.toml, which agentshell never writes."""

import re
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from .agents.registry import ALIASES, Roster, protocol_names
from .model.config import Config, HostSettings, Notify, Profile, WorktreeSettings
from .model.errors import UsageError, unknown
from .model.request import Limits
from .system.files import config_path, read_toml

_Settings = TypeVar("_Settings", bound=msgspec.Struct)


def load_config(path: Path | None = None) -> Config:
    """Read the config, or return the defaults if there is no file. A mistake raises a UsageError that names its key."""
    path = path or config_path()
    document = read_toml(path)
    try:
        config = _read_config(document)
        _check_agent_names(config)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return config


def _read_config(document: dict[str, Any]) -> Config:
    table = _with_tidy_keys(document, where="")
    _tidy_values(table, "notify", "theme", "policy")
    notify = table.get("notify")
    if isinstance(notify, str) and notify not in get_args(Notify):
        raise unknown("value of notify", notify, get_args(Notify))

    table["worktree"] = _read_section(table.get("worktree", {}), WorktreeSettings, "worktree")
    table["limits"] = _read_section(table.get("limits", {}), Limits, "limits")
    agents = _with_tidy_keys(table.get("agents", {}), "agents")
    table["agents"] = {name: _read_profile(name, profile) for name, profile in agents.items()}
    hosts = _with_tidy_keys(table.get("hosts", {}), "hosts")
    table["hosts"] = {name: _read_section(host, HostSettings, f"hosts.{name}") for name, host in hosts.items()}
    table["lineups"] = _with_tidy_keys(table.get("lineups", {}), "lineups")
    table["keys"] = _read_key_bindings(table.get("keys", {}))
    return _convert(table, Config, where="")


def _read_section(section: object, kind: type[_Settings], where: str) -> _Settings:
    return _convert(_with_tidy_keys(section, where), kind, where)


def _read_profile(name: str, section: object) -> Profile:
    """Read one `[agents.NAME]` table."""
    where = f"agents.{name}"
    table = _with_tidy_keys(section, where)
    _tidy_values(table, "protocol")
    profile = _convert(table, Profile, where)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{where}: a name has only letters, digits, dots and dashes.")

    installed = Roster(Config())  # These are the agents that exist without any config.
    if profile.protocol is None:
        if not installed.has(name):
            raise UsageError(f"{where} needs a protocol: one of {', '.join(protocol_names())}.")
        return profile

    protocol = ALIASES.get(profile.protocol, profile.protocol)
    if protocol != "acp" and not installed.has(protocol):
        raise unknown(f"value of {where}.protocol", protocol, protocol_names())
    if protocol == "acp" and not profile.command:
        raise UsageError(f'{where} needs a command, such as command = ["my-agent", "--acp"].')
    return msgspec.structs.replace(profile, protocol=protocol)


def _read_key_bindings(section: object) -> dict[str, Any]:
    """Read `[keys]`. TOML takes an unquoted `app.help` for a table, so such tables are flattened again."""
    bindings: dict[str, Any] = {}
    for name, value in _with_tidy_keys(section, "keys").items():
        if not isinstance(value, dict):
            bindings[name] = value
            continue
        for action, keys in _with_tidy_keys(value, name).items():
            bindings[f"{name}.{action}"] = keys
    for action, keys in bindings.items():
        if not isinstance(keys, str):
            raise UsageError(f"keys.{action} has the wrong type. Give its keys in quotes, with commas between them.")
    return bindings


def _check_agent_names(config: Config) -> None:
    """Make sure that the default agents and the members of each line-up exist.

    A line-up may have an agent's name, and then wins. Its members are always agents, and never line-ups.
    """
    roster = Roster(config)
    specs_by_key = {"default_agents": config.expand(config.default_agents)}
    for name, specs in config.lineups.items():
        specs_by_key[f"lineups.{name}"] = specs
    for key, specs in specs_by_key.items():
        try:
            for spec in specs:
                roster.name_in(spec)
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from None


def _with_tidy_keys(table: object, where: str) -> dict[str, Any]:
    """Return the table with its keys in lower case and without stray spaces. `where` names it in an error."""
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, such as [{where}].")
    tidy = {key.strip().lower(): value for key, value in table.items()}
    if len(tidy) < len(table):
        raise UsageError(f"{where or 'The top level'} has two keys that differ only in case or spaces.")
    return tidy


def _tidy_values(table: dict[str, Any], *keys: str) -> None:
    """Put the values of these keys in lower case, and strip their spaces."""
    for key in keys:
        if isinstance(table.get(key), str):
            table[key] = table[key].strip().lower()


def _convert(table: dict[str, Any], kind: type[_Settings], where: str) -> _Settings:
    """Let msgspec check and convert a table, and put its complaint into the config's own terms."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        unknown_keys = table.keys() - set(kind.__struct_fields__)
        if unknown_keys:
            what = f"key in [{where}]" if where else "key"
            raise unknown(what, min(unknown_keys), kind.__struct_fields__) from None
        # msgspec says, for example: Expected `int`, got `str` - at `$.line_mb`
        problem, _, place = str(error).partition(" - at `$")
        key = (where + place.rstrip("`")).lstrip(".")
        raise UsageError(f"{key} has the wrong type or value. {problem}.") from None
