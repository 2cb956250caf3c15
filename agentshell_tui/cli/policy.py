"""`agentshell policy`, `policy test` and `policy verify`."""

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
from agentshell_core.model.rules import Policy

from . import output
from .agents import chosen_agents
from .calling import with_client
from .common import given, options

_MARKS: dict[EnforcementLevel, str] = {"enforced": "✓", "partial": "◐", "unenforced": "✗"}


def _holes(rules: list[tuple[Enforcement, ...]], is_sandboxed: bool) -> list[str]:
    """One line for each way round a rule, with the agents that have it."""
    agents_by_hole: dict[Enforcement, list[str]] = {}
    for row in (row for cells in rules for row in cells if row.level != "enforced" or row.verified == "untested"):
        agents_by_hole.setdefault(replace(row, agent=""), []).append(row.agent)
    lines = []
    for row, agents in agents_by_hole.items():
        sandbox_would_help = row.sandbox_closes and not is_sandboxed
        fixes = ["--sandbox"] * sandbox_would_help + [f"--deny {row.fix}"] * bool(row.fix)
        advice = f" Close it with {' or '.join(fixes)}." if fixes else ""
        lines.append(f"{_MARKS[row.level]} {row.rule} on {', '.join(agents)}: {row.reason}.{advice}")
    return lines


def _table(names: list[str], rows: list[list[Enforcement]], is_sandboxed: bool) -> list[str]:
    """`rows` has a list for each agent."""
    rules = list(zip(*rows, strict=True))
    lines = [
        [
            cells[0].rule,
            *(", ".join(filter(None, [f"{_MARKS[each.level]} {each.level}", each.verified])) for each in cells),
        ]
        for cells in rules
    ]
    return [output.table([["", *names], *lines]), "", *_holes(rules, is_sandboxed)]


def _with_outer_flags(context: click.Context, own: dict[str, Any]) -> dict[str, Any]:
    """Options may stand on either side of the subcommand."""
    before = context.parent.params if context.parent else {}
    return {
        name: before[name] + value if isinstance(value, tuple) else before[name] if value is None else value
        for name, value in own.items()
    }


@click.group("policy", invoke_without_command=True)
@options("agents cwd check", "policy")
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
    if click.get_current_context().invoked_subcommand:
        if save is not None:
            raise UsageError("--save goes with agentshell policy alone.")
        return 0
    config, folder = local.load_config(), absolute(cwd or ".")

    async def rate(client: Client) -> int:
        names = list(dict.fromkeys(agent.name for agent in await chosen_agents(client, config, agents)))
        policy, skipped = await client.call(BuildPolicy(folder, given(request_flags), imports))
        if save is not None:
            await client.call(SavePolicy(save, policy))
        versions = await client.call(ListVersions(names, folder))
        usual_check = (await client.call(InspectTrust(folder))).check
        rating = await client.call(
            RatePolicy(policy, names, folder, check or usual_check, versions=versions, in_worktree=bool(check))
        )
        warnings = rating.warnings + [f"Not imported: {entry}." for entry in skipped]
        text = "\n".join([*_table(names, rating.rows, policy.sandbox), *warnings]).rstrip()
        text += f"\nSaved as {save}." if save else ""
        return output.succeed(
            {"enforcement": [row for rows in rating.rows for row in rows], "warnings": warnings}, text
        )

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
    flags = _with_outer_flags(context, own | {"imports": None})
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
    config, flags = local.load_config(), _with_outer_flags(context, own | {"imports": None})
    specs, imports, check = flags.pop("agents"), flags.pop("imports"), flags.pop("check")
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
        "versions": {n: v.version for n, v in found.items()},
    }
    text = "\n".join(_table(titles, rows, policy.sandbox)).rstrip()
    if failures := [f"{row.rule} on {row.agent}" for each in found.values() for row in each.failures]:
        return output.fail(f"Broken, and lowered from now on: {', '.join(failures)}.", data, text=text)
    return output.succeed(data, text)
