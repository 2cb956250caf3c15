"""`agentshell policy` and `policy test`."""

from typing import Any

import click

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.rules import BuildPolicy, JudgeCall, RatePolicy, SavePolicy
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement, Level

from . import output
from .agents import chosen_agents
from .calling import with_client
from .common import RULES, given, options

_MARKS: dict[Level, str] = {"enforced": "✓", "partial": "◐", "unenforced": "✗"}


def _holes(rules: list[tuple[Enforcement, ...]]) -> list[str]:
    """One line for each way round a rule, with the agents that have it."""
    agents_by_hole: dict[tuple[Level, str, str, str | None], list[str]] = {}
    for row in (row for cells in rules for row in cells if row.level != "enforced"):
        agents_by_hole.setdefault((row.level, row.rule, row.reason, row.fix), []).append(row.agent)
    return [
        f"{_MARKS[level]} {rule} on {', '.join(agents)}: {reason}." + (f" Close it with --deny {fix}." if fix else "")
        for (level, rule, reason, fix), agents in agents_by_hole.items()
    ]


@click.group("policy", invoke_without_command=True)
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


@policy_command.command("test")
@click.argument("subject", metavar="KIND:SUBJECT")
@options(f"cwd {RULES}")
@click.pass_context
def test_command(context: click.Context, /, subject: str, **own: Any) -> int:
    """Show the decision on one command, path or URL, and the rule that makes it. Nothing runs.

    \b
    Example:
      agentshell policy test 'bash:git push origin' --policy careful
    """
    before = context.parent.params if context.parent else {}  # Options may stand on either side of `test`.
    flags = {
        name: before[name] + value if isinstance(value, tuple) else value or before[name] for name, value in own.items()
    }
    folder = absolute(flags.pop("cwd") or ".")

    async def judge(client: Client) -> int:
        policy, _ = await client.call(BuildPolicy(folder, given(flags), before["imports"]))
        warnings = (await client.call(RatePolicy(policy, [], folder))).warnings
        decision = await client.call(JudgeCall(subject, policy, folder))
        data = {"decision": decision.verdict, "rule": decision.rule, "warnings": warnings}
        return output.succeed(data, "\n".join([f"{decision.verdict}, by {decision.rule}", *warnings]))

    return with_client(judge, local.load_config())
