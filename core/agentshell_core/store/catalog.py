"""Gives one list of sessions: those in our store, and those that the CLIs hold."""

import shlex
from collections.abc import Callable, Iterator, Sequence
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
from ..model.events import Event, Finished, Notice, Prompt, Text, Thinking, Tool
from ..model.record import SessionRecord, outside_id
from ..model.search import matching_line, missing_from, words_of
from ..model.text import one_line, well_formed
from ..model.transcript import Transcript
from ..system.files import project_root
from . import outside as outside_store
from .store import Store

_project = lru_cache(maxsize=4096)(project_root)


def _without_our_last_turn(later: list[Event], stored: list[Event]) -> list[Event]:
    """Drop the first turn of `later` if its prompt holds the last prompt in `stored`."""
    prompts = [(index, event) for index, event in enumerate(later) if isinstance(event, Prompt)]
    if not prompts:
        return later
    our_text = next((event.text for event in reversed(stored) if isinstance(event, Prompt)), "")
    _, first_prompt = prompts[0]
    if our_text.strip() not in first_prompt.text:
        return later
    if len(prompts) == 1:
        return []
    second_turn_start, _ = prompts[1]
    return later[second_turn_start:]


def _texts_in(events: list[Event]) -> Iterator[str]:
    """Yield the texts of these events that a search looks at."""
    for event in events:
        if isinstance(event, Prompt | Text | Thinking):
            yield event.text
        elif isinstance(event, Tool):
            yield event.title
            yield event.output or ""


