"""The user's config.toml, which agentshell reads and never writes."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import fields

from .agents.adapter import Agent
from .agents.registry import ALIASES, BUILT_IN, PROTOCOLS
from .errors import UsageError, unknown
from .files import config_path, read_toml
from .request import Limits

S = TypeVar("S", bound=Struct)
_COMMON_SETTINGS = ("AGENTS.md", ".agents", ".agentshell.toml", "GEMINI.md", ".gemini", "QWEN.md", ".qwen")
_NOTIFY = ("bell", "desktop", "off")


class Profile(Struct, frozen=True):
    protocol: str | None = None
    command: list[str] = []
    args: list[str] = []
    env: dict[str, str] = {}
    model: str | None = None


class WorktreeSettings(Struct, frozen=True):
    copy: list[str] = []
    setup: str | None = None
    dependencies_mb: Annotated[float, Meta(ge=0, le=1e9)] = 5000


class Config(Struct, frozen=True):
    default_agents: list[str] = []
    policy: str | None = None
    check: str | None = None
    theme: str | None = None
    notify: Literal["bell", "desktop", "off"] = "bell"
    tools: list[str] = field(default_factory=lambda: ["git", "python3", "node", "uv", "rg"])
    lineups: dict[str, list[str]] = {}
    agents: dict[str, Profile] = {}
    worktree: WorktreeSettings = field(default_factory=WorktreeSettings)
    limits: Limits = field(default_factory=Limits)
    keys: dict[str, str] = {}

    def all_agents(self) -> dict[str, Agent]:
        agents = dict(BUILT_IN)
        for name, profile in self.agents.items():
            base = Agent(name, PROTOCOLS[profile.protocol]) if profile.protocol else BUILT_IN[name]
            command = tuple(profile.command) or base.command
            agents[name] = Agent(name, base.adapter, command, tuple(profile.args), profile.env, profile.model)
        return agents

    def agent_settings(self) -> list[str]:
        """The names of the files and folders in a project that hold instructions or settings for any agent."""
        own = [name for agent in self.all_agents().values() for name in agent.adapter.project_settings]
        return list(dict.fromkeys([*_COMMON_SETTINGS, *own]))

    def agent(self, spec: str) -> tuple[Agent, str | None]:
        """The agent and the model in `name[:model]`."""
        given, _, model = spec.partition(":")
        name, agents = given.strip().lower(), self.all_agents()
        name = name if name in agents else ALIASES.get(name.replace("-", "_"), name)
        if name not in agents:
            raise unknown("agent", given, [*agents, *self.lineups])
        return agents[name], model.strip() or None

    def expand(self, specs: Iterable[str]) -> list[str]:
        """Agent specs with line-ups written out."""
        return [each for spec in specs for each in self.lineups.get(spec.strip().lower(), [spec])]


def _names(table: object, where: str) -> dict[str, Any]:
    """A table whose keys ignore letter case and stray spaces."""
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, such as [{where}].")
    tidy = {key.strip().lower(): value for key, value in table.items()}
    if len(tidy) < len(table):
        raise UsageError(f"{where or 'The top level'} has two keys that differ only in case or spaces.")
    return tidy


def _convert(table: object, kind: type[S], where: str) -> S:
    types, values = {each.name: each.type for each in fields(kind)}, {}
    for key, value in _names(table, where).items():
        full = f"{where}.{key}".lstrip(".")
        if key not in types:
            raise unknown(f"key in [{where}]" if where else "key", key, types)
        if isinstance(types[key], type) and issubclass(types[key], Struct):
            value = _convert(value, types[key], full)
        elif full == "agents":
            value = {name: _profile(name, each) for name, each in _names(value, full).items()}
        elif full == "lineups":
            value = _names(value, full)
        elif full == "keys":  # Without quotes, TOML reads app.help as a table.
            groups = _names(value, full).items()
            value = {k: v for k, v in groups if not isinstance(v, dict)}
            value |= {
                f"{k}.{name}": keys for k, v in groups if isinstance(v, dict) for name, keys in _names(v, k).items()
            }
        elif key in ("protocol", "notify", "theme", "policy") and isinstance(value, str):
            value, valid = value.strip().lower(), {"protocol": tuple(PROTOCOLS), "notify": _NOTIFY}.get(key)
            if valid and (value := ALIASES.get(value, value)) not in valid:
                raise unknown(f"value of {full}", value, valid)
        try:
            values[key] = msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            raise UsageError(f"{full} has the wrong type or value. {error}.") from None
    return kind(**values)


def _profile(name: str, table: object) -> Profile:
    profile = _convert(table, Profile, f"agents.{name}")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"agents.{name}: a name has only letters, digits, dots and dashes.")
    if profile.protocol is None and name not in BUILT_IN:
        raise UsageError(f"agents.{name} needs a protocol: one of {', '.join(PROTOCOLS)}.")
    if profile.protocol == "acp" and not profile.command:
        raise UsageError(f'agents.{name} needs a command, such as command = ["gemini", "--acp"].')
    return profile


def load_config(path: Path | None = None) -> Config:
    path = path or config_path()
    table = read_toml(path)
    try:
        config = _convert(table, Config, "")
        for name in config.lineups.keys() & config.all_agents().keys():
            raise UsageError(f"lineups.{name} has the name of an agent.")
        listed = {"default_agents": config.expand(config.default_agents)}
        for key, specs in (listed | {f"lineups.{name}": specs for name, specs in config.lineups.items()}).items():
            try:
                for spec in specs:
                    config.agent(spec)
            except UsageError as error:
                raise UsageError(f"{key}: {error}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return config
