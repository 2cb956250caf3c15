"""Copilot's own session store."""

from collections.abc import Iterator

from ...model.json_values import Json, first_string, obj, string
from ..own_sessions import Facts, Item, ToolOutcome, message_parts, tool_call, user_prompt
from .driver import describe_call


def read_line(line: Json) -> Iterator[Item]:
    data = obj(line, "data")
    match None if line.get("agentId") else line.get("type"):
        case "session.start":
            yield Facts(string(data, "sessionId"), string(data, "context", "cwd"), string(data, "selectedModel"))
        case "user.message":
            yield from user_prompt(string(data, "content"))
        case "assistant.message":
            yield Facts(model=string(data, "model"))
            yield from message_parts([{"thinking": data.get("reasoningText")}, {"text": data.get("content")}], {})
        case "tool.execution_start":
            yield tool_call(string(data, "toolCallId"), describe_call(string(data, "toolName"), data.get("arguments")))
        case "tool.execution_complete":
            output = first_string(data.get("result") or data.get("error"), "content", "message")
            yield ToolOutcome(string(data, "toolCallId"), output, not data.get("success"))
