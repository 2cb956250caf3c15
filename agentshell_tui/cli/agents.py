"""`agentshell policy`, `doctor`, `agents` and `models`."""

import asyncio
from typing import Any

import click

from agentshell_core import planning
from agentshell_core.agents.adapter import OPTIONS, Agent
from agentshell_core.agents.capabilities import capabilities
from agentshell_core.config import Config
from agentshell_core.health import probes, report, store_check
from agentshell_core.health.environment import Environment, describe_environment
from agentshell_core.options import directory, policy_with
from agentshell_core.policy.rules import Policy
from agentshell_core.policy.saved import import_claude, save_policy
from agentshell_core.request import Request

from . import output
from .common import RULES, complete_agent, given, open_catalog, options, until_signal

_MARKS = {"enforced": "✓", "partial": "◐", "unenforced": "✗"}


def _chosen(config: Config, specs: tuple[str, ...]) -> list[tuple[Agent, str | None]]:
    everyone = [name for name in config.all_agents() if name != "demo"]
    return [config.agent(spec) for spec in dict.fromkeys(config.expand(specs) or everyone)]


@click.command("policy")
@options(f"agents cwd {RULES} check")
@click.option("--import-claude", "imports", is_flag=True, help="Start from your Claude Code allow and deny lists.")
@click.option("--save", metavar="NAME", help="Save the policy under this name.")
def policy_command(
    agents: tuple[str, ...], cwd: str | None, check: str | None, imports: bool, save: str | None, **rest: Any
) -> int:
    """Show what each agent really enforces of an access level and rules.

    \b
    Example:
      agentshell policy --access full --deny edit
    """
    config, folder = open_catalog().config, directory(cwd or ".")
    chosen = list({agent.name: agent for agent, _ in _chosen(config, agents)}.values())
    base, skipped = import_claude(folder) if imports else (Policy(), [])
    named = given(rest | {"policy": rest["policy"] or (None if imports else config.policy)})
    policy = policy_with(base, named, adding=imports)
    if save is not None:
        save_policy(save, policy)
    policy, warnings = planning.with_repository(policy, folder)
    columns = [
        planning.enforcement(agent, Request(cwd=folder, policy=policy, check=check or config.check)) for agent in chosen
    ]
    warnings += [f"Not imported: {entry}." for entry in skipped]
    lines = [[cells[0].rule, *(f"{_MARKS[c.level]} {c.level}" for c in cells)] for cells in zip(*columns, strict=True)]
    holes: dict[str, list[str]] = {}
    for row in (row for cells in zip(*columns, strict=True) for row in cells if row.level != "enforced"):
        fix = f" Close it with --deny {row.fix}." if row.fix else ""
        holes.setdefault(f"{_MARKS[row.level]} {row.rule} on \0: {row.reason}.{fix}", []).append(row.agent)
    notes = [text.replace("\0", ", ".join(names), 1) for text, names in holes.items()] + warnings
    text = "\n".join([output.table([["", *(agent.name for agent in chosen)], *lines]), "", *notes]).rstrip()
    text += f"\nSaved as {save}." if save else ""
    return output.succeed({"enforcement": [row for rows in columns for row in rows], "warnings": warnings}, text)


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
    catalog, folder = open_catalog(), directory(cwd or ".")
    chosen = _chosen(catalog.config, agents)
    store = store_check.repair(catalog.store) if repair else store_check.examine(catalog.store)

    async def examine(agent: Agent, wanted: str | None) -> probes.Health:
        health = await probes.inspect(agent, folder, catalog.store, timeout=timeout or probes.DEADLINE)
        if live:
            await probes.probe_live(
                health, agent, wanted or model, folder, catalog.store, {}, timeout or probes.LIVE_DEADLINE
            )
        return health

    async def examine_all() -> tuple[list[probes.Health], Environment]:
        cards = asyncio.gather(*(examine(*each) for each in chosen))
        return await asyncio.gather(cards, describe_environment(folder, catalog.config.tools))

    cards, environment = until_signal(examine_all())
    known = [agent for agent, _ in chosen]
    data = report.without_secrets({"agents": cards, "environment": environment, "store": store}, known)
    if output.mode == "plain":
        output.say(f"{report.bug_report(cards, environment, known)}\n\n{report.store_report(store)}")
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
    agents = list(open_catalog().config.all_agents().values())
    found = [planning.locate(agent, planning.environment(agent)) is not None for agent in agents]
    data = [
        {
            "agent": agent.name,
            "label": agent.adapter.label,
            "protocol": agent.adapter.protocol,
            "installed": installed,
            "verified": agent.adapter.tested_version is not None,
            "tested_version": agent.adapter.tested_version,
            "options": {option: option in agent.adapter.options for option in OPTIONS},
            "efforts": agent.adapter.efforts or None,
        }
        for agent, installed in zip(agents, found, strict=True)
    ]
    cells = ["installed", *("yes" if each else "no" for each in found)]
    rows = [[row[0], cell, *row[1:]] for row, cell in zip(capabilities(agents), cells, strict=True)]
    efforts = [f"{agent.name} efforts: {', '.join(agent.adapter.efforts)}" for agent in agents if agent.adapter.efforts]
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
    agent, _ = open_catalog().config.agent(name)
    models = until_signal(probes.list_models(agent, directory(cwd or ".")))
    nothing = f"{agent.name} lists no models. Is it signed in? See: agentshell doctor -a {agent.name}"
    return output.succeed({"agent": agent.name, "models": models}, "\n".join(models) or nothing)
