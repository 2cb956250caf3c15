"""Reads Pi's own session store, where each session is a tree of JSON lines."""

from collections.abc import Iterator

from ...model.json_values import Json, content_text, obj, objs, string
from ..own_sessions import SessionFacts, SessionItem, ToolOutcome, TreeLink, message_parts, user_prompt
from .driver import TOOLS


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line of a session's file adds to the conversation."""
    message = obj(line, "message")
    match line.get("type"), message.get("role"):
        case "session", _:
            yield SessionFacts(string(line, "id"), string(line, "cwd"))
        case "session_info", _:
            yield SessionFacts(name=string(line, "name"))
        case "model_change", _:
            yield SessionFacts(model=f"{string(line, 'provider')}/{string(line, 'modelId')}")
        case "message", "user":
            yield from user_prompt(content_text(message.get("content")), string(line, "timestamp"))
        case "message", "assistant":
            yield from message_parts(objs(message, "content"), TOOLS)
        case "message", "toolResult":
            output = content_text(message.get("content"))
            yield ToolOutcome(string(message, "toolCallId"), output, failed=bool(message.get("isError")))


def link(line: Json) -> TreeLink | None:
    """Return the line's place in the session's tree, or None if it is not part of the tree."""
    if "parentId" not in line:
        return None
    return TreeLink(string(line, "id"), string(line, "parentId") or None)
