"""Bringing stored sessions back into panes."""

from agentshell_core.model.commands.live import ResumeSessions
from agentshell_core.model.commands.stored import ListGroup
from agentshell_core.model.commands.work import ListMissingFolders
from agentshell_core.model.errors import UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.record import SessionRecord

from .base import Page
from .dialogs import confirm


async def resume(page: Page, record: SessionRecord, options: Options, spec: str | None = None) -> bool:
    """A resumed group takes the place of the open panes. A fork or a hand-over joins those that are in use."""
    bench, joins_the_others = page.bench, bool(spec or options.fork)
    if not joins_the_others and bench.session(record.id):
        bench.select(record.id)
        return True
    if not joins_the_others and await _show_task_that_has(page, record, options):
        return True
    records = [record] if joins_the_others else await page.call(ListGroup(record))
    if gone := await page.call(ListMissingFolders([each.cwd for each in records])):
        body = f"{gone[0]} is gone. The agent can go on in {bench.cwd}, with the transcript as its memory."
        if not (options.from_transcript or await confirm(page, "The directory is gone", body, "Continue here")):
            return False
    if not joins_the_others and bench.is_busy:
        body = "Resuming closes the open panes, and an agent is still running. Its session is kept."
        if not await confirm(page, "Stop the running agents?", body, "Stop them and resume"):
            return False
    ids = await page.call(ResumeSessions(bench.task.id, record.id, options, spec))
    sessions = [session for session in bench.sessions if session.id in ids]
    if joins_the_others:
        bench.select(ids[0], alone=True)
        page.notify(f"{sessions[0].record.origin or 'Resumed'}. Type a prompt to go on.")
    if held := [session.id for session in sessions if session.state.is_locked_elsewhere]:
        page.notify(f"Session {held[0]} is in use elsewhere. You can read it, or fork it.", severity="warning")
    return True


async def _show_task_that_has(page: Page, record: SessionRecord, options: Options) -> bool:
    """If the session is open in another task of the host. That task has options of its own, which stay."""
    ui, client = page.ui, page.bench.client
    for task in list(client.view.summaries.values()):
        is_open = task.is_at_work or ui.tasks.bench_of(client, task.id)
        if is_open and any(session.id == record.id for session in task.sessions):
            if options.without("resume") != Options():
                raise UsageError(f"Session {record.id} is open in a task, so it takes no new options. Attach to it.")
            bench = await ui.tasks.open(client, task.id)
            bench.select(record.id)
            ui.show_task(bench, goes_home=False)
            return True
    return False
