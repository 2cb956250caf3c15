"""One list of sessions: those in our store, and those that the CLIs hold."""

import os
import shlex
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from ..config import Config
from ..errors import UsageError
from ..events import Event, Finished
from ..files import project_root
from ..planning import environment
from ..result import Result, Workspace
from ..text import one_line, well_formed
from .native import sources
from .record import SessionRecord, outside_id
from .store import Store

PROBE_PROMPT = "agentshell health probe: reply with the one word ok."
INTERRUPTED = "Interrupted: agentshell ended in the middle of this turn."
_project = lru_cache(maxsize=4096)(project_root)


class Catalog:
    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config = store, config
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
                for record, entry in self._outside(oldest, cancelled)
                if project in (None, record.project) and agent in (None, record.agent)
                if folded in record.title.casefold() or sources.mentions(entry, folded)
            )
            records = sorted([*records, *islice(found, limit)], key=lambda record: -record.updated)
        return records[:limit]

    def _outside(
        self, since: float = 0, cancelled: Callable[[], bool] = lambda: False, naming: str = ""
    ) -> Iterator[tuple[SessionRecord, sources.Entry]]:
        owners: dict[sources.Entry, str] = {}
        for name, agent in self.config.all_agents().items():
            for entry in sources.entries(agent.adapter.protocol, environment(agent)):
                if naming in entry.path + entry.key:
                    owners.setdefault(entry, name)
        seen = self.store.claimed() if owners else set()
        for entry in sorted(owners, reverse=True):
            if entry.updated < since or cancelled():
                return
            head = sources.head(entry)
            if head is None or head.session_id in seen or head.title == PROBE_PROMPT:
                continue
            seen.add(head.session_id)
            record = SessionRecord(
                id=outside_id(entry.protocol, head.session_id),
                agent=owners[entry],
                session_id=head.session_id,
                title=head.title,
                cwd=head.cwd,
                project=_project(head.cwd),
                model=head.model,
                updated=entry.updated,
                source=entry.path,
            )
            yield record, entry

    def lookup(self, reference: str) -> SessionRecord | None:
        """By our id, a unique prefix of it, or the CLI's own id."""
        reference = well_formed(reference).strip()
        if not reference:
            raise UsageError("The session id is empty.")
        found = self.store.find(reference)
        if not found:
            found = [record for record, _ in self._outside(naming=reference) if record.session_id == reference]
        if not found and len(reference) <= 12:
            found = [record for record, _ in self._outside() if record.id.startswith(reference.lower())]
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
            protocol = self.config.agent(record.agent)[0].adapter.protocol
            return [], sources.events(sources.Entry(record.updated, protocol, record.source, record.session_id or ""))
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
        return events, closing

    def events(self, record: SessionRecord) -> list[Event]:
        stored, rest = self.history(record)
        return stored + rest

    def together(self, record: SessionRecord) -> list[SessionRecord]:
        """The sessions of the panes that ran with this one, itself included, in their order."""
        group = self.store.sessions(comparison=record.comparison) if record.comparison else []
        group = [each for each in group if each.status != "damaged" or each.id == record.id]
        return sorted(group, key=lambda each: (each.position, each.created or 0)) or [record]

    def rename(self, record: SessionRecord, title: str) -> None:
        if not (title := one_line(well_formed(title), 200)):
            raise UsageError("The title is empty.")
        if record.source:
            events, record.source = self.events(record), None
            self.store.save(record, events)
        self.store.rename(record.id, title)
        record.title = title

    def delete(self, record: SessionRecord) -> None:
        if self.store.lock(record.id).is_held():
            raise UsageError(f"Session {record.id} is in use by a run or pane. Close that first.")
        self.store.delete(record)

    def native_command(self, record: SessionRecord) -> str | None:
        """The shell command that opens a session in the CLI's own interface."""
        agent = self.config.all_agents().get(record.agent)
        if not (agent and agent.adapter.reopen and record.session_id):
            return None
        homes = [f"{key}={shlex.quote(value)}" for key, value in agent.env.items() if key.endswith(("_DIR", "_HOME"))]
        argv = [*agent.program(os.environ), *(part.format(record.session_id) for part in agent.adapter.reopen)]
        return f"cd {shlex.quote(record.cwd)} && {' '.join([*homes, shlex.join(argv)])}"
