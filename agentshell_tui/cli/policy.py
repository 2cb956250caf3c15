"""This module holds the commands `agentshell policy`, `policy test` and `policy verify`."""

from typing import Any

import click
from msgspec.structs import replace

from agentshell_core.client import local
from agentshell_core.client.client import Client, task_group
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.rules import (
    BuildPolicy,
    JudgeCall,
    RatePolicy,
    SavePolicy,
    Verification,
    VerifyPolicy,
)
from agentshell_core.model.commands.trust import InspectTrust
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement, EnforcementLevel
from agentshell_core.model.rule_words import what_agents_may_do
from agentshell_core.model.rules import Policy

from . import output
from .agents import chosen_agents
from .calling import with_client
from .common import given, options

_MARKS: dict[EnforcementLevel, str] = {"enforced": "✓", "partial": "◐", "unenforced": "✗"}


def _report(titles: list[str], rows_by_agent: list[list[Enforcement]], is_sandboxed: bool) -> list[str]:
    """Return a table with a column for each agent, and below it a line for each way round a rule."""
    table = [["", *titles]]
    all_cells: list[Enforcement] = []
    for cells in zip(*rows_by_agent, strict=True):
        table.append([cells[0].rule, *map(_cell_text, cells)])
        all_cells += cells
    return [output.table(table), "", *_ways_round(all_cells, is_sandboxed)]


def _cell_text(cell: Enforcement) -> str:
    text = f"{_MARKS[cell.level]} {cell.level}"
    if cell.verified:
        text += f", {cell.verified}"
    return text


def _ways_round(cells: list[Enforcement], is_sandboxed: bool) -> list[str]:
    """Return one line for each way round a rule, with the agents that have it."""
    agents_by_way: dict[Enforcement, list[str]] = {}
    for cell in cells:
        if cell.level != "enforced" or cell.verified == "untested":
            agents_by_way.setdefault(replace(cell, agent=""), []).append(cell.agent)

    lines = []
    for way, agents in agents_by_way.items():
        line = f"{_MARKS[way.level]} {way.rule} on {', '.join(agents)}: {way.reason}."
        fixes = []
        if way.sandbox_closes and not is_sandboxed:
            fixes.append("--sandbox")
        if way.fix:
            fixes.append(f"--deny {way.fix}")
        if fixes:
            line += f" Close it with {' or '.join(fixes)}."
        lines.append(line)
    return lines


def _with_outer_flags(context: click.Context, own_flags: dict[str, Any]) -> dict[str, Any]:
    """Merge a subcommand's flags with those that stand before it, since options may be on either side."""
    assert context.parent
    outer_flags = context.parent.params
    merged = {"imports": outer_flags["imports"]}
    for name, value in own_flags.items():
        if isinstance(value, tuple):
            merged[name] = outer_flags[name] + value
        elif value is None:
            merged[name] = outer_flags[name]
        else:
            merged[name] = value
    return merged


@click.group("policy", invoke_without_command=True)
@options("agents cwd check", "policy")
@click.option("--import-claude", "imports", is_flag=True, help="Start from your Claude Code allow and deny lists.")
@click.option("--save", metavar="NAME", help="Save the policy under this name.")
@click.option("--force", is_flag=True, help="With --save: replace another policy of that name.")
def policy_command(
    agents: tuple[str, ...],
    cwd: str | None,
    check: str | None,
    imports: bool,
    save: str | None,
    force: bool,
    **request_flags: Any,
) -> int:
    """Show what each agent really enforces of an access level and rules.

    \b
    Example:
      agentshell policy --access full --deny edit
    """
    if click.get_current_context().invoked_subcommand:
        if save is not None:
            raise UsageError("--save goes with agentshell policy alone.")
        return 0
    config = local.load_config()
    folder = absolute(cwd or ".")
    rule_options = given(request_flags)

    async def rate(client: Client) -> int:
        names = list(dict.fromkeys(agent.name for agent in await chosen_agents(client, config, agents)))
        policy, skipped = await client.call(BuildPolicy(folder, rule_options, imports))
        if save is not None:
            # `--policy mine --deny x --save mine` only adds to that policy, so nothing is lost.
            extends_itself = not imports and (rule_options.policy or "").strip().lower() == save.strip().lower()
            await client.call(SavePolicy(save, policy, replaces=force or extends_itself))
        versions = await client.call(ListVersions(names, folder))
        usual_check = (await client.call(InspectTrust(folder))).check
        rating = await client.call(
            RatePolicy(policy, names, folder, check or usual_check, versions=versions, in_worktree=bool(check))
        )
        warnings = rating.warnings + [f"Not imported: {entry}." for entry in skipped]
        summary = what_agents_may_do(rating.policy, runs_check=rating.runs_check)
        if any(row.level != "enforced" for rows in rating.rows for row in rows):
            summary += " Not all of this is enforced."
        text = "\n".join([summary, "", *_report(names, rating.rows, policy.sandbox), *warnings]).rstrip()
        if save:
            text += f"\nSaved as {save}."
        all_rows = [row for rows in rating.rows for row in rows]
        return output.succeed({"enforcement": all_rows, "warnings": warnings}, text)

    return with_client(rate, config)


