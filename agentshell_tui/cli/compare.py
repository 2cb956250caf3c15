"""`agentshell compare` and `check`."""

from functools import partial
from typing import Any

import click

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.client.comparing import ComparisonRequest, run_comparison
from agentshell_core.model.checks import CheckProgress
from agentshell_core.model.commands.work import CheckAgain, SuggestCheck
from agentshell_core.model.comparison import Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Notice, Prompt
from agentshell_core.model.updates import ComparisonChanged, SessionEvent, SessionIdle, Update
from agentshell_core.model.views import SessionView, TaskView

from . import output
from .calling import call, with_client
from .common import MESSAGE, folder_on, given, options
from .progress import Progress
from .prompts import read_message
from .ranking import print_ranking


class _Reporter:
    """Each agent's progress on stderr, and what there is to show if the comparison is interrupted."""

    def __init__(self) -> None:
        self.task: TaskView | None = None
        self._progress: dict[str, tuple[SessionView, Progress]] = {}
        self._noted: set[str] = set()
        self._shown_run: CheckProgress | None = None

    def __call__(self, task: TaskView, update: Update) -> None:
        if self.task is None:
            self.task = task
            self._progress = {each.id: (each, Progress(f"[{each.label}] ")) for each in task.sessions}
        if isinstance(update, SessionEvent):
            session, progress = self._progress[update.session]
            if isinstance(update.event, Prompt):
                is_retry = session.transcript.turns > 1
                progress.note(
                    "the check failed, and goes back to it" if is_retry else f"started in {session.request.cwd}"
                )
            if isinstance(update.event, Notice) and update.event.text in task.comparison.notes:
                self._note_once(update.event.text)
            else:
                progress(update.event)
        elif isinstance(update, ComparisonChanged):
            self._show_run(task)
        elif isinstance(update, SessionIdle):
            candidate = task.comparison.candidates.get(update.session)
            if candidate and candidate.check:
                self._progress[update.session][1].note(f"check {candidate.check.verdict}")

    def _show_run(self, task: TaskView) -> None:
        """Say which run of the check has begun, and how many are left."""
        progress = task.comparison.progress
        if progress and progress != self._shown_run:
            names = task.comparison.names()
            output.note(f"[check] {progress.in_words(lambda candidate: names.get(candidate, candidate))}")
        self._shown_run = progress

    def _note_once(self, text: str) -> None:
        """Show a note only the first time, since what is said of one worktree is mostly true of all."""
        if text not in self._noted:
            self._noted.add(text)
            output.note(f"note: {text}")

    @property
    def worktrees(self) -> list[str]:
        return [session.record.worktree for session, _ in self._progress.values() if session.record.worktree]


def _conclude(comparison: Comparison, host: str | None = None) -> int:
    suggestion = call(SuggestCheck(comparison.cwd), host=host) if comparison.lacks_a_check else None
    return print_ranking(comparison, suggestion, host)


@click.command("compare")
@click.argument("prompt", required=False)
@options(f"agents check retries cwd {MESSAGE} detach host", "compare")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="How many agents run at once. Default: all.")
def compare_command(
    prompt: str | None,
    agents: tuple[str, ...],
    check: str | None,
    retries: int,
    cwd: str | None,
    prompt_file: str | None,
    images: tuple[str, ...],
    attachments: tuple[str, ...],
    jobs: int | None,
    detach: bool,
    host: str | None,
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
    message = read_message(prompt, prompt_file, images, attachments)
    request_options = given(request_flags, host)
    request = ComparisonRequest(specs, folder_on(host, cwd), request_options, check, jobs, retries)
    if detach or host is not None:
        from agentshell_core.client.detaching import start_comparison

        from .waiting import leave_to_host

        start = partial(start_comparison, request=request, message=message, waits_at_ask=detach)
        return leave_to_host(host, start, detach=detach)

    async def compete(client: Client) -> Comparison:
        return await run_comparison(client, request, message, reporter)

    try:
        return _conclude(with_client(compete, config))
    except output.Signalled as signalled:
        where = f" The work so far is in: {', '.join(reporter.worktrees)}" if reporter.worktrees else ""
        if reporter.task and reporter.task.comparison.check:
            where += f"\nTo finish checking it: agentshell check {reporter.task.comparison.id}"
        return output.fail(f"Interrupted.{where}", reporter.task and reporter.task.comparison.data(), signalled.code)


@click.command("check")
@click.argument("reference", metavar="ID")
@options("check sandbox cwd host")
def check_command(reference: str, check: str | None, sandbox: bool | None, cwd: str | None, host: str | None) -> int:
    """Check the latest work of a comparison or a candidate again, and rank it.

    With another --check, every candidate of the comparison is checked again.

    \b
    Example:
      agentshell check 3f9a --check "pytest -q"
    """
    return _conclude(call(CheckAgain(reference, folder_on(host, cwd), check, sandbox), host=host), host)
