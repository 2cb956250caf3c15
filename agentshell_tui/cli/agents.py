"""`agentshell doctor`, `agents`, `models` and `commands`."""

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
    """The named agents, or else all but the demo."""
    agents = await client.call(ListAgents(list(dict.fromkeys(config.expand(specs)))))
    return [agent for agent in agents if specs or agent.name != DEMO]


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
    config, folder = local.load_config(), absolute(cwd or ".")

    async def examine_all(client: Client) -> tuple[list[Health], Environment, StoreHealth]:
        chosen = await chosen_agents(client, config, agents)
        store = await client.call(ExamineStore(repair=True)) if repair else None
        found: dict[AgentInfo, Health] = {}

        async def examine(agent: AgentInfo) -> None:
            found[agent] = await client.call(Examine(agent.name, folder, live, agent.model or model, timeout))

        async with task_group() as group:
            for agent in chosen:
                group.start_soon(examine, agent)
            machine = await client.call(DescribeMachine(folder))
            store = store or await client.call(ExamineStore())
        return [found[agent] for agent in chosen], machine, store

    cards, environment, store = with_client(examine_all, config)
    data = health_report.without_secrets({"agents": cards, "environment": environment, "store": store}, config)
    if output.mode == "plain":
        output.say(f"{health_report.bug_report(cards, environment, config)}\n\n{health_report.store_report(store)}")
    if agents and (bad := [f"{each.agent} is {each.state.replace('_', ' ')}" for each in cards if each.exception]):
        return output.fail(f"{', '.join(bad)}.", data)
    return output.succeed(data)


@click.command("agents")
@options("")
def agents_command() -> int:
    """List the agents, and the options that each can honour.

    \b
    Example:
      agentshell agents
    """
    agents = call(ListAgents())
    data = [
        {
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
        for agent in agents
    ]
    cells = ["installed", *("yes" if agent.is_installed else "no" for agent in agents)]
    rows = [[row[0], cell, *row[1:]] for row, cell in zip(capabilities(agents), cells, strict=True)]
    efforts = [f"{agent.name} efforts: {', '.join(agent.efforts)}" for agent in agents if agent.efforts]
    in_a_session = output.table(abilities({agent.name: agent.abilities for agent in agents}))
    for_all = "Every agent can plan first and undo a turn. One that cannot rewind is told the transcript."
    return output.succeed({"agents": data}, "\n".join([output.table(rows), "", in_a_session, for_all, "", *efforts]))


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
    models = listed.models
    nothing = f"{agent.name} lists no models. Is it signed in? See: agentshell doctor -a {agent.name}"
    return output.succeed(
        {"agent": agent.name, "models": models, "efforts": listed.efforts or None}, "\n".join(models) or nothing
    )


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
