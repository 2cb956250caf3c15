"""Reads Claude Code's own session store, where each session is a tree of JSON lines."""

from collections.abc import Iterator

from ...model.json_values import Json, content_text, obj, objs, string
from ..own_sessions import SessionFacts, SessionItem, ToolOutcome, TreeLink, message_parts, user_prompt
from .driver import TOOLS


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line adds to the conversation. Subagents' lines and Claude's own notes add nothing."""
    if line.get("isSidechain") or line.get("isMeta") or line.get("isCompactSummary"):
        return
    message = obj(line, "message")
    yield SessionFacts(cwd=string(line, "cwd"), model=string(message, "model").replace("<synthetic>", ""))
    if line.get("type") == "assistant":
        yield from message_parts(objs(message, "content"), TOOLS)
    elif line.get("type") == "user":
        for part in objs(message, "content"):
            if part.get("type") == "tool_result":
                output = content_text(part.get("content"))
                yield ToolOutcome(string(part, "tool_use_id"), output, failed=bool(part.get("is_error")))
        yield from user_prompt(content_text(message.get("content")), string(line, "timestamp"))
    elif line.get("type") == "custom-title":
        yield SessionFacts(name=string(line, "customTitle"))
    elif string(line, "attachment", "type") == "queued_command":
        # The user typed this while Claude was at work.
        yield from user_prompt(content_text(line["attachment"].get("prompt")), string(line, "timestamp"))


def link(line: Json) -> TreeLink | None:
    """Return the line's place in the session's tree, or None if it is not part of the tree."""
    if line.get("type") == "last-prompt" and string(line, "leafUuid"):
        return TreeLink("", string(line, "leafUuid"))
    if line.get("isSidechain") or not string(line, "uuid") or "parentUuid" not in line:
        return None
    if line.get("subtype") == "compact_boundary":
        # This starts a new tree, but the conversation goes on. An unknown parent joins it to the line before.
        return TreeLink(line["uuid"], "the line before")
    return TreeLink(line["uuid"], string(line, "parentUuid") or None)
