"""Finding each CLI's sessions, and reading one as events."""

import contextlib
import glob
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...agents import opencode
from ...agents.tools import describe
from ...events import Event, Prompt, Text, Thinking, Tool
from ...loose import first_string, obj, parse, string
from ...text import one_line
from .formats import FORMATS, Facts, Item, Outcome, call, prompt

HEAD_BYTES = 2 * 2**20


class Entry(NamedTuple):
    """A session that has been found but not read. `key` picks it out of a database."""

    updated: float
    protocol: str
    path: str
    key: str = ""


class Head(NamedTuple):
    session_id: str
    cwd: str
    model: str | None
    title: str


def cli_home(protocol: str, env: Mapping[str, str]) -> Path:
    layout = FORMATS[protocol]
    return Path(env.get(layout.home_variable) or Path(env.get("HOME", "~"), layout.home)).expanduser()


def _query(path: str, sql: str, *values: str) -> list[tuple[str, ...]]:
    # Without a write-ahead log nobody has it open, and even a read-only connection would create one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{Path(path).as_uri()}?{mode}", uri=True, timeout=1)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            return db.execute(sql, values).fetchall()
    except sqlite3.Error:
        return []


def entries(protocol: str, env: Mapping[str, str]) -> Iterator[Entry]:
    if protocol == "opencode":
        data = Path(env.get("XDG_DATA_HOME") or Path(env.get("HOME", "~"), ".local/share")).expanduser()
        path = os.path.abspath(data / "opencode" / env.get("OPENCODE_DB", "opencode.db"))
        sql = "SELECT id, time_updated / 1000.0 FROM session WHERE parent_id IS NULL AND time_updated > 0"
        for key, updated in _query(path, sql) if os.path.exists(path) else []:
            yield Entry(float(updated), protocol, path, key)
    elif protocol in FORMATS:
        folder, pattern = str(cli_home(protocol, env)), FORMATS[protocol].pattern
        if protocol == "pi" and (own := env.get("PI_CODING_AGENT_SESSION_DIR")):
            folder, pattern = os.path.expanduser(own), "**/*.jsonl"
        for path in glob.iglob(os.path.join(glob.escape(folder), pattern), recursive=True):
            with contextlib.suppress(OSError):
                yield Entry(os.stat(path).st_mtime, protocol, path)


def _opencode_items(entry: Entry, limit: int) -> Iterator[Item]:
    for directory, model in _query(entry.path, "SELECT directory, model FROM session WHERE id = ?", entry.key):
        names = [string(parse(model or ""), key) for key in ("providerID", "id")]
        yield Facts(entry.key, directory, "/".join(filter(None, names)))
    sql = f"""SELECT message.data, part.data FROM part JOIN message ON message.id = part.message_id
        WHERE part.session_id = ? ORDER BY message.time_created, message.id, part.id LIMIT {limit}"""
    for message, data in _query(entry.path, sql, entry.key):
        part = parse(data)
        if part.get("type") == "text" and not part.get("synthetic"):
            text = string(part, "text")
            yield from prompt(text) if parse(message).get("role") == "user" else [Text(text)]
        elif part.get("type") == "reasoning":
            yield Thinking(string(part, "text"))
        elif part.get("type") == "tool":
            state, tool_id = obj(part, "state"), string(part, "callID")
            yield call(tool_id, describe(opencode.TOOLS, string(part, "tool"), obj(state, "input")))
            yield Outcome(tool_id, first_string(state, "output", "error"), state.get("status") != "completed")


def _items(entry: Entry, *, head_only: bool = False, holding: bytes = b"") -> Iterator[Item]:
    if entry.protocol == "opencode":
        yield from _opencode_items(entry, 8 if head_only else -1)
        return
    with contextlib.suppress(OSError), open(entry.path, "rb") as file:
        while line := file.readline(max(0, HEAD_BYTES - file.tell()) if head_only else -1):
            if not holding or holding in line.lower():
                with contextlib.suppress(TypeError, RecursionError):
                    yield from FORMATS[entry.protocol].read(parse(line))


@lru_cache(maxsize=50_000)
def head(entry: Entry) -> Head | None:
    """From the start of a session alone. None for a subagent's, an empty or an unreadable one."""
    session_id = Path(entry.path).stem if entry.protocol == "claude" else ""
    cwd = model = title = ""
    prompts = 0
    for item in _items(entry, head_only=True):
        if isinstance(item, Facts):
            if item.is_subagent:
                return None
            session_id, cwd, model = session_id or item.session_id, cwd or item.cwd, model or item.model
        elif isinstance(item, Prompt):
            title, prompts = title or one_line(item.text, 80), prompts + 1
        if title and cwd and (model or prompts > 5):
            break
    if not title and not entry.key and os.path.isfile(entry.path) and os.path.getsize(entry.path) > HEAD_BYTES:
        title = "(a very long first message)"
    return Head(session_id, cwd, model or None, title) if session_id and cwd and title and "\0" not in cwd else None


def mentions(entry: Entry, folded: str) -> bool:
    """Whether a session's words hold this case-folded text. Only lines that might are parsed."""
    longest = max(re.findall("[a-z0-9]+", folded), key=len, default="") if folded.isascii() else ""
    return any(folded in words.casefold() for words in _words(_items(entry, holding=longest.encode())))


def _words(items: Iterable[Item]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Prompt | Text | Thinking):
            yield item.text
        elif isinstance(item, Tool | Outcome):
            yield item.title if isinstance(item, Tool) else item.output


def events(entry: Entry) -> list[Event]:
    found: list[Event] = []
    calls: dict[str, Tool] = {}
    for item in _items(entry):
        if isinstance(item, Outcome):
            if tool := calls.pop(item.id, None):
                found.append(
                    replace(tool, status="failed" if item.failed else "completed", output=item.output, input=None)
                )
        elif isinstance(item, Text) and found and isinstance(found[-1], Text):
            found.append(Text(f"\n\n{item.text}"))
        elif not isinstance(item, Facts):
            if isinstance(item, Tool):
                calls[item.id] = item
            found.append(item)
    return found + [replace(tool, status="failed") for tool in calls.values()]
