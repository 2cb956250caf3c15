"""`agentshell policy`, `doctor`, `agents` and `models`."""

from typing import Any

import click

from agentshell_core.client import health_report, local
from agentshell_core.client.client import Client, task_group
from agentshell_core.model.agents import DEMO, OPTIONS, AgentInfo, capabilities
from agentshell_core.model.commands.agents import (
    DescribeMachine,
    Examine,
    ExamineStore,
    ListAgents,
    ListModels,
    ListVersions,
)
from agentshell_core.model.commands.rules import BuildPolicy, RatePolicy, SavePolicy
from agentshell_core.model.config import Config
from agentshell_core.model.health import Environment, Health, StoreHealth
from agentshell_core.model.options import absolute
from agentshell_core.model.result import Enforcement, Level

from . import output
from .calling import call, with_client
from .common import RULES, complete_agent, given, options

_MARKS: dict[Level, str] = {"enforced": "✓", "partial": "◐", "unenforced": "✗"}


async def _chosen(client: Client, config: Config, specs: tuple[str, ...]) -> list[AgentInfo]:
    """The named agents, or else all but the demo."""
    agents = await client.call(ListAgents(list(dict.fromkeys(config.expand(specs)))))
    return [agent for agent in agents if specs or agent.name != DEMO]


def _holes(rules: list[tuple[Enforcement, ...]]) -> list[str]:
    """One line for each way round a rule, with the agents that have it."""
    agents_by_hole: dict[tuple[Level, str, str, str | None], list[str]] = {}
    for row in (row for cells in rules for row in cells if row.level != "enforced"):
        agents_by_hole.setdefault((row.level, row.rule, row.reason, row.fix), []).append(row.agent)
    return [
        f"{_MARKS[level]} {rule} on {', '.join(agents)}: {reason}." + (f" Close it with --deny {fix}." if fix else "")
        for (level, rule, reason, fix), agents in agents_by_hole.items()
    ]


@click.command("policy")
@options(f"agents cwd {RULES} check")
@click.option("--import-claude", "imports", is_flag=True, help="Start from your Claude Code allow and deny lists.")
@click.option("--save", metavar="NAME", help="Save the policy under this name.")
def policy_command(
    agents: tuple[str, ...], cwd: str | None, check: str | None, imports: bool, save: str | None, **request_flags: Any
) -> int:
    """Show what each agent really enforces of an access level and rules.

    \b
    Example:
      agentshell policy --access full --deny edit
    """
    config, folder = local.load_config(), absolute(cwd or ".")

    async def rate(client: Client) -> int:
        names = list(dict.fromkeys(agent.name for agent in await _chosen(client, config, agents)))
        policy, skipped = await client.call(BuildPolicy(folder, given(request_flags), imports))
        if save is not None:
            await client.call(SavePolicy(save, policy))
        versions = await client.call(ListVersions(names, folder))
        rating = await client.call(RatePolicy(policy, names, folder, check or config.check, versions=versions))
        warnings = rating.warnings + [f"Not imported: {entry}." for entry in skipped]
        rules = list(zip(*rating.rows, strict=True))
        lines = [[cells[0].rule, *(f"{_MARKS[cell.level]} {cell.level}" for cell in cells)] for cells in rules]
        text = "\n".join([output.table([["", *names], *lines]), "", *_holes(rules), *warnings]).rstrip()
        text += f"\nSaved as {save}." if save else ""
        return output.succeed(
            {"enforcement": [row for rows in rating.rows for row in rows], "warnings": warnings}, text
        )

    return with_client(rate, config)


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
        chosen = await _chosen(client, config, agents)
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
            "efforts": agent.efforts or None,
        }
        for agent in agents
    ]
    cells = ["installed", *("yes" if agent.is_installed else "no" for agent in agents)]
    rows = [[row[0], cell, *row[1:]] for row, cell in zip(capabilities(agents), cells, strict=True)]
    efforts = [f"{agent.name} efforts: {', '.join(agent.efforts)}" for agent in agents if agent.efforts]
    return output.succeed({"agents": data}, "\n".join([output.table(rows), "", *efforts]))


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
