"""Pi's own session store."""

from collections.abc import Iterator

from ...model.json_values import Json, content_text, dig, obj, objs, string
from ..own_sessions import SessionFacts, SessionItem, ToolOutcome, TreeLink, message_parts, user_prompt
from .driver import TOOLS


def read_line(line: Json) -> Iterator[SessionItem]:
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
            yield ToolOutcome(
                string(message, "toolCallId"), content_text(dig(message, "content")), bool(message.get("isError"))
            )


def link(line: Json) -> TreeLink | None:
    return TreeLink(string(line, "id"), string(line, "parentId") or None) if "parentId" in line else None
