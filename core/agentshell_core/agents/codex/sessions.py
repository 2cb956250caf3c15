"""Codex's own session store."""

import re
from collections.abc import Iterator

from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, obj, parse, string
from ..own_sessions import Facts, Item, ToolOutcome, tool_call, user_prompt
from ..tools import describe
from .driver import TOOLS


def read_line(line: Json) -> Iterator[Item]:
    item = obj(line, "payload")
    match line.get("type"), item.get("type"):
        case "session_meta", _:
            yield Facts(string(item, "id"), string(item, "cwd"), is_subagent="subagent" in obj(item, "source"))
        case "turn_context", _:
            yield Facts(model=string(item, "model"))
        case "response_item", "message" if item.get("role") == "user":
            yield from user_prompt(content_text(item.get("content")))
        case "response_item", "message" if item.get("role") == "assistant":
            yield Text(content_text(item.get("content")))
        case "response_item", "reasoning" if summary := content_text(item.get("summary")):
            yield Thinking(summary)
        case "response_item", "function_call" | "custom_tool_call":
            arguments = parse(string(item, "arguments")) or {"input": string(item, "input")}
            yield tool_call(string(item, "call_id"), describe(TOOLS, string(item, "name"), arguments))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            output = content_text(item.get("output"))
            yield ToolOutcome(string(item, "call_id"), output, bool(re.search(r"exited with code [1-9]", output[:300])))
