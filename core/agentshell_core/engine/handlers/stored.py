"""This module handles the commands about stored sessions and comparisons.

Listing sessions is often a process's only command, so what reads comparisons or writes Markdown is imported only by
the handlers that need it.
"""

import threading
from typing import TYPE_CHECKING

from ...model.commands.stored import (
    DeleteBench,
    DeleteSession,
    Export,
    FindSession,
    ListGroup,
    ListMatchingLines,
    ListSessions,
    ListWorkStatuses,
    NativeCommand,
    ReadSession,
    RenameSession,
)
from ...model.errors import AgentShellError, UsageError
from ...model.events import Event, Prompt, Steered
from ...model.exports import Exported
from ...model.record import SessionRecord
from ...model.transcript import Transcript
from ...model.work import WorkStatus
from ...policy.options import directory
from ...store.catalog import Catalog
from ...store.locks import BenchLock
from ...system.files import project_root
from ...system.threads import in_thread, until_stopped
from ..engine import Engine
from . import handle_step, handler

if TYPE_CHECKING:
    from ...model.comparison import Comparison
    from ...store.report import Sessions


@handler
async def list_sessions(engine: Engine, command: ListSessions) -> list[SessionRecord]:
    services = engine.services

    def query(stop: threading.Event) -> list[SessionRecord]:
        project = None
        if command.cwd is not None:
            project = project_root(directory(command.cwd))
        records = services.catalog.sessions(
            project=project,
            agent=command.agent and services.roster.name_in(command.agent),
            search=command.search,
            limit=command.limit,
            outside=command.outside,
            among=command.among,
            cancelled=stop.is_set,
        )
        if command.with_rivals:
            return services.catalog.with_rivals(records)
        return records

    return await until_stopped(query)


@handler
async def list_matching_lines(engine: Engine, command: ListMatchingLines) -> dict[str, str]:
    catalog = engine.services.catalog
    return await until_stopped(lambda stop: catalog.matching_lines(command.records, command.search, stop.is_set))


@handler
def list_work_statuses(engine: Engine, command: ListWorkStatuses) -> dict[str, WorkStatus]:
    from ...store.work_statuses import work_statuses  # See the module's docstring.

    return work_statuses(engine.services.store, command.records)


def _session_named(catalog: Catalog, reference: str) -> SessionRecord:
    """Return a session. If the id is that of a bench, which the list of sessions shows too, the error says so."""
    try:
        return catalog.get(reference)
    except UsageError:
        from .. import references  # See the module's docstring.

        bench_id = references.bench_id(catalog.store, reference)
        if bench_id:
            references.require_no_bench(catalog.store, bench_id)
        raise


@handler
def find_session(engine: Engine, command: FindSession) -> SessionRecord:
    """Find a session. With `or_comparison`, a comparison's id stands for its first session."""
    catalog = engine.services.catalog
    if not command.or_comparison:
        return _session_named(catalog, command.reference)
    from .. import references  # See the module's docstring.

    referent = references.resolve(catalog, command.reference)
    if referent.record:
        return referent.record
    if referent.session is None and referent.comparison:
        comparison = referent.comparison
        unfinished = references.sessions_without_candidate(catalog.store, comparison)
        sessions = [*comparison.candidates, *(record.id for record in unfinished)]
        if sessions:
            return catalog.get(sessions[0])
    raise UsageError(f"No session is stored for {command.reference!r}. See: agentshell sessions list --all")


@handler
def list_group(engine: Engine, command: ListGroup) -> list[SessionRecord]:
    return engine.services.catalog.together(command.record)


@handler
def read_session(engine: Engine, command: ReadSession) -> list[Event]:
    return engine.services.catalog.events(command.record)


@handler
async def rename_session(engine: Engine, command: RenameSession) -> SessionRecord:
    record = await in_thread(engine.services.catalog.rename, command.record, command.title)
    for task in engine.tasks.values():
        if record.id in task.sessions:
            task.sessions[record.id].set_title(record.title)
    return record


