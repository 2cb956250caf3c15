"""Our own store of sessions and their events."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..model.events import Event, Finished, Notice, Text, Thinking, Tool
from ..model.json_values import obj, parse, string
from ..model.record import SessionRecord
from ..system.files import data_dir
from . import images
from .database import transaction
from .locks import SessionLock

_ROW_SIZE = 32_000
_SPEECH: dict[str, type[Text] | type[Thinking]] = {"text": Text, "thinking": Thinking}
_events = msgspec.json.Decoder(Event)
_records = msgspec.json.Decoder(SessionRecord)
_WORDS = """CASE WHEN type IN ('text', 'thinking') THEN body
    WHEN type NOT IN ('prompt', 'steered', 'tool') OR NOT json_valid(body) THEN ''
    WHEN type != 'tool' THEN json_extract(body, '$.text')
    ELSE json_extract(body, '$.title') || char(10) || coalesce(json_extract(body, '$.output'), '') END"""
_COLUMNS = "id, agent, session_id, title, project, comparison, updated, CAST(record AS BLOB)"


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or data_dir()
        self.path = self.folder / "sessions.db"

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.path)

    def lock(self, session: str) -> SessionLock:
        return SessionLock(self.folder, session)

    def held(self) -> set[str]:
        """The sessions that some process is using."""
        return {path.name for path in self.folder.glob("locks/*") if self.lock(path.name).is_held()}

    def save(self, record: SessionRecord, events: Sequence[Event] = ()) -> None:
        """Add events to a session and update all about it but the title, which only `rename` changes."""
        r = record
        with self.transaction() as db:
            db.execute(  # A CLI's session that this one has left behind is not one from outside.
                "INSERT OR IGNORE INTO deleted SELECT session_id FROM sessions WHERE id = ? AND session_id != ?",
                (r.id, r.session_id),
            )
            db.execute(
                """INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
                session_id = excluded.session_id, project = excluded.project, comparison = excluded.comparison,
                updated = excluded.updated, record = excluded.record""",
                (r.id, r.agent, r.session_id, r.title, r.project, r.comparison, r.updated, encode(r)),
            )
            for kind, run in groupby(events, lambda event: event.type):
                if kind in _SPEECH:
                    _add_speech(db, r.id, kind, "".join(e.text for e in run if isinstance(e, Text | Thinking)))
                else:
                    rows = [(r.id, kind, encode(event)) for event in _compact(list(run))]
                    db.executemany("INSERT INTO events (session, type, body) VALUES (?, ?, ?)", rows)

    def events(self, session: str) -> list[Event]:
        """A `Finished` comes back without its response, which the fold of the events holds."""
        with self.transaction() as db:
            rows = db.execute("SELECT type, body FROM events WHERE session = ? ORDER BY id", (session,))
            return [_SPEECH[kind](body) if kind in _SPEECH else _event(body) for kind, body in rows]

    def sessions(
        self,
        *,
        project: str | None = None,
        agent: str | None = None,
        comparison: str | None = None,
        search: str = "",
        limit: int | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> list[SessionRecord]:
        """Newest first."""
        equal = {"project": project, "agent": agent, "comparison": comparison}
        conditions = [f"{column} = :{column}" for column, value in equal.items() if value is not None]
        if search:
            fold = "lower({})" if search.isascii() else "casefold(CAST({} AS BLOB))"
            conditions.append(
                f"""(instr({fold.format("title")}, :search) OR EXISTS
                (SELECT 1 FROM events WHERE session = sessions.id AND instr({fold.format(_WORDS)}, :search)))"""
            )
        query = f"WHERE {' AND '.join(conditions) or 1} ORDER BY updated DESC LIMIT :limit"
        return self._select(query, equal | {"search": search.casefold(), "limit": limit or -1}, cancelled)

    def find(self, reference: str) -> list[SessionRecord]:
        """The session with this id, ours or its CLI's, or else those whose id starts so."""
        exact = self._select("WHERE id = :id OR session_id = :id ORDER BY updated DESC LIMIT 1", {"id": reference})
        return exact or self._select("WHERE substr(id, 1, length(:id)) = lower(:id) LIMIT 6", {"id": reference})

    def _select(self, query: str, values: object, cancelled: Callable[[], bool] = lambda: False) -> list[SessionRecord]:
        with self.transaction() as db:
            db.create_function("casefold", 1, lambda data: (data or b"").decode(errors="replace").casefold())
            db.set_progress_handler(cancelled, 20_000)
            rows = db.execute(f"SELECT {_COLUMNS} FROM sessions {query}", values).fetchall()  # type: ignore[arg-type]
        records = [_record(*row) for row in rows]
        for record in records:
            if record.status == "running" and not self.lock(record.id).is_held():
                record.status = "interrupted"
        return records

    def claimed(self) -> set[str]:
        """The CLIs' ids of the sessions that we hold, have left behind or have deleted."""
        with self.transaction() as db:
            return {row[0] for row in db.execute("SELECT session_id FROM sessions UNION ALL SELECT * FROM deleted")}

    def rename(self, session: str, title: str) -> None:
        with self.transaction() as db:
            db.execute("UPDATE sessions SET title = ? WHERE id = ?", (title, session))

    def delete(self, record: SessionRecord) -> None:
        """The CLI's own copy stays where it is, but leaves our list."""
        with self.transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("DELETE FROM sessions WHERE id = ?", (record.id,))
            own_images = images.named_by(db, record.id)
            db.execute("DELETE FROM events WHERE session = ?", (record.id,))
            images.remove_unused(db, self.folder, own_images)
            _remove_from_comparisons(db, record.id)
            if record.session_id:
                db.execute("INSERT OR IGNORE INTO deleted VALUES (?)", (record.session_id,))
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the pages as they were.

    def first_mention(self, topic: str) -> bool:
        with self.transaction() as db:
            return db.execute("INSERT OR IGNORE INTO mentioned VALUES (?)", (topic,)).rowcount == 1


