"""Opening a task again from its record, after a host has put it away or has ended."""

import contextlib
import os
import time

import anyio
from msgspec.structs import replace

from ..model.comparison import Comparison
from ..model.errors import DamagedItem, ProjectGone
from ..model.events import Finished
from ..model.options import Options
from ..model.updates import SessionEvent
from ..store.comparisons import find_comparison
from ..store.task_records import TaskRecord, TaskSessionRecord
from ..system.threads import in_thread
from .engine import Engine
from .services import Services
from .session.session_setup import SessionSetup, rebuild_worktree_at, setup_for_request, setup_from_record
from .task import Task


async def reopen_task(engine: Engine, record: TaskRecord) -> None:
    """It gets the environment of the present caller, since its first one's was never stored."""
    services = engine.services
    options = record.opening.options.after("restart")
    task = Task(services, replace(record.opening, options=options), record.id)
    openings = await in_thread(lambda: [_opening(services, record, member) for member in record.members])
    comparison = await in_thread(_comparison, services, record)
    await engine.add(task)
    try:
        await task.take_up(record.state, comparison)
        for member, (opening, is_placed) in zip(record.members, openings, strict=True):
            await task.add(opening, member.role, is_placed=is_placed)
            if member.refusal:
                services.updates.publish(SessionEvent(member.id, Finished(member.refusal)))
    except BaseException:
        with anyio.CancelScope(shield=True):
            await task.close()
        raise


def _opening(services: Services, task: TaskRecord, member: TaskSessionRecord) -> tuple[SessionSetup, bool]:
    """And whether it has a place of work. One whose worktree is gone gets a new one, and not the user's own files."""
    stored = next((each for each in services.store.find(member.id) if each.id == member.id), None)
    if stored is None:
        opening = setup_for_request(services.roster.agent(member.agent), member.request)
        opening = opening.with_id(member.id).with_title(task.summary.title)
        return opening, member.role == "reviewer"
    with contextlib.suppress(ProjectGone):
        rebuild_worktree_at(services.catalog, stored.cwd, task.state.cwd)
    has_its_folder = os.path.isdir(stored.cwd)
    opening = setup_from_record(
        services.catalog, stored, None, None if has_its_folder else task.state.cwd, Options(), "inspect"
    )
    return opening, has_its_folder or member.role == "reviewer"


def _comparison(services: Services, record: TaskRecord) -> Comparison:
    with contextlib.suppress(DamagedItem):  # The sessions are whole without it, and `doctor` names it.
        if stored := find_comparison(services.store, record.comparison):
            return stored
    return Comparison(
        id=record.comparison,
        created=time.time(),
        cwd=record.state.cwd,
        check=record.check,
        retries=record.opening.retries,
    )
