"""Reading the user's config.toml, which agentshell never writes."""

import re
from pathlib import Path
from typing import Any, get_args

import msgspec

from .agents.registry import ALIASES, Roster, protocol_names
from .model.config import Config, HostSettings, Notify, Profile, WorktreeSettings
from .model.errors import UsageError, unknown
from .model.request import Limits
from .system.files import config_path, read_toml

__all__ = ["Config", "Profile", "WorktreeSettings", "load_config"]
_ONCE_FREE_NAMES = {"gemini", "qwen"}  # Not always built in, so a line-up may have such a name. It then wins.
_SECTIONS: dict[str, type[msgspec.Struct]] = {"worktree": WorktreeSettings, "limits": Limits}


def _tidy_keys(table: object, where: str) -> dict[str, Any]:
    """A table whose keys ignore letter case and stray spaces."""
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, such as [{where}].")
    tidy = {key.strip().lower(): value for key, value in table.items()}
    if len(tidy) < len(table):
        raise UsageError(f"{where or 'The top level'} has two keys that differ only in case or spaces.")
    return tidy


def _tidy_names(table: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if isinstance(table.get(key), str):
            table[key] = table[key].strip().lower()


def _convert(table: dict[str, Any], kind: type[msgspec.Struct], where: str) -> Any:
    """msgspec does the checking. This only puts its complaint into the config's own terms."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        for key in sorted(table.keys() - set(kind.__struct_fields__)):
            raise unknown(f"key in [{where}]" if where else "key", key, kind.__struct_fields__) from None
        problem, _, place = str(error).partition(" - at `$")
        raise UsageError(f"{(where + place.rstrip('`')).lstrip('.')} has the wrong type or value. {problem}.") from None


def _key_bindings(table: object) -> dict[str, Any]:
    """Without quotes, TOML reads app.help as a table."""
    bindings: dict[str, Any] = {}
    for name, value in _tidy_keys(table, "keys").items():
        if isinstance(value, dict):
            bindings |= {f"{name}.{action}": keys for action, keys in _tidy_keys(value, name).items()}
        else:
            bindings[name] = value
    return bindings


def _profile(name: str, given: object) -> Profile:
    where = f"agents.{name}"
    table = _tidy_keys(given, where)
    _tidy_names(table, "protocol")
    profile: Profile = _convert(table, Profile, where)
    protocol = ALIASES.get(profile.protocol or "", profile.protocol)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{where}: a name has only letters, digits, dots and dashes.")
    if protocol is None and not Roster(Config()).has(name):
        raise UsageError(f"{where} needs a protocol: one of {', '.join(protocol_names())}.")
    if protocol not in (None, "acp") and not Roster(Config()).has(protocol or ""):
        raise unknown(f"value of {where}.protocol", protocol or "", protocol_names())
    if protocol == "acp" and not profile.command:
        raise UsageError(f'{where} needs a command, such as command = ["my-agent", "--acp"].')
    return msgspec.structs.replace(profile, protocol=protocol)


def _read(document: dict[str, Any]) -> Config:
    table = _tidy_keys(document, "")
    _tidy_names(table, "notify", "theme", "policy")
    if isinstance(table.get("notify"), str) and table["notify"] not in get_args(Notify):
        raise unknown("value of notify", table["notify"], get_args(Notify))
    for name, kind in _SECTIONS.items():
        table[name] = _convert(_tidy_keys(table.get(name, {}), name), kind, name)
    table["agents"] = {
        name: _profile(name, each) for name, each in _tidy_keys(table.get("agents", {}), "agents").items()
    }
    table["hosts"] = {
        name: _convert(_tidy_keys(each, f"hosts.{name}"), HostSettings, f"hosts.{name}")
        for name, each in _tidy_keys(table.get("hosts", {}), "hosts").items()
    }
    table["lineups"] = _tidy_keys(table.get("lineups", {}), "lineups")
    table["keys"] = _key_bindings(table.get("keys", {}))
    config: Config = _convert(table, Config, "")
    return config


def _check_agent_names(config: Config) -> None:
    roster = Roster(config)
    for name in filter(roster.has, config.lineups.keys() - _ONCE_FREE_NAMES):
        raise UsageError(f"lineups.{name} has the name of an agent.")
    lists = {"default_agents": config.expand(config.default_agents)}
    lists |= {f"lineups.{name}": specs for name, specs in config.lineups.items()}
    for key, specs in lists.items():
        try:
            for spec in specs:
                roster.name_in(spec)
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from None


def load_config(path: Path | None = None) -> Config:
    path = path or config_path()
    document = read_toml(path)
    try:
        config = _read(document)
        _check_agent_names(config)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return config
