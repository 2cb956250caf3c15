"""Sending an apply, making its commit on the user's terminal, and dealing with a check that stops it."""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from agentshell_core.client import committing
from agentshell_core.model.commands.work import Apply
from agentshell_core.model.landing import CommitChoice, MergedCheck
from agentshell_core.model.text import one_line, uncoloured
from agentshell_core.model.work import DeliveryReport

from ...render.rows import Span
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask
from . import sending
from .terminal_git import run_git_work

_WayOn = Literal["send", "force"]
_SECONDS_OF_SILENCE = 1


def lacks_commit(report: DeliveryReport) -> bool:
    return not (report.commit or report.was_committed_before)


async def deliver(page: Page, command: Apply) -> DeliveryReport | None:
    """Apply a candidate of the task on screen, and commit it if the command has a message.

    If the merged result fails, the user chooses what happens. The result is None if nothing was applied.
    """
    bench = page.bench
    is_on_this_machine = bench.client.host is None
    command = replace(command, client_commits=is_on_this_machine)
    report = await _apply(page, command)
    if report.merged_check and report.was_stopped:
        page.ui.show_task(bench, goes_home=False)  # The user may have gone to another task during the check.
        way_on = await _ask_way_on(page, report.merged_check, has_agent=bool(bench.session(report.session)))
        if way_on == "send" and report.merged_check.prompt:
            await _send_back(page, report.session, report.merged_check.prompt)
        if way_on != "force":
            return None
        report = await _apply(page, replace(command, force=True))
    if command.commit_message is None or not is_on_this_machine:
        return report
    choice = CommitChoice(command.commit_message, command.keeps_commits)
    commit = partial(committing.commit_applied, page.ui.startup.data, report, choice, discard_mine=command.discard_mine)
    return await run_git_work(page.ui, report.root, commit, lacks_commit)


async def _apply(page: Page, command: Apply) -> DeliveryReport:
    ui = page.ui
    has_check = bool(page.bench.comparison.check) and not command.force
    words = "Checking the merged result…" if has_check else "Applying…"
    timer = ui.set_timer(_SECONDS_OF_SILENCE, partial(ui.notify, words, timeout=3))
    try:
        return await page.call(command)
    finally:
        timer.stop()


async def _ask_way_on(page: Page, merged: MergedCheck, *, has_agent: bool) -> _WayOn | None:
    choices: list[tuple[str, _WayOn | None]] = []
    if merged.prompt and has_agent:
        choices.append(("Bring it up to date, and send the failure to its agent", "send"))
    choices += [("Leave it for now", None), ("Apply it anyway", "force")]
    body: list[Span] = [(f"Nothing was changed. {merged.finding}", "warning")]
    if merged.check.passed is False:
        room = max(2, page.app.size.height // 2 - 5)
        for line in uncoloured(merged.check.output).strip().splitlines()[-room:]:
            body.append((f"\n{one_line(line, 72)}", "muted"))
    return await ask(page, ChoiceDialog("✗ The merged result fails", choices, body))


async def _send_back(page: Page, candidate_id: str, prompt: str) -> None:
    """Give the agent the project's new commits, so that it can see the failure itself, and then tell it of that."""
    bench = page.bench
    session = bench.session(candidate_id)
    if session and await sending.send_to(page, [session], prompt):
        bench.reading.candidate = candidate_id
        page.ui.notify(f"Sent the failure to {bench.name_of(session)}.", timeout=3)
