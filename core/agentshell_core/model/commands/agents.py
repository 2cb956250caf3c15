"""Commands about the agents themselves: what is installed, what works, and their MCP servers."""

from msgspec import Struct

from ..agents import AgentInfo
from ..health import DiskUse, Environment, Health, StoreHealth
from ..mcp import MCPServerSpec
from ..message import AgentCommand
from . import Command


class ListAgents(Command[list[AgentInfo]], frozen=True):
    """Describe one agent for each `name[:model]`, or else every agent that is known."""

    specs: list[str] = []


class ModelList(Struct, frozen=True):
    models: list[str]
    efforts: list[str]


class ListModels(Command[ModelList], frozen=True):
    """List an agent's models. `sandbox` starts the CLI in one, here and in the next two, as the config can too."""

    agent: str
    cwd: str
    sandbox: bool = False


class ListCommands(Command[list[AgentCommand]], frozen=True):
    """List the CLI's own commands and skills in this directory."""

    agent: str
    cwd: str
    trust_workspace: bool = False
    sandbox: bool = False


class Examine(Command[Health], frozen=True):
    """Probe an agent's health. Only a `live` probe sends a prompt."""

    agent: str
    cwd: str
    live: bool = False
    model: str | None = None
    timeout: float | None = None
    env: dict[str, str] = {}
    sandbox: bool = False


class RecallHealth(Command[list[Health]], frozen=True):
    """Give the last known health of these agents, or else of all, at once and without starting any.

    It is what the last `Examine` found, corrected by the turns since. `checked_at` is None if there was none.
    """

    agents: list[str] = []


class ListVersions(Command[dict[str, str]], frozen=True):
    """List the installed version of each of these agents that gives one."""

    agents: list[str]
    cwd: str


class DescribeMachine(Command[Environment], frozen=True):
    cwd: str


class MeasureDisk(Command[DiskUse], frozen=True):
    """Count what agentshell holds on disk, without reading the store as `ExamineStore` does."""


class ExamineStore(Command[StoreHealth], frozen=True):
    repair: bool = False


class AgentServers(Struct, frozen=True):
    """Holds one agent's MCP servers, not masked. `error` says why they could not be read."""

    agent: str
    servers: list[MCPServerSpec]
    error: str | None = None


class ListMcpServers(Command[list[AgentServers]], frozen=True):
    """List MCP servers. Here and below, no `agents` means every installed one that has MCP servers."""

    agents: list[str] = []


class AddMcpServer(Command[dict[str, str | None]], frozen=True):
    """Add a server to these agents. The reply has each agent's error, or None."""

    server: MCPServerSpec
    agents: list[str] = []


class RemoveMcpServer(Command[dict[str, str | None]], frozen=True):
    """Remove a server. Without named agents, those that lack it are passed over, as long as one has it."""

    name: str
    agents: list[str] = []
