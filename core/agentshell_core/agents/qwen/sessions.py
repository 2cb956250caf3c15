"""Qwen Code's own session store."""

from collections.abc import Iterator

from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, first_string, obj, objs, string
from ..own_sessions import SessionFacts, SessionItem, ToolOutcome, TreeLink, tool_call, user_prompt
from ..tools import describe
from .driver import TOOLS


def read_line(line: Json) -> Iterator[SessionItem]:
    parts = objs(line, "message", "parts")
    yield SessionFacts(
        cwd=string(line, "cwd"), model=string(line, "model"), name=string(line, "systemPayload", "customTitle")
    )
    if line.get("type") == "user" and line.get("provenance", "real_user") == "real_user":
        yield from user_prompt(content_text(parts), string(line, "timestamp"))
    for part in parts:
        if call := obj(part, "functionCall"):
            yield tool_call(string(call, "id"), describe(TOOLS, string(call, "name"), obj(call, "args")))
        elif result := obj(part, "functionResponse"):
            response = obj(result, "response")
            yield ToolOutcome(string(result, "id"), first_string(response, "output", "error"), "error" in response)
        elif line.get("type") == "assistant" and (text := string(part, "text")):
            yield Thinking(text) if part.get("thought") else Text(text)


def link(line: Json) -> TreeLink | None:
    return TreeLink(string(line, "uuid"), string(line, "parentUuid") or None) if "parentUuid" in line else None
