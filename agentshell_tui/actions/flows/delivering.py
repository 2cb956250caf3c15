"""Sending an apply, making its commit on the user's terminal, and dealing with a check that stops it."""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from agentshell_core.model.commands.landing import DescribeWork
from agentshell_core.model.commands.updating import UpdateCandidate
from agentshell_core.model.commands.work import Apply
from agentshell_core.model.errors import Conflict
from agentshell_core.model.landing import CommitChoice, MergedCheck
from agentshell_core.model.text import one_line, some, uncoloured
from agentshell_core.model.work import DeliveryReport

from ...render.rows import Span
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask, confirm
from . import sending
from .terminal_git import run_git_work

_WayOn = Literal["send", "force"]


def lacks_commit(report: DeliveryReport) -> bool:
    return not (report.commit or report.was_committed_before)


async def deliver(page: Page, command: Apply) -> DeliveryReport | None:
    """Apply a candidate of the task on screen, and commit it if the command has a message.

    If it conflicts or the merged result fails, the user chooses what happens. None means that nothing was applied.
    """
    bench = page.bench
    is_on_this_machine = bench.client.host is None
    command = replace(command, client_commits=is_on_this_machine)
    try:
        report = await _apply(page, command)
    except Conflict as conflict:
        if bench is not page.bench or not bench.session(command.reference):
            raise
        await _offer_update(page, command.reference, conflict)
        return None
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
    from agentshell_core.client import committing  # It loads our git code, which would slow a screen's opening.

    choice = CommitChoice(command.commit_message, command.keeps_commits)
    commit = partial(committing.commit_applied, page.ui.startup.data, report, choice, discard_mine=command.discard_mine)
    return await run_git_work(page.ui, report.root, commit, lacks_commit)


async def _apply(page: Page, command: Apply) -> DeliveryReport:
    words = "Applying…"
    if page.bench.comparison.check and not command.force:
        words = "Checking the merged result…"
    with page.ui.progress(words):
        return await page.call(command)


async def _offer_update(page: Page, candidate_id: str, conflict: Conflict) -> None:
    body = f"Nothing was changed, because your tree conflicts in: {some(conflict.files)}."
    if await confirm(page, "✗ It conflicts", body, "Bring it up to date, and have its agent resolve that"):
        page.ui.notify(f"{await _update(page, candidate_id)} Read it, and land it again.", timeout=10)


async def _update(page: Page, candidate_id: str) -> str:
    """Bring a candidate onto the user's files as they are now, and return the words for what that did."""
    bench = page.bench
    bench.reading.candidate = candidate_id  # The cursor stays on this candidate, wherever it then ranks.
    work = await page.call(DescribeWork(candidate_id, bench.cwd))
    update = UpdateCandidate(candidate_id, bench.cwd)
    if work.present_branch:  # Otherwise there is no branch to move it to, and it follows its own.
        update = replace(update, onto=work.present_branch, with_uncommitted=True)
    report = await bench.client.call(update)
    return " ".join([report.in_words, *report.notes])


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
    """Give the agent the project as it is now, so that it can see the failure itself, and then tell it of that."""
    bench = page.bench
    await _update(page, candidate_id)
    page.ui.show_task(bench, goes_home=False)
    session = bench.session(candidate_id)
    if session and await sending.send_to(page, [session], prompt):
        page.ui.notify(f"Sent the failure to {bench.name_of(session)}.", timeout=3)
