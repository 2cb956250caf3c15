"""Finding agents: the built-in ones, those of other packages, and the user's profiles.

An adapter is imported when it is first needed, so that a run of one agent does not pay for all.
"""

import dataclasses
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from ..model.agents import BUILT_IN_CLIS, DEMO
from ..model.config import Config
from ..model.errors import AgentShellError, unknown
from .adapter import Adapter, Agent

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "agentshell.agents"
ALIASES = {"claude_code": "claude", "copilot_cli": "copilot"}
_OURS = (*BUILT_IN_CLIS, DEMO)
# What agents read that belong to no single adapter.
_COMMON_INSTRUCTIONS = ("AGENTS.md", ".agents")
_COMMON_SETTINGS = (".agentshell.toml",)


@cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    found = {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}
    return {name: point for name, point in found.items() if name not in (*_OURS, "acp")}


def protocol_names() -> list[str]:
    return [*BUILT_IN_CLIS, *_entry_points(), "acp"]


def adapter_named(protocol: str) -> Adapter:
    if protocol in (*_OURS, "acp"):
        adapter: Adapter = import_module(f".{protocol}", __package__).ADAPTER
        return adapter
    point = _entry_points()[protocol]
    try:
        loaded = point.load()
    except Exception as error:
        raise AgentShellError(f"The agent {protocol} cannot be loaded from {point.value}: {error!r}") from error
    if not isinstance(loaded, Adapter):
        raise AgentShellError(f"The agent {protocol} cannot be loaded: {point.value} is not an Adapter.")
    return loaded


class Roster:
    """Every agent that a config can name."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def has(self, name: str) -> bool:
        return name in _OURS or name in self._config.agents or name in _entry_points()

    def names(self) -> list[str]:
        return list(dict.fromkeys([*_OURS, *_entry_points(), *self._config.agents]))

    def name_in(self, spec: str) -> str:
        given = spec.partition(":")[0]
        name = given.strip().lower()
        if name not in self._config.agents:
            name = ALIASES.get(name.replace("-", "_"), name)
        if not self.has(name):
            raise unknown("agent", given, [*self.names(), *self._config.lineups])
        return name

    def resolve(self, spec: str) -> tuple[Agent, str | None]:
        """The agent and the model in `name[:model]`."""
        return self.agent(spec), spec.partition(":")[2].strip() or None

    def agent(self, spec: str) -> Agent:
        name = self.name_in(spec)
        profile = self._config.agents.get(name)
        adapter = adapter_named(profile.protocol if profile and profile.protocol else name)
        if profile is None:
            return Agent(name, adapter, adapter.command)
        command = tuple(profile.command) or adapter.command
        arguments = tuple(profile.args)
        return Agent(name, adapter, command, arguments, profile.env, profile.model, profile.auth, profile.instructions)

    def all(self) -> dict[str, Agent]:
        """Another package's agent that cannot be loaded is listed as missing, with the cause."""
        agents = {}
        for name in self.names():
            try:
                agents[name] = self.agent(name)
            except AgentShellError as error:
                agents[name] = Agent(name, dataclasses.replace(adapter_named("acp"), install=str(error)))
        return agents

    def settings_files(self) -> list[str]:
        """The paths in a project through which any agent could be given more than its rules allow."""
        own = [name for agent in self.all().values() for name in agent.adapter.settings_files]
        return list(dict.fromkeys([*_COMMON_SETTINGS, *own]))

    def project_files(self) -> list[str]:
        """The paths in a project that hold any agent's instructions or settings."""
        own = [name for agent in self.all().values() for name in agent.adapter.instruction_files]
        return list(dict.fromkeys([*_COMMON_INSTRUCTIONS, *own, *self.settings_files()]))
