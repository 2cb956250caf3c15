"""This module reads a session that was held outside agentshell, which only its CLI has stored."""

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
_MAX_PROMPTS_BEFORE_MODEL = 5


class Head(NamedTuple):
    """The facts that the list of sessions shows, which the start of a session gives."""

    session_id: str
    cwd: str
    model: str | None
    title: str


@lru_cache(maxsize=50_000)
def head(sessions: OwnSessions, entry: FoundSession) -> Head | None:
    """Read the start of a session. Return None for a subagent's, a probe's, an empty or an unreadable one."""
    session_id = ""
    cwd = ""
    model = ""
    name = ""
    first_prompt = ""
    prompt_count = 0
    for item in sessions.items(entry, head_only=True):
        if isinstance(item, SessionFacts):
            if item.is_subagent:
                return None
            session_id = session_id or item.session_id
            cwd = cwd or item.cwd
            model = model or item.model
            name = item.name or name  # The latest name counts.
        elif isinstance(item, Prompt):
            first_prompt = first_prompt or one_line(item.text, 80)
            prompt_count += 1
        is_model_settled = model or prompt_count > _MAX_PROMPTS_BEFORE_MODEL
        if first_prompt and cwd and is_model_settled:
            break

    if not first_prompt and _is_longer_than_its_head(entry):
        first_prompt = "(a very long first message)"
    if not session_id or not cwd or "\0" in cwd:
        return None
    if first_prompt in ("", PROBE_PROMPT):
        return None
    title = one_line(sessions.name(entry) or name, 200) or first_prompt
    return Head(session_id, cwd, model or None, title)


def _is_longer_than_its_head(entry: FoundSession) -> bool:
    is_one_file = not entry.key and os.path.isfile(entry.path)
    return is_one_file and os.path.getsize(entry.path) > HEAD_BYTES


def mentions(sessions: OwnSessions, entry: FoundSession, folded: str) -> bool:
    """Say whether a session's words hold this case-folded text."""
    # For speed, first parse only the lines that hold the text's longest word.
    longest_word = ""
    if folded.isascii():
        longest_word = max(re.findall("[a-z0-9]+", folded), key=len, default="")
    if not _any_holds(sessions.items(entry, holding=longest_word.encode()), folded):
        return False
    # The match may be in a turn that was rewound, which only the whole session shows.
    return _any_holds(sessions.items(entry), folded)


def _any_holds(items: Iterable[SessionItem], folded: str) -> bool:
    return any(folded in text.casefold() for text in _texts(items))


def _texts(items: Iterable[SessionItem]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Prompt | Text | Thinking):
            yield item.text
        elif isinstance(item, Tool):
            yield item.title
        elif isinstance(item, ToolOutcome):
            yield item.output


def events(sessions: OwnSessions, entry: FoundSession) -> list[Event]:
    """Read a whole session as the events that it would have given us. A call that has no outcome counts as failed."""
    found: list[Event] = []
    open_calls: dict[str, Tool] = {}
    for item in sessions.items(entry):
        if isinstance(item, SessionFacts):
            continue
        if isinstance(item, ToolOutcome):
            tool = open_calls.pop(item.id, None)
            if tool:
                found.append(
                    replace(tool, status="failed" if item.failed else "completed", output=item.output, input=None)
                )
        elif isinstance(item, Tool):
            open_calls[item.id] = item
            found.append(item)
        elif isinstance(item, Text) and found and isinstance(found[-1], Text):
            found.append(Text(f"\n\n{item.text}"))  # Two messages in a row must not run together.
        else:
            found.append(item)
    found += [replace(tool, status="failed") for tool in open_calls.values()]
    return found


def turns_after(sessions: OwnSessions, entry: FoundSession, moment: float) -> list[Event]:
    """Return the events of the turns that began after a moment."""
    found = events(sessions, entry)
    for index, event in enumerate(found):
        if isinstance(event, Prompt) and (event.at or 0) > moment:
            return found[index:]
    return []
