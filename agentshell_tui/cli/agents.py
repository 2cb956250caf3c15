"""The commands that ask about the agents themselves: `doctor`, `agents`, `models` and `commands`."""

from typing import Any, NamedTuple

import click

from agentshell_core.client import health_report, local
from agentshell_core.client.client import Client, task_group
from agentshell_core.model.agents import ABILITIES, DEMO, OPTIONS, AgentInfo, abilities, capabilities
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.agents import (
    DescribeMachine,
    Examine,
    ExamineStore,
    ListAgents,
    ListCommands,
    ListModels,
)
from agentshell_core.model.config import Config
from agentshell_core.model.health import Environment, Health, StoreHealth
from agentshell_core.model.text import one_line

from . import output
from .calling import call, with_client
from .common import complete_agent, options


async def chosen_agents(client: Client, config: Config, specs: tuple[str, ...]) -> list[AgentInfo]:
    """Return the agents that the user has named, or else all but the demo."""
    distinct_specs = list(dict.fromkeys(config.expand(specs)))
    agents = await client.call(ListAgents(distinct_specs))
    if specs:
        return agents
    return [agent for agent in agents if agent.name != DEMO]


class _DoctorFindings(NamedTuple):
    """Holds all that `doctor` has found out."""

    cards: list[Health]
    environment: Environment
    store: StoreHealth


async def _examine_everything(client: Client, probes: list[Examine], folder: str, *, repair: bool) -> _DoctorFindings:
    """Probe the agents, the machine and the store, all at once."""
    store = None
    if repair:
        # The probes read the store, so it is repaired first.
        store = await client.call(ExamineStore(repair=True))
    cards: dict[int, Health] = {}

    async def examine(position: int) -> None:
        cards[position] = await client.call(probes[position])

    async with task_group() as group:
        for position in range(len(probes)):
            group.start_soon(examine, position)
        environment = await client.call(DescribeMachine(folder))
        if store is None:
            store = await client.call(ExamineStore())
    return _DoctorFindings([cards[position] for position in sorted(cards)], environment, store)


@click.command("doctor")
@options("agents cwd model")
@click.option("--live", is_flag=True, help="Also send each agent a trivial prompt. This costs tokens.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), metavar="SECONDS", help="For each probe.")
@click.option("--repair", is_flag=True, help="Set damaged records and a damaged store aside.")
def doctor_command(
    agents: tuple[str, ...], cwd: str | None, model: str | None, live: bool, timeout: float | None, repair: bool
) -> int:
    """Show what works, and how to fix what does not. Safe to paste into a bug report.

    \b
    Example:
      agentshell doctor -a claude --live
    """
    config = local.load_config()
    folder = absolute(cwd or ".")

    async def examine(client: Client) -> _DoctorFindings:
        chosen = await chosen_agents(client, config, agents)
        probes = [Examine(agent.name, folder, live, agent.model or model, timeout) for agent in chosen]
        return await _examine_everything(client, probes, folder, repair=repair)

    cards, environment, store = with_client(examine, config)
    data = health_report.without_secrets({"agents": cards, "environment": environment, "store": store}, config)
    if output.mode == "plain":
        output.say(health_report.bug_report(cards, environment, config))
        output.say()
        output.say(health_report.store_report(store))

    # Few users have every agent, so one that does not work is a failure only if it was asked for by name.
    problems = [f"{card.agent} is {card.state.replace('_', ' ')}" for card in cards if card.exception]
    if agents and problems:
        return output.fail(f"{', '.join(problems)}.", data)
    return output.succeed(data)


def _agent_data(agent: AgentInfo) -> dict[str, Any]:
    """Return an agent as `agents --json` gives it."""
    return {
        "agent": agent.name,
        "label": agent.label,
        "protocol": agent.protocol,
        "installed": agent.is_installed,
        "verified": agent.tested_version is not None,
        "tested_version": agent.tested_version,
        "oldest_version": agent.oldest_version,
        "options": {option: option in agent.options for option in OPTIONS},
        "abilities": {ability: ability in agent.abilities for ability in ABILITIES},
        "efforts": agent.efforts or None,
    }


def _options_table(agents: list[AgentInfo]) -> str:
    """Return the table of the options that each agent can honour, with a column that says whether it is installed."""
    header, *rows = capabilities(agents)
    table = [[header[0], "installed", *header[1:]]]
    for agent, row in zip(agents, rows, strict=True):
        installed = "yes" if agent.is_installed else "no"
        table.append([row[0], installed, *row[1:]])
    return output.table(table)


@click.command("agents")
@options("")
def agents_command() -> int:
    """List the agents, and the options that each can honour.

    \b
    Example:
      agentshell agents
    """
    agents = call(ListAgents())
    lines = [
        _options_table(agents),
        "",
        output.table(abilities({agent.name: agent.abilities for agent in agents})),
        "Every agent can plan first and undo a turn. One that cannot rewind is told the transcript.",
        "",
    ]
    lines += [f"{agent.name} efforts: {', '.join(agent.efforts)}" for agent in agents if agent.efforts]
    return output.succeed({"agents": [_agent_data(agent) for agent in agents]}, "\n".join(lines))


@click.command("models")
@click.argument("name", metavar="AGENT", shell_complete=complete_agent)
@options("cwd")
def models_command(name: str, cwd: str | None) -> int:
    """List the models that an agent's CLI knows. Any other name passes through too.

    \b
    Example:
      agentshell models codex
    """
    (agent,) = call(ListAgents([name]))
    listed = call(ListModels(agent.name, absolute(cwd or ".")))
    text = "\n".join(listed.models)
    if not listed.models:
        text = f"{agent.name} lists no models. Is it signed in? See: agentshell doctor -a {agent.name}"
    return output.succeed({"agent": agent.name, "models": listed.models, "efforts": listed.efforts or None}, text)


@click.command("commands")
@click.argument("name", metavar="AGENT", shell_complete=complete_agent)
@options("cwd trust_workspace")
def commands_command(name: str, cwd: str | None, trust_workspace: bool | None) -> int:
    """List an agent's own commands and skills. A prompt that starts with /NAME runs one.

    \b
    Example:
      agentshell commands claude
    """
    (agent,) = call(ListAgents([name]))
    commands = call(ListCommands(agent.name, absolute(cwd or "."), bool(trust_workspace)))
    rows = [[f"/{each.name}", one_line(each.description, 90)] for each in commands]
    text = output.table(rows) if rows else f"{agent.name} lists no commands."
    return output.succeed({"agent": agent.name, "commands": commands}, text)
