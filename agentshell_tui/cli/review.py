"""`agentshell review`."""

from typing import Any

import click
import msgspec

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.client.conversation import converse, solo_task
from agentshell_core.model import review
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.work import DiffToReview
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Event
from agentshell_core.model.result import Result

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
    if sum(each is not None for each in (base, commit, session)) > 1:
        raise UsageError("Give only one of --base, --commit and --session.")
    config, progress = local.load_config(), Progress()
    spec, title = one_agent(config, agents), f"Review of {session or commit or base or 'uncommitted changes'}"

    def show(_: object, event: Event) -> None:
        if output.mode == "plain":
            progress(event)

    async def ask(client: Client) -> Result:
        folder, diff = await client.call(DiffToReview(absolute(cwd or "."), base, commit, session))
        prompt, task = review.review_prompt(diff, focus), solo_task(folder, given(request_flags))
        async with converse(client, task, spec, role="reviewer", title=title, on_event=show) as conversation:
            return await conversation.turn(prompt)

    result, findings = review.read_findings(with_client(ask, config))
    if output.mode == "plain":
        lines = [
            f"{each.file or '–'}:{each.line or '–'}: {each.severity or '–'}: {each.message}" for each in findings or []
        ]
        output.say(result.response if findings is None else "\n".join(lines) or "No findings.")
    return conclude(result, msgspec.to_builtins(result) | {"findings": findings})
