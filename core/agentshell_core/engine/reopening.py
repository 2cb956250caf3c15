"""This module opens a task again from its record, after a host has put it away or has ended."""

import contextlib
import os
import time
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from ..model.commands.live import OpenTask
from ..model.comparison import Comparison
from ..model.errors import DamagedItem, ProjectGone
from ..model.events import Finished
from ..model.options import Options
from ..model.updates import SessionEvent
from ..store.comparisons import find_comparison
from ..store.task_records import TaskRecord, TaskSessionRecord, TaskSettings
from ..system.threads import in_thread
from .engine import Engine
from .services import Services
from .session.session_setup import SessionSetup, rebuild_worktree_at, setup_for_request, setup_from_record
from .task import Task


class _SessionToReopen(NamedTuple):
    member: TaskSessionRecord
    setup: SessionSetup
    is_placed: bool  # It has a place of work. One whose worktree is gone gets a new one, and not the user's own files.


def settings_of(task: Task) -> TaskSettings:
    """Return what to store of how a task was opened. That leaves out its environment, which can hold secrets."""
    command = task.opened_with
    return TaskSettings(
        cwd=task.state.cwd,
        options=command.options.without("env"),
        access=command.access,
        isolation=command.isolation,
        attended=command.attended,
        keeps_processes=command.keeps_processes,
        uses_saved_rules=command.uses_saved_rules,
        check=command.check,
        jobs=command.jobs,
        retries=command.retries,
        detached=command.detached,
        waits_at_ask=command.waits_at_ask,
        more_denies=command.more_denies,
        more_ask_rules=command.more_ask_rules,
        judge=task.judge_to_ask,
    )


def _command_to_reopen(settings: TaskSettings) -> OpenTask:
    return OpenTask(
        cwd=settings.cwd,
        options=settings.options.after("restart"),
        access=settings.access,
        isolation=settings.isolation,
        attended=settings.attended,
        keeps_processes=settings.keeps_processes,
        uses_saved_rules=settings.uses_saved_rules,
        check=settings.check,
        jobs=settings.jobs,
        retries=settings.retries,
        detached=settings.detached,
        waits_at_ask=settings.waits_at_ask,
        more_denies=settings.more_denies,
        more_ask_rules=settings.more_ask_rules,
        judge=settings.judge,
    )


async def reopen_task(engine: Engine, record: TaskRecord) -> None:
    """Open a task with all its sessions. It gets the present caller's environment, since none is ever stored."""
    services = engine.services
    task = Task(services, _command_to_reopen(record.settings), record.id)
    sessions = [await in_thread(_read_session, services, record, member) for member in record.members]
    comparison = await in_thread(_read_comparison, services, record)
    await engine.add(task)
    try:
        await task.take_up(record.state, comparison)
        for member, setup, is_placed in sessions:
            await task.add(replace(setup, unsent=member.queue), member.role, is_placed=is_placed)
            if member.refusal:
                services.updates.publish(SessionEvent(member.id, Finished(member.refusal)))
    except BaseException:
        with anyio.CancelScope(shield=True):
            await task.close()
        raise


def _read_session(services: Services, task: TaskRecord, member: TaskSessionRecord) -> _SessionToReopen:
    """Read a session from the store, and rebuild its worktree. One that has had no turn is set up anew."""
    is_reviewer = member.role == "reviewer"
    stored = next((each for each in services.store.find(member.id) if each.id == member.id), None)
    if stored is None:
        setup = setup_for_request(services.roster.agent(member.agent), member.request)
        setup = setup.with_id(member.id).with_title(task.summary.title)
        return _SessionToReopen(member, setup, is_placed=is_reviewer)

    with contextlib.suppress(ProjectGone):
        rebuild_worktree_at(services.catalog, stored.cwd, task.state.cwd)
    has_its_folder = os.path.isdir(stored.cwd)
    other_folder = None if has_its_folder else task.state.cwd
    setup = setup_from_record(services.catalog, stored, None, other_folder, Options(), "inspect")
    return _SessionToReopen(member, setup, is_placed=has_its_folder or is_reviewer)


def _read_comparison(services: Services, record: TaskRecord) -> Comparison:
    """Return the task's stored comparison, or else an empty one."""
    with contextlib.suppress(DamagedItem):  # The sessions are whole without it, and `doctor` names it.
        stored = find_comparison(services.store, record.comparison)
        if stored:
            return stored
    return Comparison(
        id=record.comparison,
        created=time.time(),
        cwd=record.state.cwd,
        check=record.check,
        retries=record.settings.retries,
    )
