"""Commands about stored sessions and comparisons."""

import threading
from typing import TYPE_CHECKING, Any

from ...model.commands.stored import (
    DeleteSession,
    Export,
    Exported,
    FindSession,
    ListGroup,
    ListSessions,
    ListWorkStatuses,
    NativeCommand,
    ReadSession,
    RenameSession,
)
from ...model.errors import AgentShellError, UsageError
from ...model.events import Event, Prompt, Steered
from ...model.record import SessionRecord
from ...model.transcript import Transcript
from ...model.work import WorkStatus
from ...policy.options import directory
from ...system.files import project_root
from ...system.threads import in_thread, until_stopped
from ..engine import Engine
from . import handler

if TYPE_CHECKING:  # Listing sessions need not load comparisons and Markdown.
    from ...model.comparison import Comparison
    from ...store.report import Sessions


@handler
async def list_sessions(engine: Engine, command: ListSessions) -> list[SessionRecord]:
    services = engine.services

    def query(stop: threading.Event) -> list[SessionRecord]:
        return services.catalog.sessions(
            project=None if command.cwd is None else project_root(directory(command.cwd)),
            agent=command.agent and services.roster.name_in(command.agent),
            search=command.search,
            limit=command.limit,
            outside=command.outside,
            cancelled=stop.is_set,
        )

    return await until_stopped(query)


@handler
def list_work_statuses(engine: Engine, command: ListWorkStatuses) -> dict[str, WorkStatus]:
    from ...store.work_statuses import work_statuses

    return work_statuses(engine.services.store, command.records)


@handler
def find_session(engine: Engine, command: FindSession) -> SessionRecord:
    catalog, reference = engine.services.catalog, command.reference
    if command.or_comparison and not catalog.store.find(reference):
        from ...store.comparisons import find_comparison

        if comparison := find_comparison(catalog.store, reference):
            reference = next(iter(comparison.candidates))
    return catalog.get(reference)


@handler
def list_group(engine: Engine, command: ListGroup) -> list[SessionRecord]:
    return engine.services.catalog.together(command.record)


@handler
def read_session(engine: Engine, command: ReadSession) -> list[Event]:
    return engine.services.catalog.events(command.record)


@handler
def rename_session(engine: Engine, command: RenameSession) -> SessionRecord:
    return engine.services.catalog.rename(command.record, command.title)


@handler
def delete_session(engine: Engine, command: DeleteSession) -> list[str]:
    catalog = engine.services.catalog
    try:
        prompts = [event.text for event in catalog.events(command.record) if isinstance(event, Prompt | Steered)]
    except AgentShellError:
        prompts = [command.record.title]  # A damaged session can be deleted too, and its title is its first prompt.
    catalog.delete(command.record)
    return prompts


@handler
def native_command(engine: Engine, command: NativeCommand) -> str | None:
    return engine.services.catalog.native_command(command.record)


@handler
async def export(engine: Engine, command: Export) -> Exported:
    from ...store import report
    from ...store.export import Exporter

    settings = command.settings
    sessions, comparison = _open_sessions(engine, command) or await in_thread(_stored_sessions, engine, command)
    exporter = Exporter(settings.thinking, settings.tool_output, settings.mask)
    content: str | dict[str, Any]
    if settings.format == "json":
        content = await in_thread(report.data, exporter, sessions, comparison)
    else:
        content = await in_thread(report.markdown, exporter, sessions, comparison)
    return Exported(content, exporter.masker.count)


def _open_sessions(engine: Engine, command: Export) -> "tuple[Sessions, Comparison | None] | None":
    """These need no store, and so may be ephemeral. They are copies, since an agent may still be writing."""
    view = engine.services.updates.view
    if not all(reference in view.sessions for reference in command.references):
        return None
    opened = [view.sessions[reference] for reference in command.references]
    sessions = [(each.record, Transcript.of(each.transcript.as_events())) for each in opened]
    return sessions, view.tasks[opened[0].state.task].comparison if len(opened) > 1 else None


def _stored_sessions(engine: Engine, command: Export) -> "tuple[Sessions, Comparison | None]":
    from ...store import report
    from ...store.comparisons import find_comparison

    catalog, first = engine.services.catalog, command.references[0]
    if comparison := find_comparison(catalog.store, first):
        if catalog.store.find(first.strip()):
            raise UsageError(f"{first!r} fits both a session and a comparison. Give more of the id.")
        return report.sessions_of(catalog, comparison), comparison
    records = [catalog.get(reference) for reference in command.references]
    sessions = [(record, Transcript.of(catalog.events(record))) for record in records]
    return sessions, find_comparison(catalog.store, records[0].comparison or "") if len(records) > 1 else None
