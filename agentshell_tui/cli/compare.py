"""This module has the commands `agentshell compare`, `check` and `judge`."""

from functools import partial
from typing import Any

import click

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.client.comparing import ComparisonRequest, run_comparison
from agentshell_core.model.checks import CheckProgress
from agentshell_core.model.commands.judging import AskJudge
from agentshell_core.model.commands.work import CheckAgain, SuggestCheck
from agentshell_core.model.comparison import NO_JUDGE_NEEDED, Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Notice, Prompt
from agentshell_core.model.judgement import Judging
from agentshell_core.model.updates import ComparisonChanged, SessionEvent, SessionIdle, Update
from agentshell_core.model.views import SessionView, TaskView

from . import output
from .calling import call, with_client
from .common import MESSAGE, complete_agent, folder_on, given, one_agent, options
from .progress import Progress
from .prompts import prompt_or_issue, read_message
from .ranking import print_judged, print_ranking


class _Reporter:
    """This shows each agent's progress on stderr, and remembers the task in case the comparison is interrupted."""

    def __init__(self) -> None:
        self.task: TaskView | None = None
        self._sessions: dict[str, SessionView] = {}
        self._progress: dict[str, Progress] = {}
        self._noted: set[str] = set()
        self._shown_run: CheckProgress | None = None
        self._shown_judging: Judging | None = None

    def __call__(self, task: TaskView, update: Update) -> None:
        if self.task is None:
            self.task = task
            output.note(f"note: this is comparison {task.comparison.id}")
            for session in task.sessions:
                self._sessions[session.id] = session
                self._progress[session.id] = Progress(f"[{session.label}] ")
        if isinstance(update, SessionEvent) and update.session in self._sessions:
            self._show_event(task, update)
        elif isinstance(update, ComparisonChanged):
            self._show_run(task)
            self._show_judging(task)
        elif isinstance(update, SessionIdle):
            candidate = task.comparison.candidates.get(update.session)
            if candidate and candidate.check:
                self._progress[update.session].note(f"check {candidate.check.verdict}")

    def _show_event(self, task: TaskView, update: SessionEvent) -> None:
        session = self._sessions[update.session]
        progress = self._progress[update.session]
        event = update.event
        if isinstance(event, Prompt):
            is_retry = session.transcript.turns > 1
            if is_retry:
                progress.note("the check failed, and goes back to it")
            else:
                progress.note(f"started in {session.request.cwd}")
        if isinstance(event, Notice) and event.text in task.comparison.notes:
            self._note_once(event.text)
        else:
            progress(event)

    def _show_run(self, task: TaskView) -> None:
        """Say which run of the check has begun, and how many are left."""
        progress = task.comparison.progress
        if progress and progress != self._shown_run:
            names = task.comparison.names()
            output.note(f"[check] {progress.in_words(lambda candidate: names.get(candidate, candidate))}")
        self._shown_run = progress

    def _show_judging(self, task: TaskView) -> None:
        judging = task.comparison.judging
        if judging and judging != self._shown_judging:
            output.note(f"[judge] {judging.in_words}")
        self._shown_judging = judging

    def _note_once(self, text: str) -> None:
        """Show a note only the first time, since what is said of one worktree is mostly true of all."""
        if text not in self._noted:
            self._noted.add(text)
            output.note(f"note: {text}")

    def report_interruption(self, exit_code: int) -> int:
        """Say where the work so far is and how to go on, and return the exit code."""
        message = "Interrupted."
        worktrees = [session.record.worktree for session in self._sessions.values() if session.record.worktree]
        if worktrees:
            message += f" The work so far is in: {', '.join(worktrees)}"
        if self.task is None:
            return output.fail(message, None, exit_code)
        comparison = self.task.comparison
        if comparison.check:
            message += f"\nTo finish checking it: agentshell check {comparison.id}"
        return output.fail(message, comparison.data(), exit_code)


def _conclude(comparison: Comparison, host: str | None = None) -> int:
    """Print the ranking, with a check to try if there was none, and return the exit code."""
    suggestion = None
    if comparison.lacks_a_check:
        suggestion = call(SuggestCheck(comparison.cwd), host=host)
    return print_ranking(comparison, suggestion, host)


@click.command("compare")
@click.argument("prompt", required=False)
@options(f"agents check retries cwd {MESSAGE} detach host", "compare")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="How many agents run at once. Default: all.")
@click.option("--judge", metavar="AGENT", shell_complete=complete_agent, help="If no test decides, ask its opinion.")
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
    judge: str | None,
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
    config = local.load_config()
    specs = config.expand(agents or config.default_agents)
    if not specs:
        raise UsageError("Name the agents to compare, as in: -a claude -a codex")
    request_options = given(request_flags, host)
    prompt = prompt_or_issue(prompt, prompt_file, request_options.issue)
    message = read_message(prompt, prompt_file, images, attachments)
    request = ComparisonRequest(specs, folder_on(host, cwd), request_options, check, jobs, retries, judge)
    if detach or host is not None:
        # A comparison in this process starts faster without these.
        from agentshell_core.client.detaching import start_comparison

        from .waiting import leave_to_host

        start = partial(start_comparison, request=request, message=message, waits_at_ask=detach)
        return leave_to_host(host, start, detach=detach)

    reporter = _Reporter()

    async def compare_here(client: Client) -> Comparison:
        return await run_comparison(client, request, message, reporter)

    try:
        return _conclude(with_client(compare_here, config))
    except output.Signalled as signalled:
        return reporter.report_interruption(signalled.code)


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
    comparison = call(CheckAgain(reference, folder_on(host, cwd), check, sandbox), host=host)
    return _conclude(comparison, host)


@click.command("judge")
@click.argument("reference", metavar="ID")
@options("agents effort budget timeout best_effort trust_workspace sandbox cwd host")
def judge_command(
    reference: str, agents: tuple[str, ...], cwd: str | None, host: str | None, **request_flags: Any
) -> int:
    """Ask an agent for its opinion on a comparison that has no winner.

    It reads the diffs without the agents' names, tries to write a test that tells them apart, and says which it would
    choose. It never overrules a test.

    \b
    Example:
      agentshell judge 3f9a -a codex
    """
    agent = one_agent(local.load_config(), agents)
    if agent is None:
        raise UsageError("Name the agent that is to judge, as in: -a codex")
    comparison = call(AskJudge(reference, folder_on(host, cwd), agent, given(request_flags, host)), host=host)
    if comparison.decision_by_tests().winner:
        output.note(NO_JUDGE_NEEDED)
        return print_ranking(comparison, None, host)
    return print_judged(comparison, host)
