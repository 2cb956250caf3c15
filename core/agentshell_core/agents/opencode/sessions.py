"""Reads OpenCode's own session store, which is a SQLite database."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...model.events import Text, Thinking
from ...model.json_values import Json, amount, first_string, obj, parse, string
from ..adapter import folder_from
from ..own_sessions import FoundSession, SessionFacts, SessionItem, ToolOutcome, tool_call, user_prompt
from ..tools import describe
from .driver import TOOLS

_ALL_SESSIONS = "SELECT id, time_updated / 1000.0, title FROM session WHERE parent_id IS NULL AND time_updated > 0"
_SESSION = "SELECT directory, model, revert FROM session WHERE id = ?"
_PARTS = """SELECT message.id, message.data, part.data FROM part JOIN message ON message.id = part.message_id
    WHERE part.session_id = ? ORDER BY message.time_created, message.id, part.id LIMIT ?"""
_PARTS_IN_HEAD = 8
_NO_LIMIT = -1


def _query(path: str, sql: str, *values: str | int) -> list[tuple[str, ...]]:
    """Run a query without writing anything. A database that cannot be read gives no rows."""
    # Without a write-ahead log nobody has it open, and even a read-only connection would create one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?{mode}", uri=True, timeout=1)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            return db.execute(sql, values).fetchall()
    except sqlite3.Error:
        return []


def _items_in_part(message: Json, part: Json) -> Iterator[SessionItem]:
    """Yield what one part of a message adds to the conversation."""
    match part.get("type"):
        case "text" if not part.get("synthetic"):
            # The driver puts this space before a prompt that must not be taken for a command.
            text = string(part, "text").lstrip("\N{ZERO WIDTH SPACE}")
            if message.get("role") == "user":
                created_ms = amount(message, "time", "created")
                yield from user_prompt(text, None if created_ms is None else created_ms / 1000)
            else:
                yield Text(text)
        case "reasoning":
            yield Thinking(string(part, "text"))
        case "tool":
            tool_id = string(part, "callID")
            state = obj(part, "state")
            yield tool_call(tool_id, describe(TOOLS, string(part, "tool"), obj(state, "input")))
            yield ToolOutcome(
                tool_id, first_string(state, "output", "error"), failed=state.get("status") != "completed"
            )


class OpenCodeSessions:
    """Lists and reads the sessions in OpenCode's database, except those of subagents."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        data = folder_from(env, "XDG_DATA_HOME", ".local/share")
        path = os.path.abspath(data / "opencode" / env.get("OPENCODE_DB", "opencode.db"))
        if not os.path.exists(path):
            return
        for key, updated, title in _query(path, _ALL_SESSIONS):
            if naming not in key:
                continue
            name = title or ""
            if name.startswith("New session - "):
                name = ""
            yield FoundSession(float(updated), path, key, name)

    def name(self, entry: FoundSession) -> str:
        """Return the title. OpenCode keeps a name that the user gave and one that it made up in the same place."""
        return entry.name

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        first_undone = ""
        for directory, model_json, revert_json in _query(entry.path, _SESSION, entry.key):
            first_undone = string(parse(revert_json or ""), "messageID")
            model = parse(model_json or "")
            names = [string(model, "providerID"), string(model, "id")]
            yield SessionFacts(entry.key, directory, "/".join(name for name in names if name))

        limit = _PARTS_IN_HEAD if head_only else _NO_LIMIT
        for message_id, message_json, part_json in _query(entry.path, _PARTS, entry.key, limit):
            if message_id == first_undone and not head_only:
                return
            message = parse(message_json)
            is_compaction_summary = message.get("summary") is True
            if not is_compaction_summary:
                yield from _items_in_part(message, parse(part_json))
