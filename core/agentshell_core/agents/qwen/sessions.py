"""Reads Qwen Code's own session store, where each session is a tree of JSON lines."""

from collections.abc import Iterator

from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, first_string, obj, objs, string
from ..own_sessions import SessionFacts, SessionItem, ToolOutcome, TreeLink, tool_call, user_prompt
from ..tools import describe
from .driver import TOOLS


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line of a session's file adds to the conversation."""
    parts = objs(line, "message", "parts")
    yield SessionFacts(
        cwd=string(line, "cwd"), model=string(line, "model"), name=string(line, "systemPayload", "customTitle")
    )
    if line.get("type") == "user" and line.get("provenance", "real_user") == "real_user":
        yield from user_prompt(content_text(parts), string(line, "timestamp"))
    for part in parts:
        call = obj(part, "functionCall")
        result = obj(part, "functionResponse")
        text = string(part, "text")
        if call:
            yield tool_call(string(call, "id"), describe(TOOLS, string(call, "name"), obj(call, "args")))
        elif result:
            response = obj(result, "response")
            output = first_string(response, "output", "error")
            yield ToolOutcome(string(result, "id"), output, failed="error" in response)
        elif text and line.get("type") == "assistant":
            yield Thinking(text) if part.get("thought") else Text(text)


def link(line: Json) -> TreeLink | None:
    """Return the line's place in the session's tree, or None if it is not part of the tree."""
    if "parentUuid" not in line:
        return None
    return TreeLink(string(line, "uuid"), string(line, "parentUuid") or None)
