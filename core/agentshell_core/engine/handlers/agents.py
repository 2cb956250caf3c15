"""This module handles the commands about the agents themselves: what is installed, what works, and their MCP servers.

The UI lists the agents as it starts. It would start more slowly with the `health` package loaded, so only the handlers
that need that package import it.
"""

import contextlib
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...agents import planning
from ...agents.adapter import Agent
from ...model.agents import AgentInfo
from ...model.commands.agents import (
    AddMcpServer,
    AgentServers,
    DescribeMachine,
    Examine,
    ExamineStore,
    ListAgents,
    ListCommands,
    ListMcpServers,
    ListModels,
    ListVersions,
    MeasureDisk,
    ModelList,
    RecallHealth,
    RemoveMcpServer,
)
from ...model.errors import AgentShellError
from ...model.health import DiskUse, Environment, Health, StoreHealth
from ...model.message import AgentCommand
from ...policy.options import directory
from ...system.logs import log_path
from ...system.threads import in_thread, task_group
from ..engine import Engine
from . import handler

if TYPE_CHECKING:
    from ...health.probes import Prober


def _prober(engine: Engine, agent: str, cwd: str, env: dict[str, str] | None = None, sandbox: bool = False) -> "Prober":
    """Return what asks an agent's CLI about itself, in a sandbox if the command or the config wants one."""
    from ...health.probes import Prober  # See the module's docstring.

    services = engine.services
    found = services.roster.all().get(agent) or services.roster.agent(agent)
    sandbox_config = None
    if sandbox or services.config.sandbox:
        sandbox_config = services.config
    return Prober(services.executor, found, directory(cwd), env or {}, sandbox_config)


@handler
def list_agents(engine: Engine, command: ListAgents) -> list[AgentInfo]:
    roster = engine.services.roster
    if command.specs:
        return [planning.describe(*roster.resolve(spec)) for spec in command.specs]
    return [planning.describe(agent) for agent in roster.all().values()]


@handler
async def list_models(engine: Engine, command: ListModels) -> ModelList:
    prober = _prober(engine, command.agent, command.cwd, sandbox=command.sandbox)
    return await prober.list_models()


@handler
async def list_commands(engine: Engine, command: ListCommands) -> list[AgentCommand]:
    prober = _prober(engine, command.agent, command.cwd, sandbox=command.sandbox)
    return await prober.list_commands(trust_workspace=command.trust_workspace)


@handler
async def examine(engine: Engine, command: Examine) -> Health:
    from ...health import last_known, probes  # See the module's docstring.
    from ..probing import probe_turn  # See the module's docstring.

    store = engine.services.store
    prober = _prober(engine, command.agent, command.cwd, command.env, command.sandbox)
    health = await prober.inspect(command.timeout or probes.DEADLINE)
    if command.live and health.state not in ("missing", "slow", "unusable"):
        request = prober.live_request(command.model, command.timeout or probes.LIVE_DEADLINE)
        turn = await probe_turn(engine, prober.agent, request, probes.PROBE_PROMPT)
        probes.judge_live(health, prober.agent, turn)
    health.checked_at = time.time()

    # What comes of one call's own variables or model says nothing of the agent as it usually runs.
    has_failed_on_a_chosen_model = bool(command.model) and health.state == "failing"
    if health.path and not command.env and not has_failed_on_a_chosen_model:
        await in_thread(last_known.remember, store, prober.agent, health)
    await in_thread(last_known.add_turns, store, prober.agent, health)
    return health


@handler
def recall_health(engine: Engine, command: RecallHealth) -> list[Health]:
    from ...health import last_known  # See the module's docstring.

    known = engine.services.roster.all()
    agents = [known.get(name) or engine.services.roster.agent(name) for name in command.agents or known]
    return [last_known.recall(engine.services.store, agent) for agent in agents]


@handler
async def list_versions(engine: Engine, command: ListVersions) -> dict[str, str]:
    """Ask the agents for their versions, all at once. One that gives none is left out."""
    found: dict[str, str] = {}

    async def ask(name: str) -> None:
        with contextlib.suppress(AgentShellError):
            version = await _prober(engine, name, command.cwd).version()
            if version:
                found[name] = version

    async with task_group() as group:
        for name in set(command.agents):
            group.start_soon(ask, name)
    return found


@handler
async def describe_machine(engine: Engine, command: DescribeMachine) -> Environment:
    from ...health.environment import describe_environment  # See the module's docstring.
    from ...sandbox import choosing  # The UI starts faster without it.

    services = engine.services
    environment = await describe_environment(services.executor, directory(command.cwd), services.config.tools)
    sandbox = await in_thread(choosing.best_method, services.config, services.data)
    problem = None
    if sandbox is None:
        problem = await in_thread(choosing.why_none_works, services.config, services.data)
    return replace(environment, log=str(log_path(services.data)), sandbox=sandbox, sandbox_problem=problem)


@handler
def measure_disk(engine: Engine, command: MeasureDisk) -> DiskUse:
    from ...health import disk_use  # See the module's docstring.

    return disk_use.measure(engine.services.data)


@handler
def examine_store(engine: Engine, command: ExamineStore) -> StoreHealth:
    from ...health import store_check  # See the module's docstring.

    if command.repair:
        return store_check.repair(engine.services.store)
    return store_check.examine(engine.services.store)


def _agents_with_servers(engine: Engine, names: list[str]) -> list[Agent]:
    """Return the named agents, or else all those that are installed and can have MCP servers."""
    roster = engine.services.roster
    if names:
        return [roster.agent(name) for name in names]
    return [agent for agent in roster.all().values() if agent.adapter.mcp and planning.describe(agent).is_installed]


@handler
def list_mcp_servers(engine: Engine, command: ListMcpServers) -> list[AgentServers]:
    from ...health import mcp  # See the module's docstring.

    found = []
    for agent in _agents_with_servers(engine, command.agents):
        try:
            found.append(AgentServers(agent.name, mcp.list_servers(agent)))
        except AgentShellError as error:
            found.append(AgentServers(agent.name, [], str(error)))
    return found


@handler
async def add_mcp_server(engine: Engine, command: AddMcpServer) -> dict[str, str | None]:
    from ...health import mcp  # See the module's docstring.

    agents = _agents_with_servers(engine, command.agents)
    return await mcp.add_everywhere(engine.services.executor, agents, command.server)


@handler
async def remove_mcp_server(engine: Engine, command: RemoveMcpServer) -> dict[str, str | None]:
    from ...health import mcp  # See the module's docstring.

    agents = _agents_with_servers(engine, command.agents)
    return await mcp.remove_everywhere(engine.services.executor, agents, command.name, must_exist=bool(command.agents))