@handler
async def delete_session(engine: Engine, command: DeleteSession) -> list[str]:
    """Erase a session, and return its prompts.

    The writer of each of its comparisons forgets it first, or an open task would store its words again.
    """
    # The module's docstring says why these wait.
    from ...model.commands.work import ForgetCandidate
    from ...store import comparisons

    catalog = engine.services.catalog
    session = command.record.id
    await in_thread(catalog.require_unused, command.record)
    for comparison in await in_thread(comparisons.comparisons_with, catalog.store, session):
        await handle_step(engine, ForgetCandidate(comparison.id, session))
    await in_thread(comparisons.delete_damaged_with, catalog.store, session)
    prompts = await in_thread(_prompts_of, engine, command.record)
    await in_thread(catalog.delete, command.record)
    return prompts


@handler
def delete_bench(engine: Engine, command: DeleteBench) -> None:
    """Erase a bench. Its diffs and sessions go first, since no list would show those that a failure left behind."""
    from ...store import benches  # See the module's docstring.
    from .. import cleaning  # See the module's docstring.

    catalog = engine.services.catalog
    data = catalog.store.folder
    if not benches.exists(data, command.bench_id):
        raise UsageError(f"No bench has the id {command.bench_id!r}.")
    lock = BenchLock(data, command.bench_id)
    lock.acquire()
    try:
        attempts = catalog.store.attempts_of(command.bench_id)
        cleaning.clean(catalog.store, None, only=[each.worktree for each in attempts if each.worktree], force=True)
        for record in attempts:
            catalog.delete(record)
        benches.delete(data, command.bench_id)
    finally:
        lock.release()


def _prompts_of(engine: Engine, record: SessionRecord) -> list[str]:
    try:
        events = engine.services.catalog.events(record)
    except AgentShellError:
        return [record.title]  # A damaged session can be deleted too, and its title is its first prompt.
    return [event.text for event in events if isinstance(event, Prompt | Steered)]


@handler
def native_command(engine: Engine, command: NativeCommand) -> str | None:
    return engine.services.catalog.native_command(command.record)


@handler
async def export(engine: Engine, command: Export) -> Exported:
    from ...store import report  # See the module's docstring.

    open_sessions = engine.services.updates.view.sessions
    if all(reference in open_sessions for reference in command.references):
        sessions, comparison = _open_sessions(engine, command.references)
        return await in_thread(report.export, sessions, comparison, command.settings)
    return await in_thread(_export_stored, engine, command)


def _export_stored(engine: Engine, command: Export) -> Exported:
    # The module's docstring says why these wait.
    from ...store import bench_report, benches, report
    from .. import references

    store = engine.services.store
    bench_id = references.bench_id(store, command.references[0])
    if bench_id:
        return bench_report.export(benches.read(store.folder, bench_id), command.settings)
    sessions, comparison = _stored_sessions(engine, command.references)
    return report.export(sessions, comparison, command.settings)


def _open_sessions(engine: Engine, ids: list[str]) -> "tuple[Sessions, Comparison | None]":
    """Return copies of open sessions, which may be ephemeral or still at work. Several come with their comparison."""
    view = engine.services.updates.view
    opened = [view.sessions[session_id] for session_id in ids]
    sessions = [(each.record, Transcript.of(each.transcript.as_events())) for each in opened]
    if len(opened) == 1:
        return sessions, None
    return sessions, view.tasks[opened[0].state.task].comparison


def _stored_sessions(engine: Engine, ids: list[str]) -> "tuple[Sessions, Comparison | None]":
    """Return a comparison's sessions, or the sessions with these ids. Several come with the first one's comparison."""
    # The module's docstring says why these wait.
    from ...store import report
    from ...store.comparisons import find_comparison
    from ..comparison.absences import with_absences
    from ..references import resolve

    catalog = engine.services.catalog
    first = resolve(catalog, ids[0])
    if first.session is None and first.comparison:
        return report.sessions_of(catalog, first.comparison), with_absences(catalog.store, first.comparison)
    records = [first.record or catalog.get(ids[0]), *map(catalog.get, ids[1:])]
    sessions = [(record, Transcript.of(catalog.events(record))) for record in records]
    comparison_id = records[0].comparison
    if len(records) == 1 or comparison_id is None:
        return sessions, None
    return sessions, find_comparison(catalog.store, comparison_id)
