"""Bringing stored sessions back into panes."""

import asyncio
import os

from agentshell_core.compare.storage import find_comparison
from agentshell_core.errors import UsageError
from agentshell_core.options import Options
from agentshell_core.sessions.database import DamagedItem
from agentshell_core.sessions.opening import reopen
from agentshell_core.sessions.record import SessionRecord

from .base import Page
from .dialogs import confirm


async def resume(page: Page, record: SessionRecord, options: Options, spec: str | None = None) -> bool:
    """A resumed group takes the place of the open panes. A fork or a hand-over joins those that are in use."""
    bench = page.ui.bench
    catalog, derived = bench.catalog, bool(spec or options.get("fork"))
    if not derived and (seat := bench.seat_of(record.id)):
        page.ui.main.select(seat)
        return True
    records = [record] if derived else await asyncio.to_thread(catalog.together, record)
    if gone := [each.cwd for each in records if not os.path.isdir(each.cwd)]:
        body = f"{gone[0]} is gone. The agent can go on in {bench.cwd}, with the transcript as its memory."
        if not (options.get("from_transcript") or await confirm(page, "The directory is gone", body, "Continue here")):
            return False
    if not derived and bench.busy:
        body = "Resuming closes the open panes, and an agent is still running. Its session is kept."
        if not await confirm(page, "Stop the running agents?", body, "Stop them and resume"):
            return False
    await bench.settled()
    if not derived and (held := [each.id for each in records if catalog.store.lock(each.id).is_held()]):
        page.notify(f"Session {held[0]} is in use elsewhere. You can read it, or fork it.", severity="warning")
    sessions = [
        await asyncio.to_thread(reopen, catalog, each, spec, bench.cwd if each.cwd in gone else None, options, "ask")
        for each in records
    ]
    try:
        comparison = await asyncio.to_thread(find_comparison, catalog.store, record.comparison or "")
    except DamagedItem as error:
        comparison = None
        page.notify(str(error), severity="warning")
    if derived:
        for seat in [each for each in bench.seats if not each.session.transcript.blocks and not each.busy]:
            bench.remove(seat)
        page.ui.main.select(bench.add(sessions[0]), alone=True)
        page.notify(f"{sessions[0].record.origin or 'Resumed'}. Type a prompt to go on.")
    else:
        bench.restore(sessions, comparison)
    return True


async def resume_by_id(page: Page, reference: str, options: Options, specs: list[str]) -> None:
    if len(specs) > 1:
        raise UsageError("A session is handed over to one agent.")
    await resume(page, page.ui.bench.catalog.get(reference), options, specs[0] if specs else None)