@policy_command.command("test")
@click.argument("subject", metavar="KIND:SUBJECT")
@options("cwd", "policy")
@click.pass_context
def test_command(context: click.Context, /, subject: str, **own: Any) -> int:
    """Show the decision on one command, path or URL, and the rule that makes it. Nothing runs.

    \b
    Example:
      agentshell policy test 'bash:git push origin' --policy careful
    """
    flags = _with_outer_flags(context, own)
    imports = flags.pop("imports")
    folder = absolute(flags.pop("cwd") or ".")

    async def judge(client: Client) -> int:
        policy, _ = await client.call(BuildPolicy(folder, given(flags), imports))
        warnings = (await client.call(RatePolicy(policy, [], folder))).warnings
        decision = await client.call(JudgeCall(subject, policy, folder))
        data = {"decision": decision.verdict, "rule": decision.rule, "warnings": warnings}
        return output.succeed(data, "\n".join([f"{decision.verdict}, by {decision.rule}", *warnings]))

    return with_client(judge, local.load_config())


@policy_command.command("verify")
@options("agents cwd check", "policy")
@click.pass_context
def verify_command(context: click.Context, /, **own: Any) -> int:
    """Have the installed CLIs try to break these rules, against a scripted model. It needs no account.

    Each runs in a throw-away home, and tries each forbidden action directly and through a script. A row that breaks is
    lowered for that version of the CLI.

    \b
    Example:
      agentshell policy verify --access full --deny read:.env --sandbox
    """
    config = local.load_config()
    flags = _with_outer_flags(context, own)
    specs = flags.pop("agents")
    imports = flags.pop("imports")
    check = flags.pop("check")
    folder = absolute(flags.pop("cwd") or ".")

    async def verify_all(client: Client) -> tuple[Policy, dict[str, Verification]]:
        agents = [each for each in await chosen_agents(client, config, specs) if specs or each.is_installed]
        policy, _ = await client.call(BuildPolicy(folder, given(flags), imports))
        usual_check = (await client.call(InspectTrust(folder))).check
        found: dict[str, Verification] = {}

        async def verify(name: str) -> None:
            found[name] = await client.call(VerifyPolicy(policy, name, folder, check or usual_check))

        async with task_group() as group:
            for name in dict.fromkeys(each.name for each in agents):
                group.start_soon(verify, name)
        return policy, {each.name: found[each.name] for each in agents}

    policy, found = with_client(verify_all, config)
    if not found:
        raise UsageError("No agent is installed. See: agentshell doctor")
    rows = [each.rows for each in found.values()]
    titles = [f"{name} {each.version or ''}".strip() for name, each in found.items()]
    data = {
        "enforcement": [row for own_rows in rows for row in own_rows],
        "versions": {name: each.version for name, each in found.items()},
    }
    text = "\n".join(_report(titles, rows, policy.sandbox)).rstrip()
    failures = [f"{row.rule} on {row.agent}" for each in found.values() for row in each.failures]
    if failures:
        return output.fail(f"Broken, and lowered from now on: {', '.join(failures)}.", data, text=text)
    return output.succeed(data, text)
