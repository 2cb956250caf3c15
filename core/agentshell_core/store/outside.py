"""Reading a session that only its CLI has stored."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ..agents.own_sessions import HEAD_BYTES, FoundSession, OwnSessions, SessionFacts, SessionItem, ToolOutcome
from ..model.events import Event, Prompt, Text, Thinking, Tool
from ..model.text import one_line

PROBE_PROMPT = "agentshell health probe: reply with the one word ok."


class Head(NamedTuple):
    session_id: str
    cwd: str
    model: str | None
    title: str


@lru_cache(maxsize=50_000)
def head(sessions: OwnSessions, entry: FoundSession) -> Head | None:
    """From the start of a session alone. None for a subagent's, a probe's, an empty or an unreadable one."""
    session_id = cwd = model = title = name = ""
    prompts = 0
    for item in sessions.items(entry, head_only=True):
        if isinstance(item, SessionFacts):
            if item.is_subagent:
                return None
            session_id, cwd, model = session_id or item.session_id, cwd or item.cwd, model or item.model
            name = item.name or name
        elif isinstance(item, Prompt):
            title, prompts = title or one_line(item.text, 80), prompts + 1
        if title and cwd and (model or prompts > 5):
            break
    if not title and not entry.key and os.path.isfile(entry.path) and os.path.getsize(entry.path) > HEAD_BYTES:
        title = "(a very long first message)"
    if not (session_id and cwd and title) or "\0" in cwd:
        return None
    if title == PROBE_PROMPT:
        return None
    return Head(session_id, cwd, model or None, one_line(sessions.name(entry) or name, 200) or title)


def mentions(sessions: OwnSessions, entry: FoundSession, folded: str) -> bool:
    """Whether a session's words hold this case-folded text. Only lines that might are parsed."""
    longest = max(re.findall("[a-z0-9]+", folded), key=len, default="") if folded.isascii() else ""
    might = any(folded in words.casefold() for words in _words(sessions.items(entry, holding=longest.encode())))
    return might and any(folded in words.casefold() for words in _words(sessions.items(entry)))  # Or it was rewound.


def _words(items: Iterable[SessionItem]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Prompt | Text | Thinking):
            yield item.text
        elif isinstance(item, Tool | ToolOutcome):
            yield item.title if isinstance(item, Tool) else item.output


def events(sessions: OwnSessions, entry: FoundSession) -> list[Event]:
    found: list[Event] = []
    calls: dict[str, Tool] = {}
    for item in sessions.items(entry):
        if isinstance(item, ToolOutcome):
            if tool := calls.pop(item.id, None):
                found.append(
                    replace(tool, status="failed" if item.failed else "completed", output=item.output, input=None)
                )
        elif isinstance(item, Text) and found and isinstance(found[-1], Text):
            found.append(Text(f"\n\n{item.text}"))
        elif not isinstance(item, SessionFacts):
            if isinstance(item, Tool):
                calls[item.id] = item
            found.append(item)
    return found + [replace(tool, status="failed") for tool in calls.values()]


def turns_after(sessions: OwnSessions, entry: FoundSession, moment: float) -> list[Event]:
    found = events(sessions, entry)
    starts = (at for at, event in enumerate(found) if isinstance(event, Prompt) and (event.at or 0) > moment)
    return found[next(starts, len(found)) :]
