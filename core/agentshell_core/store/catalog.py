"""One list of sessions: those in our store, and those that the CLIs hold."""

import shlex
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from ..agents.adapter import Agent
from ..agents.locating import environment
from ..agents.own_sessions import FoundSession, OwnSessions
from ..agents.registry import Roster
from ..model import caller
from ..model.config import Config
from ..model.errors import UsageError
from ..model.events import Event, Finished, Notice, Prompt
from ..model.record import SessionRecord, outside_id
from ..model.result import Result, Workspace
from ..model.text import one_line, well_formed
from ..system.files import project_root
from . import outside as outside_store
from .store import Store

INTERRUPTED = "Interrupted: agentshell ended in the middle of this turn."
_project = lru_cache(maxsize=4096)(project_root)


class Catalog:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config, self.roster = store, config, Roster(config)
        self._last_read: tuple[object, list[Event]] = (None, [])  # A preview is usually followed by a resume.

    def sessions(
        self,
        *,
        project: str | None = None,
        agent: str | None = None,
        search: str = "",
        limit: int | None = None,
        outside: bool = True,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> list[SessionRecord]:
        """Newest first. `project` is a repository's root, or None for all."""
        search = well_formed(search).strip()
        records = self.store.sessions(project=project, agent=agent, search=search, limit=limit, cancelled=cancelled)
        if outside:
            oldest = records[-1].updated if len(records) == limit else 0
            folded = search.casefold()
            found = (
                record
                for record, sessions, entry in self._outside(oldest, cancelled)
                if project in (None, record.project) and agent in (None, record.agent)
                if folded in record.title.casefold() or outside_store.mentions(sessions, entry, folded)
            )
            records = sorted([*records, *islice(found, limit)], key=lambda record: -record.updated)
        return records[:limit]

    def _outside(
        self, since: float = 0, cancelled: Callable[[], bool] = lambda: False, naming: str = ""
    ) -> Iterator[tuple[SessionRecord, OwnSessions, FoundSession]]:
        owners: dict[FoundSession, tuple[Agent, OwnSessions]] = {}
        for agent in self.roster.all().values():
            if sessions := agent.adapter.own_sessions:
                for entry in sessions.entries(environment(agent), naming):
                    owners.setdefault(entry, (agent, sessions))
        seen = self.store.claimed() if owners else set()
        for entry in sorted(owners, reverse=True):
            if entry.updated < since or cancelled():
                return
            agent, sessions = owners[entry]
            head = outside_store.head(sessions, entry)
            if head is None or head.session_id in seen:
                continue
            seen.add(head.session_id)
            record = SessionRecord(
                id=outside_id(agent.adapter.protocol, head.session_id),
                agent=agent.name,
                session_id=head.session_id,
                title=head.title,
                cwd=head.cwd,
                project=_project(head.cwd),
                model=head.model,
                updated=entry.updated,
                source=entry.path,
            )
            yield record, sessions, entry

    def lookup(self, reference: str) -> SessionRecord | None:
        """By our id, a unique prefix of it, or the CLI's own id."""
        reference = well_formed(reference).strip()
        if not reference:
            raise UsageError("The session id is empty.")
        found = self.store.find(reference)
        if not found:
            found = [record for record, *_ in self._outside(naming=reference) if record.session_id == reference]
        if not found and len(reference) <= 12:
            found = [record for record, *_ in self._outside() if record.id.startswith(reference.lower())]
        if len(found) > 1:
            raise UsageError(f"{reference!r} fits several sessions: {', '.join(each.id for each in found[:5])}.")
        return found[0] if found else None

    def get(self, reference: str) -> SessionRecord:
        if record := self.lookup(reference):
            return record
        raise UsageError(f"There is no session {reference!r}. See: agentshell sessions list --all")

    def history(self, record: SessionRecord) -> tuple[list[Event], list[Event]]:
        """A session's events: those that our store holds, then those that it does not."""
        if record.source:
            sessions = self.roster.agent(record.agent).adapter.own_sessions
            entry = FoundSession(record.updated, record.source, record.session_id or "")
            return [], outside_store.events(sessions, entry) if sessions else []
        closing: list[Event] = []
        if record.status == "interrupted":
            workspace = Workspace(record.cwd, record.worktree)
            result = Result(
                id=record.id, agent=record.agent, status="cancelled", reason=INTERRUPTED, workspace=workspace
            )
            closing.append(Finished(result))
        version, events = self._last_read
        if version != (record.id, record.updated, record.status) or record.status == "running":
            events = self.store.events(record.id)
            self._last_read = (record.id, record.updated, record.status), events
        return events, closing + self._taken_in_the_cli(record, events)

    def _taken_in_the_cli(self, record: SessionRecord, stored: list[Event]) -> list[Event]:
        """The turns that the user took in the CLI's own interface, after our last."""
        if not (record.session_id and self.roster.has(record.agent)) or record.status == "running":
            return []
        agent = self.roster.all()[record.agent]
        sessions = agent.adapter.own_sessions
        entry = max(sessions.entries(environment(agent), record.session_id), default=None) if sessions else None
        if not (sessions and entry) or entry.updated <= record.updated:
            return []
        later = outside_store.turns_after(sessions, entry, record.updated)
        prompts = [(at, event) for at, event in enumerate(later) if isinstance(event, Prompt)]
        if prompts and record.status == "interrupted":  # We may have ended before the CLI stored our own prompt.
            ours = next((event.text for event in reversed(stored) if isinstance(event, Prompt)), "")
            if ours.strip() in prompts[0][1].text:
                later = later[prompts[1][0] :] if len(prompts) > 1 else []
        return [Notice(f"Continued in {agent.adapter.label} itself.", "info"), *later] if later else []

    def events(self, record: SessionRecord) -> list[Event]:
        stored, unstored = self.history(record)
        return stored + unstored

    def together(self, record: SessionRecord) -> list[SessionRecord]:
        """The sessions of the panes that ran with this one, itself included, in their order."""
        group = self.store.sessions(comparison=record.comparison) if record.comparison else []
        group = [each for each in group if each.status != "damaged" or each.id == record.id]
        return sorted(group, key=lambda each: (each.position, each.created or 0)) or [record]

    def rename(self, record: SessionRecord, title: str) -> SessionRecord:
        if not (title := one_line(well_formed(title), 200)):
            raise UsageError("The title is empty.")
        if record.source:
            self.store.save(replace(record, source=None), self.events(record))
        self.store.rename(record.id, title)
        return replace(record, title=title, source=None)

    def delete(self, record: SessionRecord) -> None:
        if self.store.lock(record.id).is_held():
            raise UsageError(f"Session {record.id} is in use by a run or pane. Close that first.")
        from ..workspace import turn_records
        from . import task_records

        self.store.delete(record)
        turn_records.forget_session(self.store.folder, record.id)
        task_records.delete_those_with(self.store.folder, record.id)

    def native_command(self, record: SessionRecord) -> str | None:
        """The shell command that opens a session in the CLI's own interface."""
        agent = self.roster.all().get(record.agent)
        if not (agent and agent.adapter.reopen and record.session_id):
            return None
        homes = [f"{key}={shlex.quote(value)}" for key, value in agent.env.items() if key.endswith(("_DIR", "_HOME"))]
        argv = [*agent.program(caller.variables()), *(part.format(record.session_id) for part in agent.adapter.reopen)]
        return f"cd {shlex.quote(record.cwd)} && {' '.join([*homes, shlex.join(argv)])}"
