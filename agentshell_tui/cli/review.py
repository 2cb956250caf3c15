"""`agentshell review`."""

from typing import Any

import click
import msgspec

from agentshell_core.compare import review
from agentshell_core.errors import UsageError
from agentshell_core.options import directory
from agentshell_core.run import Run

from . import output
from .common import given, one_agent, open_catalog, options, until_signal
from .progress import Progress, conclude


@click.command("review")
@click.argument("focus", default="")
@click.option("--base", metavar="REF", help="Everything since your branch left REF.")
@click.option("--commit", metavar="SHA", help="One commit.")
@click.option("--session", metavar="ID", help="What a session changed.")
@options("agents cwd model effort deny best_effort ephemeral budget timeout idle_timeout trust_workspace trace")
def review_command(
    focus: str,
    base: str | None,
    commit: str | None,
    session: str | None,
    agents: tuple[str, ...],
    cwd: str | None,
    **rest: Any,
) -> int:
    """Have an agent review your uncommitted changes, read-only. Resume it to ask more.

    \b
    Example:
      agentshell review -a codex --base main "error handling"
    """
    if sum(each is not None for each in (base, commit, session)) > 1:
        raise UsageError("Give only one of --base, --commit and --session.")
    catalog = open_catalog()
    if session is None:
        folder = directory(cwd or ".")
        diff = review.diff_to_review(folder, base, commit)
    else:
        record = catalog.get(session)
        folder, diff = review.session_diff(catalog, record)
    run = Run(catalog, one_agent(catalog, agents), folder, review.review_prompt(diff, focus), given(rest))
    review.make_reviewer(run.session, f"Review of {session or commit or base or 'uncommitted changes'}")
    progress = Progress() if output.mode == "plain" else lambda _: None
    result, findings = review.read_findings(until_signal(run.drive(progress)))
    if output.mode == "plain":
        lines = [
            f"{each.file or '–'}:{each.line or '–'}: {each.severity or '–'}: {each.message}" for each in findings or []
        ]
        output.say(result.response if findings is None else "\n".join(lines) or "No findings.")
    return conclude(result, msgspec.to_builtins(result) | {"findings": findings})
