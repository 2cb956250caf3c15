"""`agentshell compare` and `check`."""

import shlex
from typing import Any

import click

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.client.comparing import Contestants, run_comparison
from agentshell_core.model import scoreboard
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.work import CheckAgain, SuggestCheck
from agentshell_core.model.comparison import Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Notice, Prompt
from agentshell_core.model.ranking import SUMMARY
from agentshell_core.model.updates import SessionEvent, SessionIdle, Update
from agentshell_core.model.views import SessionView, TaskView

from . import output
from .calling import call, with_client
from .common import REQUEST, given, options, read_prompt
from .progress import Progress


class _Reporter:
    """Each agent's progress on stderr, and what there is to show if the comparison is interrupted."""

    def __init__(self) -> None:
        self.task: TaskView | None = None
        self._progress: dict[str, tuple[SessionView, Progress]] = {}
        self._noted: set[str] = set()

    def __call__(self, task: TaskView, update: Update) -> None:
        if self.task is None:
            self.task = task
            self._progress = {each.id: (each, Progress(f"[{each.label}] ")) for each in task.sessions}
        if isinstance(update, SessionEvent):
            session, progress = self._progress[update.session]
            if isinstance(update.event, Prompt):
                progress.note(f"started in {session.request.cwd}")
            if isinstance(update.event, Notice) and update.event.text in task.comparison.notes:
                self._note_once(update.event.text)
            else:
                progress(update.event)
        elif isinstance(update, SessionIdle):
            candidate = task.comparison.candidates.get(update.session)
            if candidate and candidate.check:
                self._progress[update.session][1].note(f"check {candidate.check.verdict}")

    def _note_once(self, text: str) -> None:
        """What is said of one worktree is mostly true of all."""
        if text not in self._noted:
            self._noted.add(text)
            output.note(f"note: {text}")

    @property
    def worktrees(self) -> list[str]:
        return [session.record.worktree for session, _ in self._progress.values() if session.record.worktree]


def _scoreboard(comparison: Comparison) -> str:
    ranked = comparison.ranked()
    rows = [[*scoreboard.row(comparison, each), each.result.id] for each in ranked]
    lines = [output.table([[*scoreboard.HEADER, "Id"], *rows]), "", comparison.why() or SUMMARY, *comparison.caveats()]
    lines += [f"{each.label}: {remark}" for each in ranked for remark in scoreboard.remarks(each)]
    if ranked[0].good and ranked[0].changes and ranked[0].changes.files:
        lines.append(f"Keep the first:  agentshell apply {ranked[0].result.id}")
    if not comparison.ephemeral:
        lines.append(f"Read them all:   agentshell export {comparison.id}")
    return "\n".join(lines)


def _conclude(comparison: Comparison) -> int:
    ranked, data, board = comparison.ranked(), comparison.data(), _scoreboard(comparison)
    can_check = comparison.check is None and any(each.tree for each in ranked)
    data["suggested_check"] = suggestion = call(SuggestCheck(comparison.cwd)) if can_check else None
    if suggestion:
        offer = shlex.join(["agentshell", "check", comparison.id, "--check", suggestion])
        board += f"\nNo check has run. To rank them by their tests:  {offer}"
    if any(each.passed for each in ranked):
        return output.succeed(data, board)
    if not any(each.result.status == "succeeded" for each in ranked):
        return output.fail("No agent ran to its end.", data, text=board)
    blind = comparison.sight == "blind"
    return output.fail(
        "The check cannot see the worktrees." if blind else "No candidate passed its check.", data, 3, text=board
    )


@click.command("compare")
@click.argument("prompt", required=False)
@options(f"agents check cwd prompt_file base {REQUEST}")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="How many agents run at once. Default: all.")
@click.option("--shared", is_flag=True, help="No worktrees: all agents work in your own directory.")
def compare_command(
    prompt: str | None,
    agents: tuple[str, ...],
    check: str | None,
    cwd: str | None,
    prompt_file: str | None,
    base: str | None,
    jobs: int | None,
    shared: bool,
    **request_flags: Any,
) -> int:
    """Give agents the same prompt, in one git worktree each, and rank them.

    They may edit their worktrees and run the check. Other commands that write need --allow or --access full.

    \b
    Example:
      agentshell compare -a claude -a codex --check "pytest -q" "Fix the failing test"
    """
    config, reporter = local.load_config(), _Reporter()
    specs = config.expand(agents or config.default_agents)
    if not specs:
        raise UsageError("Name the agents to compare, as in: -a claude -a codex")
    text = read_prompt(prompt, prompt_file)
    contestants = Contestants(specs, absolute(cwd or "."), given(request_flags | {"base": base}), check, jobs, shared)

    async def compete(client: Client) -> Comparison:
        return await run_comparison(client, contestants, text, reporter)

    try:
        return _conclude(with_client(compete, config))
    except output.Signalled as signalled:
        where = f" The work so far is in: {', '.join(reporter.worktrees)}" if reporter.worktrees else ""
        return output.fail(f"Interrupted.{where}", reporter.task and reporter.task.comparison.data(), signalled.code)


@click.command("check")
@click.argument("reference", metavar="ID")
@options("check cwd")
def check_command(reference: str, check: str | None, cwd: str | None) -> int:
    """Check the latest work of a comparison or a candidate again, and rank it.

    With another --check, every candidate of the comparison is checked again.

    \b
    Example:
      agentshell check 3f9a --check "pytest -q"
    """
    return _conclude(call(CheckAgain(reference, absolute(cwd or "."), check)))
