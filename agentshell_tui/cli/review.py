"""This module holds `agentshell review`, which has an agent read a diff and list its findings."""

from typing import Any

import click
import msgspec
from msgspec.structs import replace

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.client.conversation import converse, solo_task
from agentshell_core.model import review
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.rules import BuildPolicy, ScreenExcerpts
from agentshell_core.model.commands.work import DiffToReview
from agentshell_core.model.disclosure import Excerpt, Screened
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Event, Notice
from agentshell_core.model.result import Result
from agentshell_core.model.rules import parse_rules

from . import output
from .calling import with_client
from .common import given, one_agent, options
from .progress import Progress, conclude


@click.command("review")
@click.argument("focus", default="")
@click.option("--base", metavar="REF", help="Everything since your branch left REF.")
@click.option("--commit", metavar="SHA", help="One commit.")
@click.option("--session", metavar="ID", help="What a session changed.")
@options("agents cwd", "review")
def review_command(
    focus: str,
    base: str | None,
    commit: str | None,
    session: str | None,
    agents: tuple[str, ...],
    cwd: str | None,
    **request_flags: Any,
) -> int:
    """Have an agent review your uncommitted changes, read-only. Resume it to ask more.

    \b
    Example:
      agentshell review -a codex --base main "error handling"
    """
    targets = [each for each in (base, commit, session) if each is not None]
    if len(targets) > 1:
        raise UsageError("Give only one of --base, --commit and --session.")
    config = local.load_config()
    agent = one_agent(config, agents)
    request_options = given(request_flags)
    if any(rule.kind != "read" for rule in parse_rules(request_options.allow or ())):
        raise UsageError("A review only reads, so --allow takes only rules such as read:.env here.")
    title = f"Review of {session or commit or base or 'uncommitted changes'}"
    progress = Progress()

    def show(_: object, event: Event) -> None:
        if output.mode == "plain":
            progress(event)

    async def run_review(client: Client) -> tuple[Result, Screened]:
        here = absolute(cwd or ".")
        folder, diff = await client.call(DiffToReview(here, base, commit, session))
        policy, _ = await client.call(BuildPolicy(folder, request_options))
        reading_policy = replace(policy, access="inspect")  # A reviewer only reads, whatever the config's policy says.
        screened_diff = await client.call(ScreenExcerpts([Excerpt(diff)], reading_policy, folder, here))
        prompt = review.review_prompt(screened_diff, focus)
        if screened_diff.note:
            show(None, Notice(screened_diff.note))

        task = solo_task(folder, request_options)
        async with converse(client, task, agent, role="reviewer", title=title, on_event=show) as conversation:
            return await conversation.turn(prompt), screened_diff

    result, screened_diff = with_client(run_review, config)
    result, findings = review.read_findings(result)
    if output.mode == "plain":
        output.say(_in_words(result, findings))
    return conclude(result, msgspec.to_builtins(result) | {"findings": findings, "left_out": screened_diff.left_out})


def _in_words(result: Result, findings: list[review.Finding] | None) -> str:
    """Return a line for each finding, or the agent's whole answer if that holds no list of them."""
    if findings is None:
        return result.response
    if not findings:
        return "No findings."
    lines = [f"{each.file or '–'}:{each.line or '–'}: {each.severity or '–'}: {each.message}" for each in findings]
    return "\n".join(lines)
