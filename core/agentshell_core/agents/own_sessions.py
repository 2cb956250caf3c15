"""How an adapter describes its CLI's own session store, which we read and never write.

The CLIs' listing protocols would need each one started, which takes seconds and writes to its home.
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
    session_id: str = ""
    cwd: str = ""
    model: str = ""
    is_subagent: bool = False
    name: str = ""  # Given in the CLI. The last one holds.


class ToolOutcome(NamedTuple):
    """Of a tool call that an earlier line described."""

    id: str
    output: str
    failed: bool = False


SessionItem = SessionFacts | Event | ToolOutcome


def user_prompt(text: str, timestamp: str | float | None = None) -> Iterator[SessionItem]:
    """The user's own words, without the context that a CLI injects."""
    if words := _INJECTED.sub("", text).strip():
        yield Prompt(words, seconds_at(timestamp) if isinstance(timestamp, str) else timestamp)


def tool_call(tool_id: str, tool: ToolDescription) -> Tool:
    kind, name = tool.call.kind, tool.call.name
    return Tool(tool_id, kind, name, tool.title, "running", input=plain(tool.input), diff=tool.diff, todos=tool.todos)


def message_parts(parts: list[Json], tools: ToolTable) -> Iterator[SessionItem]:
    for part in parts:
        if thought := string(part, "thinking"):
            yield Thinking(thought)
        elif text := string(part, "text"):
            yield Text(text)
        elif part.get("type") in ("tool_use", "toolCall"):
            arguments = obj(part, "input") or obj(part, "arguments")
            yield tool_call(string(part, "id"), describe(tools, string(part, "name"), arguments))


class FoundSession(NamedTuple):
    """A session that has been found but not read. `key` picks it out of a database."""

    updated: float
    path: str
    key: str = ""
    name: str = ""  # Where the CLI keeps names apart from the sessions.


class OwnSessions(Hashable, Protocol):
    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        """With `naming`, a session's id, it may leave out those that cannot be that session."""

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        """With `holding`, in lower case, it may leave out what does not hold those bytes, and keep rewound turns."""

    def name(self, entry: FoundSession) -> str:
        """The name that it was given in the CLI, if the start of its items may not show that."""


def json_lines(path: str, start: int = 0, end: int | None = None, holding: bytes = b"") -> Iterator[Json]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(start)
        while line := file.readline(-1 if end is None else max(0, end - file.tell())):
            if not holding or holding in line.lower():
                yield parse(line)


class TreeLink(NamedTuple):
    """A line's place in a session that is stored as a tree."""

    id: str
    parent: str | None


def current_branch(lines: Iterable[tuple[TreeLink | None, list[SessionItem]]]) -> Iterator[SessionItem]:
    """Without the turns that were rewound: those whose prompt is no ancestor of the last line.

    Parallel tool calls branch too, so lines are kept or dropped by whole turns.
    """
    turn_of: dict[str | None, int] = {None: 0}  # By line. Turn 0 is what comes before any prompt.
    turn_before, placed, turn = [0], [], 0
    for link, items in lines:
        if link:
            turn = turn_of.get(link.parent, turn)
            if any(isinstance(item, Prompt) for item in items):
                turn_before.append(turn)
                turn = len(turn_before) - 1
            turn_of[link.id] = turn
        placed.append((turn if link else 0, items))
    current = {0}
    while turn:
        current.add(turn)
        turn = turn_before[turn]
    return (item for turn, items in placed if turn in current for item in items)


@dataclass(frozen=True)
class JsonLinesSessions:
    """One file for each session. `where` gives their folder and a glob in it, for an environment."""

    where: Callable[[Mapping[str, str]], tuple[Path, str]]
    read_line: Callable[[Json], Iterator[SessionItem]]
    named_by_id: bool = False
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
        return json_lines(entry.path, end=HEAD_BYTES if head_only else None, holding=holding)

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        if self.named_by_id:
            yield SessionFacts(Path(entry.path).stem)
        lines = self.lines(entry, head_only=head_only, holding=holding)
        if self.link and not (head_only or holding):
            yield from current_branch((self.link(line), self._items_in(line)) for line in lines)
        else:
            yield from (item for line in lines for item in self._items_in(line))

    def name(self, entry: FoundSession) -> str:
        """From the end of the file alone, so that a list stays quick however long its sessions are."""
        name = entry.name
        with contextlib.suppress(OSError):
            start = max(0, os.path.getsize(entry.path) - _TAIL_BYTES)
            for line in json_lines(entry.path, start, holding=self.name_marker) if self.name_marker else []:
                name = next(
                    (each.name for each in self._items_in(line) if isinstance(each, SessionFacts) and each.name), name
                )
        return name
