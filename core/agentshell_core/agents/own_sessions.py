"""Reads the sessions that a CLI has stored itself. agentshell never writes to them.

The CLIs can list their sessions too, but each would have to be started, which takes seconds and writes to its home.
"""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from ..model.events import Event, Prompt, Text, Thinking, Tool
from ..model.json_values import Json, obj, parse, plain, seconds_at, string
from .tools import ToolDescription, ToolTable, describe

HEAD_BYTES = 2 * 2**20
_TAIL_BYTES = 64 * 1024
_INJECTED = re.compile(
    r"<(system[-_]reminder|environment_context|user_instructions|INSTRUCTIONS|local-command-\w+|command-\w+|ide_\w+"
    r"|task-notification|current_datetime|turn_aborted|skill|subagent_notification|session_context)\b[^>]*>.*?</\1>"
    r"|\A# AGENTS\.md instructions[^\n]*|\A\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)


class SessionFacts(NamedTuple):
    """The facts that one line of a stored session gives about the whole session. Other fields stay empty."""

    session_id: str = ""
    cwd: str = ""
    model: str = ""
    is_subagent: bool = False
    name: str = ""  # The name that the user gave it in the CLI. If there are several, the last one holds.


class ToolOutcome(NamedTuple):
    """The result of a tool call that an earlier line described."""

    id: str
    output: str
    failed: bool = False


SessionItem = SessionFacts | Event | ToolOutcome


def user_prompt(text: str, timestamp: str | float | None = None) -> Iterator[SessionItem]:
    """Yield the user's own words as a prompt, without the context that a CLI adds. Yield nothing if none remain."""
    words = _INJECTED.sub("", text).strip()
    if not words:
        return
    if isinstance(timestamp, str):
        timestamp = seconds_at(timestamp)
    yield Prompt(words, timestamp)


def tool_call(tool_id: str, tool: ToolDescription) -> Tool:
    """Return the event for the start of a stored tool call."""
    call = tool.call
    return Tool(
        tool_id, call.kind, call.name, tool.title, "running", input=plain(tool.input), diff=tool.diff, todos=tool.todos
    )


def message_parts(parts: list[Json], tools: ToolTable) -> Iterator[SessionItem]:
    """Yield the thoughts, texts and tool calls in the content of an assistant's message."""
    for part in parts:
        thought = string(part, "thinking")
        text = string(part, "text")
        if thought:
            yield Thinking(thought)
        elif text:
            yield Text(text)
        elif part.get("type") in ("tool_use", "toolCall"):
            arguments = obj(part, "input") or obj(part, "arguments")
            yield tool_call(string(part, "id"), describe(tools, string(part, "name"), arguments))


class FoundSession(NamedTuple):
    """A session that has been found but not read. `key` picks it out of a database."""

    updated: float
    path: str
    key: str = ""
    name: str = ""  # This is set if the CLI keeps names apart from the sessions.


class OwnSessions(Hashable, Protocol):
    """A reader of one CLI's session store."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        """Yield the stored sessions. Given a session id as `naming`, it may skip those that cannot match."""

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        """Yield a session's content. With `head_only`, its start is enough.

        `holding` speeds up a search. Given those lower-case bytes, the reader may skip whatever does not contain them,
        and may include turns that were rewound.
        """

    def name(self, entry: FoundSession) -> str:
        """Return the name that the session was given in the CLI, which its first items may not show."""


def json_lines(path: str, start: int = 0, end: int | None = None, holding: bytes = b"") -> Iterator[Json]:
    """Yield the parsed lines between two byte offsets that contain `holding`. An unreadable file has none."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(start)
        while True:
            limit = -1 if end is None else max(0, end - file.tell())
            line = file.readline(limit)
            if not line:
                return
            if not holding or holding in line.lower():
                yield parse(line)


class TreeLink(NamedTuple):
    """A line's place in a session that is stored as a tree."""

    id: str
    parent: str | None


def current_branch(lines: Iterable[tuple[TreeLink | None, list[SessionItem]]]) -> Iterator[SessionItem]:
    """Yield the items of a session that is stored as a tree, without the turns that were rewound.

    A turn was rewound if its prompt is no ancestor of the last line. Parallel tool calls make branches too, so lines
    are kept or dropped by whole turns.
    """
    # Turns are numbered from 1. Turn 0 holds what comes before any prompt, and the lines that are not in the tree.
    turn_of_line: dict[str | None, int] = {None: 0}
    previous_turn = [0]
    items_by_turn = []
    turn = 0
    for link, items in lines:
        if link is None:
            items_by_turn.append((0, items))
            continue
        turn = turn_of_line.get(link.parent, turn)
        if any(isinstance(item, Prompt) for item in items):
            previous_turn.append(turn)
            turn = len(previous_turn) - 1
        turn_of_line[link.id] = turn
        items_by_turn.append((turn, items))

    kept_turns = {0}
    while turn:
        kept_turns.add(turn)
        turn = previous_turn[turn]

    for turn, items in items_by_turn:
        if turn in kept_turns:
            yield from items


@dataclass(frozen=True)
class JsonLinesSessions:
    """Reads a store that has one JSON Lines file for each session.

    `where` takes an environment, and returns the store's folder with a glob for the files in it.
    """

    where: Callable[[Mapping[str, str]], tuple[Path, str]]
    read_line: Callable[[Json], Iterator[SessionItem]]
    named_by_id: bool = False  # A file's name is its session's id.
    link: Callable[[Json], TreeLink | None] | None = None  # For a session that is stored as a tree.
    name_marker: bytes = b""  # What a line that names the session holds, in lower case.

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        folder, pattern = self.where(env)
        for path in glob.iglob(os.path.join(glob.escape(str(folder)), pattern), recursive=True):
            with contextlib.suppress(OSError):
                if naming in path:
                    yield FoundSession(os.stat(path).st_mtime, path)

    def _items_in(self, line: Json) -> list[SessionItem]:
        try:
            return list(self.read_line(line))
        except (TypeError, RecursionError):
            return []

    def lines(self, entry: FoundSession, *, head_only: bool, holding: bytes) -> Iterable[Json]:
        """Return the lines that make up a session. A store with a format of its own overrides this."""
        return json_lines(entry.path, end=HEAD_BYTES if head_only else None, holding=holding)

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        if self.named_by_id:
            yield SessionFacts(Path(entry.path).stem)
        lines = self.lines(entry, head_only=head_only, holding=holding)
        if self.link and not (head_only or holding):
            yield from current_branch((self.link(line), self._items_in(line)) for line in lines)
        else:
            for line in lines:
                yield from self._items_in(line)

    def name(self, entry: FoundSession) -> str:
        """Look for the name only at the end of the file, so that listing stays quick however long a session is."""
        name = entry.name
        if not self.name_marker:
            return name
        with contextlib.suppress(OSError):
            start = max(0, os.path.getsize(entry.path) - _TAIL_BYTES)
            for line in json_lines(entry.path, start, holding=self.name_marker):
                names = [item.name for item in self._items_in(line) if isinstance(item, SessionFacts) and item.name]
                if names:
                    name = names[0]
        return name
