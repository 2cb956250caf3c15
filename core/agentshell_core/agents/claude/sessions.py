"""Claude Code's own session store."""

from collections.abc import Iterator

from ...model.json_values import Json, content_text, obj, objs, string
from ..own_sessions import Facts, Item, ToolOutcome, message_parts, user_prompt
from .driver import TOOLS


def read_line(line: Json) -> Iterator[Item]:
    if line.get("isSidechain") or line.get("isMeta") or line.get("isCompactSummary"):
        return
    message = obj(line, "message")
    yield Facts(cwd=string(line, "cwd"), model=string(message, "model").replace("<synthetic>", ""))
    if line.get("type") == "assistant":
        yield from message_parts(objs(message, "content"), TOOLS)
    elif line.get("type") == "user":
        for part in objs(message, "content"):
            if part.get("type") == "tool_result":
                yield ToolOutcome(
                    string(part, "tool_use_id"), content_text(part.get("content")), bool(part.get("is_error"))
                )
        yield from user_prompt(content_text(message.get("content")))
