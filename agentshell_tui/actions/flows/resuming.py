"""Bringing stored sessions back into panes."""

from agentshell_core.model.commands.live import ResumeSessions
from agentshell_core.model.commands.stored import ListGroup
from agentshell_core.model.commands.work import ListMissingFolders
from agentshell_core.model.errors import UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.record import SessionRecord

from ...screens.base import Page
from ...screens.dialogs import confirm


async def resume(page: Page, record: SessionRecord, options: Options, spec: str | None = None) -> bool:
    """Open a stored session, or hand it over to the agent `spec`. Return False if the user backs out.

    A resumed session and those that ran beside it replace the open panes. A fork or a hand-over joins them.
    """
    bench = page.bench
    joins_open_panes = bool(spec or options.fork)
    if joins_open_panes:
        records = [record]
    elif await _show_if_open(page, record, options):
        return True
    else:
        records = await page.call(ListGroup(record))
    if not await _agree_on_folder(page, records, options):
        return False
    if not joins_open_panes and bench.is_busy:
        body = "Resuming closes the open panes, and an agent is still running. Its session is kept."
        if not await confirm(page, "Stop the running agents?", body, "Stop them and resume"):
            return False

    ids = await page.call(ResumeSessions(bench.task.id, record.id, options, spec))
    sessions = [session for session in bench.sessions if session.id in ids]
    if joins_open_panes:
        bench.select(ids[0], alone=True)
        page.notify(f"{sessions[0].record.origin or 'Resumed'}. Type a prompt to go on.")
    locked = [session.id for session in sessions if session.state.is_locked_elsewhere]
    if locked:
        page.notify(f"Session {locked[0]} is in use elsewhere. You can read it, or fork it.", severity="warning")
    return True


async def _agree_on_folder(page: Page, records: list[SessionRecord], options: Options) -> bool:
    """Ask before a session whose directory is gone goes on in this task's. Return whether to go on."""
    missing = await page.call(ListMissingFolders([record.cwd for record in records]))
    if not missing or options.from_transcript:
        return True
    body = f"{missing[0]} is gone. The agent can go on in {page.bench.cwd}, with the transcript as its memory."
    return await confirm(page, "The directory is gone", body, "Continue here")


async def _show_if_open(page: Page, record: SessionRecord, options: Options) -> bool:
    """Go to the session's pane if this task or another of the host has it open. Return whether one has."""
    ui = page.ui
    client = page.bench.client
    if page.bench.session(record.id):
        page.bench.select(record.id)
        return True
    for task in list(client.view.summaries.values()):
        is_open = task.is_at_work or ui.tasks.bench_of(client, task.id)
        if not (is_open and any(session.id == record.id for session in task.sessions)):
            continue
        if options.without("resume") != Options():  # That task has options of its own, which stay.
            raise UsageError(f"Session {record.id} is open in a task, so it takes no new options. Attach to it.")
        bench = await ui.tasks.open(client, task.id)
        bench.select(record.id)
        ui.show_task(bench, goes_home=False)
        return True
    return False
