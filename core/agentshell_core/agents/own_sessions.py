"""How an adapter describes its CLI's own session store, which we read and never write.

The CLIs' listing protocols would need each one started, which takes seconds and writes to its home.
"""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from ..model.events import Event, Prompt, Text, Thinking, Tool
from ..model.json_values import Json, obj, parse, plain, string
from .tools import Described, ToolTable, describe

HEAD_BYTES = 2 * 2**20
_INJECTED = re.compile(
    r"<(system[-_]reminder|environment_context|user_instructions|INSTRUCTIONS|local-command-\w+|command-\w+|ide_\w+"
    r"|task-notification|current_datetime|turn_aborted|skill|subagent_notification)\b[^>]*>.*?</\1>"
    r"|\A# AGENTS\.md instructions[^\n]*|\A\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)


class Facts(NamedTuple):
    session_id: str = ""
    cwd: str = ""
    model: str = ""
    is_subagent: bool = False


class ToolOutcome(NamedTuple):
    """Of a tool call that an earlier line described."""

    id: str
    output: str
    failed: bool = False


Item = Facts | Event | ToolOutcome


def user_prompt(text: str) -> Iterator[Item]:
    """The user's own words, without the context that a CLI injects."""
    if words := _INJECTED.sub("", text).strip():
        yield Prompt(words)


def tool_call(tool_id: str, tool: Described) -> Tool:
    kind, name = tool.call.kind, tool.call.name
    return Tool(tool_id, kind, name, tool.title, "running", input=plain(tool.input), diff=tool.diff, todos=tool.todos)


def message_parts(parts: list[Json], tools: ToolTable) -> Iterator[Item]:
    for part in parts:
        if thought := string(part, "thinking"):
            yield Thinking(thought)
        elif text := string(part, "text"):
            yield Text(text)
        elif part.get("type") in ("tool_use", "toolCall"):
            arguments = obj(part, "input") or obj(part, "arguments")
            yield tool_call(string(part, "id"), describe(tools, string(part, "name"), arguments))


class Entry(NamedTuple):
    """A session that has been found but not read. `key` picks it out of a database."""

    updated: float
    path: str
    key: str = ""


class OwnSessions(Hashable, Protocol):
    def entries(self, env: Mapping[str, str]) -> Iterator[Entry]: ...

    def items(self, entry: Entry, *, head_only: bool = False, holding: bytes = b"") -> Iterator[Item]:
        """With `holding`, in lower case, it may leave out whatever does not hold those bytes."""


@dataclass(frozen=True)
class JsonLinesSessions:
    """One file for each session. `where` gives their folder and a glob in it, for an environment."""

    where: Callable[[Mapping[str, str]], tuple[Path, str]]
    read_line: Callable[[Json], Iterator[Item]]
    named_by_id: bool = False

    def entries(self, env: Mapping[str, str]) -> Iterator[Entry]:
        folder, pattern = self.where(env)
        for path in glob.iglob(os.path.join(glob.escape(str(folder)), pattern), recursive=True):
            with contextlib.suppress(OSError):
                yield Entry(os.stat(path).st_mtime, path)

    def items(self, entry: Entry, *, head_only: bool = False, holding: bytes = b"") -> Iterator[Item]:
        if self.named_by_id:
            yield Facts(Path(entry.path).stem)
        with contextlib.suppress(OSError), open(entry.path, "rb") as file:
            while line := file.readline(max(0, HEAD_BYTES - file.tell()) if head_only else -1):
                if not holding or holding in line.lower():
                    with contextlib.suppress(TypeError, RecursionError):
                        yield from self.read_line(parse(line))
