"""Finds agents by name: the built-in ones, those of other packages, and the user's profiles.

An adapter is imported when it is first needed, so that a run of one agent does not pay for all. Reading the
config needs only names, so even the base of adapters is imported late.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..model.agents import BUILT_IN_CLIS, DEMO
from ..model.config import Config
from ..model.errors import AgentShellError, unknown

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from .adapter import Adapter, Agent

ENTRY_POINT_GROUP = "agentshell.agents"
ALIASES = {"claude_code": "claude", "copilot_cli": "copilot"}
_BUILT_IN_AGENTS = (*BUILT_IN_CLIS, DEMO)
# These files in a project belong to no single adapter.
_COMMON_INSTRUCTIONS = ("AGENTS.md", ".agents")
_COMMON_SETTINGS = (".agentshell.toml",)


@cache
def _entry_points() -> dict[str, "EntryPoint"]:
    """Return the adapters that other packages offer, by name. They cannot replace a built-in one."""
    from importlib.metadata import entry_points  # It is slow to import, and a run of a built-in agent can do without.

    found = {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}
    return {name: point for name, point in found.items() if name not in (*_BUILT_IN_AGENTS, "acp")}


def protocol_names() -> list[str]:
    """Return the names that a profile can give as its `protocol`."""
    return [*BUILT_IN_CLIS, *_entry_points(), "acp"]


def adapter_named(protocol: str) -> "Adapter":
    """Import and return the adapter for a protocol."""
    from .adapter import Adapter

    if protocol in (*_BUILT_IN_AGENTS, "acp"):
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
        return name in _BUILT_IN_AGENTS or name in self._config.agents or name in _entry_points()

    def names(self) -> list[str]:
        return list(dict.fromkeys([*_BUILT_IN_AGENTS, *_entry_points(), *self._config.agents]))

    def name_in(self, spec: str) -> str:
        """Return the agent's name in `name[:model]`, with an alias resolved. An unknown name is an error."""
        given = spec.partition(":")[0]
        name = given.strip().lower()
        if name not in self._config.agents:
            name = ALIASES.get(name.replace("-", "_"), name)
        if not self.has(name):
            raise unknown("agent", given, [*self.names(), *self._config.lineups])
        return name

    def resolve(self, spec: str) -> tuple["Agent", str | None]:
        """Return the agent and the model in `name[:model]`."""
        return self.agent(spec), spec.partition(":")[2].strip() or None

    def agent(self, spec: str) -> "Agent":
        """Return the agent in `name[:model]`, with the settings of its profile if it has one."""
        from .adapter import Agent

        name = self.name_in(spec)
        profile = self._config.agents.get(name)
        if profile is None:
            adapter = adapter_named(name)
            return Agent(name, adapter, adapter.command)
        adapter = adapter_named(profile.protocol or name)
        return Agent(
            name,
            adapter,
            command=tuple(profile.command) or adapter.command,
            args=tuple(profile.args),
            env=profile.env,
            model=profile.model,
            auth=profile.auth,
            instructions=profile.instructions,
        )

    def all(self) -> dict[str, "Agent"]:
        """Return every agent by name. One that cannot be loaded from its package shows as missing, with the cause."""
        from .adapter import Agent

        agents = {}
        for name in self.names():
            try:
                agents[name] = self.agent(name)
            except AgentShellError as error:
                agents[name] = Agent(name, replace(adapter_named("acp"), install=str(error)))
        return agents

    def settings_files(self) -> list[str]:
        """Return the paths in a project through which any agent could be given more than its rules allow."""
        own = [name for agent in self.all().values() for name in agent.adapter.settings_files]
        return list(dict.fromkeys([*_COMMON_SETTINGS, *own]))

    def project_files(self) -> list[str]:
        """Return the paths in a project that hold any agent's instructions or settings."""
        own = [name for agent in self.all().values() for name in agent.adapter.instruction_files]
        return list(dict.fromkeys([*_COMMON_INSTRUCTIONS, *own, *self.settings_files()]))