def _event(body: str) -> Event:
    try:
        event: Event = _events.decode(body)
    except msgspec.DecodeError:
        return Notice("A stored event is damaged, and is left out here. See: agentshell doctor")
    return event


def _record(
    id_: str,
    agent: str,
    session_id: str | None,
    title: str,
    project: str,
    comparison: str | None,
    updated: float,
    body: bytes,
) -> SessionRecord:
    """A damaged record gives what the other columns know, so that it can be named and deleted."""
    try:
        return replace(_records.decode(body), title=title)
    except (msgspec.DecodeError, UnicodeError):
        return SessionRecord(
            id=id_,
            agent=agent,
            session_id=session_id,
            title=title,
            cwd=project,
            project=project,
            comparison=comparison,
            updated=updated,
            status="damaged",
        )


def _remove_from_comparisons(db: sqlite3.Connection, session: str) -> None:
    """A comparison holds each candidate's answer, patch and comments, and the prompt of the first."""
    for comparison_id, body in db.execute("SELECT * FROM comparisons WHERE instr(record, ?)", (session,)).fetchall():
        comparison = parse(body)
        candidates = obj(comparison, "candidates")
        removed = candidates.pop(session, None)
        if not candidates:
            db.execute("DELETE FROM comparisons WHERE id = ?", (comparison_id,))
        elif removed:
            if all(string(each, "task") != string(removed, "task") for each in candidates.values()):
                comparison["prompt"] = ""
            comments = comparison.get("comments")
            if isinstance(comments, list):
                comparison["comments"] = [each for each in comments if string(each, "candidate") != session]
            if comparison.get("picked") == session:
                comparison["picked"] = None
            db.execute("UPDATE comparisons SET record = ? WHERE id = ?", (encode(comparison), comparison_id))


def _compact(events: list[Event]) -> Iterable[Event]:
    for event, after in zip(events, [*events[1:], None], strict=True):
        if isinstance(event, Finished):
            yield Finished(replace(event.result, response="", final_text=""))
        elif not (isinstance(event, Tool) and isinstance(after, Tool) and _supersedes(after, event)):
            yield event


def _supersedes(after: Tool, before: Tool) -> bool:
    return after.output is not None and replace(before, output=after.output, more_output=None) == after


def _add_speech(db: sqlite3.Connection, session: str, kind: str, text: str) -> None:
    """Rows end at line ends where there are any, so that a search never falls between two."""
    query = "SELECT id, type, body FROM events WHERE session = ? ORDER BY id DESC LIMIT 1"
    last = db.execute(query, (session,)).fetchone()
    if last and last[1] == kind:
        db.execute("DELETE FROM events WHERE id = ?", (last[0],))
        text = last[2] + text
    start = 0
    while start < len(text):
        end = start + _ROW_SIZE
        end = (text.rfind("\n", start, end) + 1 or end) if end < len(text) else end
        db.execute("INSERT INTO events (session, type, body) VALUES (?, ?, ?)", (session, kind, text[start:end]))
        start = end
