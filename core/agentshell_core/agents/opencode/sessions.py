"""OpenCode's own session store, which is a SQLite database."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...model.events import Text, Thinking
from ...model.json_values import amount, first_string, obj, parse, string
from ..adapter import folder_from
from ..own_sessions import FoundSession, SessionFacts, SessionItem, ToolOutcome, tool_call, user_prompt
from ..tools import describe
from .driver import TOOLS

_SESSION = "SELECT directory, model, revert FROM session WHERE id = ?"


def _query(path: str, sql: str, *values: str) -> list[tuple[str, ...]]:
    # Without a write-ahead log nobody has it open, and even a read-only connection would create one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?{mode}", uri=True, timeout=1)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            return db.execute(sql, values).fetchall()
    except sqlite3.Error:
        return []


class OpenCodeSessions:
    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        data = folder_from(env, "XDG_DATA_HOME", ".local/share")
        path = os.path.abspath(data / "opencode" / env.get("OPENCODE_DB", "opencode.db"))
        sql = "SELECT id, time_updated / 1000.0, title FROM session WHERE parent_id IS NULL AND time_updated > 0"
        for key, updated, title in _query(path, sql) if os.path.exists(path) else []:
            if naming in key:
                yield FoundSession(
                    float(updated), path, key, "" if (title or "").startswith("New session - ") else title or ""
                )

    def name(self, entry: FoundSession) -> str:
        """OpenCode keeps the user's name and one that it made up in the same place."""
        return entry.name

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        first_undone = ""
        for directory, model, revert in _query(entry.path, _SESSION, entry.key):
            first_undone = string(parse(revert or ""), "messageID")
            names = [string(parse(model or ""), key) for key in ("providerID", "id")]
            yield SessionFacts(entry.key, directory, "/".join(filter(None, names)))
        limit = 8 if head_only else -1
        sql = f"""SELECT message.id, message.data, part.data FROM part JOIN message ON message.id = part.message_id
            WHERE part.session_id = ? ORDER BY message.time_created, message.id, part.id LIMIT {limit}"""
        for message_id, about, data in _query(entry.path, sql, entry.key):
            message, part = parse(about), parse(data)
            if message_id == first_undone and not head_only:
                return
            if message.get("summary") is True:  # Of a compaction.
                continue
            if part.get("type") == "text" and not part.get("synthetic"):
                text, at = string(part, "text").lstrip("\N{ZERO WIDTH SPACE}"), amount(message, "time", "created")
                yield from user_prompt(text, at and at / 1000) if message.get("role") == "user" else [Text(text)]
            elif part.get("type") == "reasoning":
                yield Thinking(string(part, "text"))
            elif part.get("type") == "tool":
                state, tool_id = obj(part, "state"), string(part, "callID")
                yield tool_call(tool_id, describe(TOOLS, string(part, "tool"), obj(state, "input")))
                yield ToolOutcome(tool_id, first_string(state, "output", "error"), state.get("status") != "completed")