class Catalog:
    """Finds, reads, renames and deletes sessions. An outside session is one that only its CLI holds."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.config = config
        self.roster = Roster(config)
        self._last_read: tuple[object, list[Event]] = (None, [])  # A preview is usually followed by a resume.

    def sessions(
        self,
        *,
        project: str | None = None,
        agent: str | None = None,
        search: str = "",
        limit: int | None = None,
        outside: bool = True,
        among: Sequence[str] | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> list[SessionRecord]:
        """Return the matching sessions, newest first. `project` is a repository's root, or None for all.

        A session matches if it holds every word of `search`. `among` looks only at our own sessions with these ids.
        """
        words = words_of(search)
        records = self.store.sessions(
            project=project, agent=agent, among=among, words=words, limit=limit, cancelled=cancelled
        )
        if outside and among is None:
            # If our own sessions fill the list already, no older one from outside can get into it.
            oldest = records[-1].updated if len(records) == limit else 0
            found = (
                record
                for record, sessions, entry in self._outside(oldest, cancelled)
                if project in (None, record.project) and agent in (None, record.agent)
                if outside_store.mentions(sessions, entry, missing_from(record.title, words))
            )
            records = sorted([*records, *islice(found, limit)], key=lambda record: -record.updated)
        return records[:limit]

    def with_rivals(self, records: list[SessionRecord]) -> list[SessionRecord]:
        """Return these sessions, followed by the others of their comparisons."""
        listed = {record.id for record in records}
        members = self.store.sessions_of([record.comparison for record in records if record.comparison])
        return records + [member for member in members if member.id not in listed]

    def matching_lines(
        self, records: Sequence[SessionRecord], search: str, cancelled: Callable[[], bool] = lambda: False
    ) -> dict[str, str]:
        """Return the line of each session that best shows the words which its title lacks, by id."""
        words = words_of(search)
        lines = {}
        for record in records:
            sought = missing_from(record.title, words)
            if not sought or cancelled():
                continue
            if record.source:
                line = matching_line(_texts_in(self._outside_events(record, record.source)), sought)
            else:
                line = self.store.matching_line(record.id, sought, cancelled)
            if line:
                lines[record.id] = line
        return lines

    def _outside(
        self, since: float = 0, cancelled: Callable[[], bool] = lambda: False, naming: str = ""
    ) -> Iterator[tuple[SessionRecord, OwnSessions, FoundSession]]:
        """Yield the outside sessions, newest first, each with its CLI's reader and its entry there."""
        owners: dict[FoundSession, tuple[Agent, OwnSessions]] = {}
        for agent in self.roster.all().values():
            sessions = agent.adapter.own_sessions
            if sessions:
                for entry in sessions.entries(environment(agent), naming):
                    owners.setdefault(entry, (agent, sessions))
        seen = self.store.claimed() if owners else set()
        readers = {entry: sessions for entry, (_, sessions) in owners.items()}
        for last_used, entry in outside_store.newest_first(readers, since, cancelled):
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
                created=head.created,
                updated=last_used,
                source=entry.path,
            )
            yield record, sessions, entry

    def lookup(self, reference: str) -> SessionRecord | None:
        """Find a session by our id, a unique prefix of it, the CLI's own id, or the id of a task that has only it."""
        reference = well_formed(reference).strip()
        if not reference:
            raise UsageError("The session id is empty.")
        found = self.store.find(reference) or self._sole_sessions_of_tasks(reference.lower())
        if not found:
            found = [record for record, *_ in self._outside(naming=reference) if record.session_id == reference]
        if not found and len(reference) <= 12:
            found = [record for record, *_ in self._outside() if record.id.startswith(reference.lower())]
        if len(found) > 1:
            raise UsageError(f"{reference!r} fits several sessions: {', '.join(each.id for each in found[:5])}.")
        return found[0] if found else None

    def _sole_sessions_of_tasks(self, prefix: str) -> list[SessionRecord]:
        """Return the session of each task that has one only. Their ids differ if the task has resumed the session."""
        from . import task_records  # Every run loads this module, and starts faster without it.

        found = []
        for task in task_records.load_starting_with(self.store.folder, prefix):
            if len(task.members) == 1:
                found += self.store.find(task.members[0].id)
        return found

    def get(self, reference: str) -> SessionRecord:
        """Find a session as `lookup` does, and raise an error if there is none."""
        record = self.lookup(reference)
        if record:
            return record
        members = self._sessions_of_comparison(well_formed(reference).strip().lower())
        if members:
            listed = ", ".join(f"{each.id} ({each.agent})" for each in members)
            raise UsageError(f"{reference!r} is a comparison. Give the id of one of its sessions: {listed}.")
        raise UsageError(f"There is no session {reference!r}. See: agentshell sessions list --all")

    def _sessions_of_comparison(self, prefix: str) -> list[SessionRecord]:
        """Return the sessions of the one comparison whose id starts so, in the order of their panes."""
        from . import comparisons  # Every run loads this module, and starts faster without it.

        fitting = comparisons.ids_starting_with(self.store, prefix)
        if len(fitting) != 1:
            return []
        return sorted(self.store.sessions(comparison=fitting[0]), key=lambda record: record.position)

    def history(self, record: SessionRecord) -> tuple[list[Event], list[Event]]:
        """Return a session's events in two lists: those that our store holds, then those that it does not."""
        if record.source:
            return [], self._outside_events(record, record.source)
        closing: list[Event] = []
        if record.interruption:
            closing.append(Finished(record.interruption))
        stored = self._stored_events(record)
        return stored, closing + self._taken_in_the_cli(record, stored)

    def _outside_events(self, record: SessionRecord, source: str) -> list[Event]:
        sessions = self.roster.agent(record.agent).adapter.own_sessions
        if not sessions:
            return []
        entry = FoundSession(record.updated, source, record.session_id or "")
        return outside_store.events(sessions, entry, record)

    def _stored_events(self, record: SessionRecord) -> list[Event]:
        """Return a session's stored events. Those of the last read are reused if they cannot have changed."""
        version = (record.id, record.updated, record.status)
        last_version, events = self._last_read
        if last_version != version or record.status == "running":
            events = self.store.events(record.id)
            self._last_read = (version, events)
        return events

    def _taken_in_the_cli(self, record: SessionRecord, stored: list[Event]) -> list[Event]:
        """Return the turns that the user took in the CLI's own interface, after our last."""
        if not (record.session_id and self.roster.has(record.agent)) or record.status == "running":
            return []
        agent = self.roster.all()[record.agent]
        sessions = agent.adapter.own_sessions
        if not sessions:
            return []
        entry = max(sessions.entries(environment(agent), record.session_id), default=None)
        if not entry or entry.updated <= record.updated:
            return []
        later = outside_store.later_turns(sessions, entry, record)
        if record.status == "interrupted":  # We may have ended before the CLI stored our own prompt.
            later = _without_our_last_turn(later, stored)
        if not later:
            return []
        return [Notice(f"Continued in {agent.adapter.label} itself.", "info"), *later]

    def events(self, record: SessionRecord) -> list[Event]:
        stored, unstored = self.history(record)
        return stored + unstored

    def together(self, record: SessionRecord) -> list[SessionRecord]:
        """Return the sessions of the panes that ran with this one, itself included, in their order."""
        if not record.comparison:
            return [record]
        group = self.store.sessions(comparison=record.comparison)
        group = [each for each in group if each.status != "damaged" or each.id == record.id]
        return sorted(group, key=lambda each: (each.position, each.created or 0)) or [record]

    def rename(self, record: SessionRecord, title: str) -> SessionRecord:
        """Give a session a title. An outside session is copied into our store for that."""
        title = one_line(well_formed(title), 200)
        if not title:
            raise UsageError("The title is empty.")
        if record.source:
            events = self.events(record)
            record = outside_store.with_totals(record, Transcript.of(events))
            self.store.save(replace(record, source=None), events)
        self.store.rename(record.id, title)
        return replace(record, title=title, source=None)

    def require_unused(self, record: SessionRecord) -> None:
        """Raise UsageError if a run or a pane has this session."""
        if self.store.lock(record.id).is_held():
            raise UsageError(f"Session {record.id} is in use by a run or pane. Close that first.")

    def delete(self, record: SessionRecord) -> None:
        """Delete a session that is not in use, with the records of its turns and of its task."""
        self.require_unused(record)
        # Every run loads this module, and starts faster without these.
        from ..workspace.turns import turn_records
        from . import task_records

        self.store.delete(record)
        turn_records.forget_session(self.store.folder, record.id)
        task_records.delete_those_with(self.store.folder, record.id)

    def native_command(self, record: SessionRecord) -> str | None:
        """Return the shell command that opens a session in the CLI's own interface, if there is one."""
        agent = self.roster.all().get(record.agent)
        if not (agent and agent.adapter.reopen and record.session_id):
            return None
        homes = [f"{key}={shlex.quote(value)}" for key, value in agent.env.items() if key.endswith(("_DIR", "_HOME"))]
        program = agent.program(caller.variables())
        arguments = [part.format(record.session_id) for part in agent.adapter.reopen]
        command = " ".join([*homes, shlex.join([*program, *arguments])])
        return f"cd {shlex.quote(record.cwd)} && {command}"
