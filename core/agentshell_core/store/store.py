"""Keeps our own sessions and their events in SQLite."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..model.events import Event, Finished, Notice, Text, Thinking, Tool
from ..model.record import SessionRecord
from ..model.result import Result
from ..model.search import matching_line
from ..system.files import data_dir
from . import images
from .database import transaction
from .locks import SessionLock

_ROW_SIZE = 32_000
_SPEECH: dict[str, type[Text] | type[Thinking]] = {"text": Text, "thinking": Thinking}
_events = msgspec.json.Decoder(Event)
_records = msgspec.json.Decoder(SessionRecord)
# This SQL expression gives the words of an event that a search looks at.
_WORDS = """CASE WHEN type IN ('text', 'thinking') THEN body
    WHEN type NOT IN ('prompt', 'steered', 'tool') OR NOT json_valid(body) THEN ''
    WHEN type != 'tool' THEN json_extract(body, '$.text')
    ELSE json_extract(body, '$.title') || char(10) || coalesce(json_extract(body, '$.output'), '') END"""
# This gives the bench of which a session is an attempt. A damaged record has none, so it is listed and can be deleted.
_BENCH = "CASE WHEN json_valid(record) THEN json_extract(record, '$.bench') END"
_COLUMNS = "id, agent, session_id, title, project, comparison, updated, CAST(record AS BLOB)"


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Store:
    """Reads and writes the database of sessions in a data folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or data_dir()
        self.path = self.folder / "sessions.db"

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.path)

    def lock(self, session: str) -> SessionLock:
        return SessionLock(self.folder, session)

    def held(self) -> set[str]:
        """Return the ids of the sessions that some process is using."""
        return {path.name for path in self.folder.glob("locks/*") if self.lock(path.name).is_held()}

    def save(self, record: SessionRecord, events: Sequence[Event] = ()) -> None:
        """Add events to a session and update all about it but the title, which only `rename` changes."""
        with self.transaction() as db:
            _save_record(db, record)
            _add_events(db, record.id, events)

    def events(self, session: str) -> list[Event]:
        """Return a session's events. A `Finished` comes without its response, which the fold of the events holds."""
        with self.transaction() as db:
            rows = db.execute("SELECT type, body FROM events WHERE session = ? ORDER BY id", (session,))
            return [_SPEECH[kind](body) if kind in _SPEECH else _event(body) for kind, body in rows]

    def results(self, session: str) -> list[Result]:
        """Return how each of a session's turns ended, without reading its other events."""
        with self.transaction() as db:
            rows = db.execute("SELECT body FROM events WHERE session = ? AND type = 'finished'", (session,))
            events = [_event(body) for (body,) in rows]
        return [event.result for event in events if isinstance(event, Finished)]

    def sessions(
        self,
        *,
        project: str | None = None,
        agent: str | None = None,
        comparison: str | None = None,
        among: Sequence[str] | None = None,
        words: Sequence[str] = (),
        limit: int | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> list[SessionRecord]:
        """Return the matching sessions, newest first. Each holds all the case-folded `words`, in any of its parts.

        A bench's attempts are left out, unless `among` names them.
        """
        equal = {"project": project, "agent": agent, "comparison": comparison}
        conditions = [f"{column} = :{column}" for column, value in equal.items() if value is not None]
        values: dict[str, object] = {**equal, "among": encode(among), "limit": limit or -1}
        if among is not None:
            conditions.append("id IN (SELECT value FROM json_each(:among))")
        else:
            conditions.append(f"{_BENCH} IS NULL")
        for name, word in _as_parameters(words).items():
            in_events = f"SELECT 1 FROM events WHERE session = sessions.id AND {_holds(_WORDS, name, word)}"
            conditions.append(f"({_holds('title', name, word)} OR EXISTS ({in_events}))")
            values[name] = word
        query = f"WHERE {' AND '.join(conditions)} ORDER BY updated DESC LIMIT :limit"
        return self._select(query, values, cancelled)

    def sessions_of(self, comparisons: Sequence[str]) -> list[SessionRecord]:
        """Return all the sessions of these comparisons."""
        return self._select("WHERE comparison IN (SELECT value FROM json_each(?))", [encode(comparisons)])

    def sessions_in_worktree(self, project: str, worktree: str) -> list[SessionRecord]:
        """Return the sessions that work in one worktree, as a fork or a hand-over does in its parent's."""
        return self._select("WHERE project = ? AND json_extract(record, '$.worktree') = ?", [project, worktree])

    def attempts_of(self, bench: str) -> list[SessionRecord]:
        """Return the sessions of a bench's attempts."""
        return self._select(f"WHERE {_BENCH} = ?", [bench])

    def matching_line(self, session: str, words: Sequence[str], cancelled: Callable[[], bool]) -> str | None:
        """Return the line of a session that holds the most of these case-folded words."""
        parameters = _as_parameters(words)
        holds_any = " OR ".join(_holds(_WORDS, name, word) for name, word in parameters.items())
        query = f"SELECT {_WORDS} FROM events WHERE session = :session AND ({holds_any}) ORDER BY id"
        with self.transaction() as db:
            _prepare_for_search(db, cancelled)
            rows = db.execute(query, parameters | {"session": session})
            return matching_line((text for (text,) in rows), words)

    def find(self, reference: str) -> list[SessionRecord]:
        """Return the session with this id, ours or its CLI's, or else those whose id starts so."""
        exact = self._select("WHERE id = :id OR session_id = :id ORDER BY updated DESC LIMIT 1", {"id": reference})
        return exact or self._select("WHERE substr(id, 1, length(:id)) = lower(:id) LIMIT 6", {"id": reference})

    def _select(self, query: str, values: object, cancelled: Callable[[], bool] = lambda: False) -> list[SessionRecord]:
        """Return the records that a query selects. A running session whose lock nobody holds is interrupted."""
        with self.transaction() as db:
            _prepare_for_search(db, cancelled)
            rows = db.execute(f"SELECT {_COLUMNS} FROM sessions {query}", values).fetchall()  # type: ignore[arg-type]
        records = [_record(*row) for row in rows]
        for record in records:
            if record.status == "running" and not self.lock(record.id).is_held():
                record.status = "interrupted"
        return records

    def claimed(self) -> set[str]:
        """Return the CLIs' ids of the sessions that we hold, have left behind or have deleted."""
        with self.transaction() as db:
            return {row[0] for row in db.execute("SELECT session_id FROM sessions UNION ALL SELECT * FROM deleted")}

    def rename(self, session: str, title: str) -> None:
        with self.transaction() as db:
            db.execute("UPDATE sessions SET title = ? WHERE id = ?", (title, session))

    def delete(self, record: SessionRecord) -> None:
        """Erase a session, but not from its comparisons. The CLI's own copy stays where it is, but leaves our list."""
        with self.transaction() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("DELETE FROM sessions WHERE id = ?", (record.id,))
            own_images = images.named_by(db, record.id)
            db.execute("DELETE FROM events WHERE session = ?", (record.id,))
            images.remove_unused(db, self.folder, own_images)
            if record.session_id:
                db.execute("INSERT OR IGNORE INTO deleted VALUES (?)", (record.session_id,))
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the pages as they were.

    def first_mention(self, topic: str) -> bool:
        """Note that the user is told about a topic, and say whether this is the first time."""
        with self.transaction() as db:
            return db.execute("INSERT OR IGNORE INTO mentioned VALUES (?)", (topic,)).rowcount == 1


def _prepare_for_search(db: sqlite3.Connection, cancelled: Callable[[], bool]) -> None:
    db.create_function("casefold", 1, lambda data: (data or b"").decode(errors="replace").casefold())
    db.set_progress_handler(cancelled, 20_000)


def _as_parameters(words: Sequence[str]) -> dict[str, str]:
    """Name each word for a query. The longest comes first, since it rules the most sessions out."""
    longest_first = sorted(words, key=len, reverse=True)
    return {f"word{number}": word for number, word in enumerate(longest_first)}


def _holds(expression: str, parameter: str, word: str) -> str:
    """Return the SQL that asks whether a text holds a word. SQLite's own `lower` is quicker, but knows only ASCII."""
    if word.isascii():
        return f"instr(lower({expression}), :{parameter})"
    return f"instr(casefold(CAST({expression} AS BLOB)), :{parameter})"


def _save_record(db: sqlite3.Connection, record: SessionRecord) -> None:
    # A CLI's session that this one has left behind is not one from outside.
    db.execute(
        "INSERT OR IGNORE INTO deleted SELECT session_id FROM sessions WHERE id = ? AND session_id != ?",
        (record.id, record.session_id),
    )
    row = (
        record.id,
        record.agent,
        record.session_id,
        record.title,
        record.project,
        record.comparison,
        record.updated,
        encode(record),
    )
    db.execute(
        """INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        session_id = excluded.session_id, project = excluded.project, comparison = excluded.comparison,
        updated = excluded.updated, record = excluded.record""",
        row,
    )


def _add_events(db: sqlite3.Connection, session: str, events: Sequence[Event]) -> None:
    """Store each run of text or of thinking as plain text, and any other event as a row of JSON."""
    for kind, run in groupby(events, lambda event: event.type):
        if kind in _SPEECH:
            text = "".join(event.text for event in run if isinstance(event, Text | Thinking))
            _add_speech(db, session, kind, text)
        else:
            rows = [(session, kind, encode(event)) for event in _compact(list(run))]
            db.executemany("INSERT INTO events (session, type, body) VALUES (?, ?, ?)", rows)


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
    """Decode a row. A damaged record gives what the other columns know, so that it can be named and deleted."""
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


def _compact(events: list[Event]) -> Iterable[Event]:
    """Yield the events without what others repeat: a result's text, and a call's update that the next replaces."""
    for event, after in zip(events, [*events[1:], None], strict=True):
        if isinstance(event, Finished):
            yield Finished(replace(event.result, response="", final_text=""))
        elif not (isinstance(event, Tool) and isinstance(after, Tool) and _supersedes(after, event)):
            yield event


def _supersedes(after: Tool, before: Tool) -> bool:
    """Say whether `after` gives a call's whole output and is otherwise the same as `before`."""
    return after.output is not None and replace(before, output=after.output, more_output=None) == after


def _add_speech(db: sqlite3.Connection, session: str, kind: str, text: str) -> None:
    """Store text or thinking in rows of bounded size, continuing the last row if that is of the same kind."""
    query = "SELECT id, type, body FROM events WHERE session = ? ORDER BY id DESC LIMIT 1"
    last_row = db.execute(query, (session,)).fetchone()
    if last_row:
        last_id, last_kind, last_text = last_row
        if last_kind == kind:
            db.execute("DELETE FROM events WHERE id = ?", (last_id,))
            text = last_text + text
    start = 0
    while start < len(text):
        end = _row_end(text, start)
        db.execute("INSERT INTO events (session, type, body) VALUES (?, ?, ?)", (session, kind, text[start:end]))
        start = end


def _row_end(text: str, start: int) -> int:
    """Return where a row ends. That is at a line end if there is one, so that a search never falls between rows."""
    limit = start + _ROW_SIZE
    if limit >= len(text):
        return limit
    last_newline = text.rfind("\n", start, limit)
    if last_newline == -1:
        return limit
    return last_newline + 1
