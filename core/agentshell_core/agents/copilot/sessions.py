"""Copilot's own session store."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...model.json_values import Json, first_string, obj, parse, string
from ..own_sessions import (
    FoundSession,
    JsonLinesSessions,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    message_parts,
    tool_call,
    user_prompt,
)
from .driver import describe_call


def read_line(line: Json) -> Iterator[SessionItem]:
    data = obj(line, "data")
    match None if line.get("agentId") else line.get("type"):
        case "session.start":
            yield SessionFacts(string(data, "sessionId"), string(data, "context", "cwd"), string(data, "selectedModel"))
        case "user.message":
            yield from user_prompt(string(data, "content"), string(line, "timestamp"))
        case "assistant.message":
            yield SessionFacts(model=string(data, "model"))
            yield from message_parts([{"thinking": data.get("reasoningText")}, {"text": data.get("content")}], {})
        case "tool.execution_start":
            yield tool_call(string(data, "toolCallId"), describe_call(string(data, "toolName"), data.get("arguments")))
        case "tool.execution_complete":
            output = first_string(data.get("result") or data.get("error"), "content", "message")
            yield ToolOutcome(string(data, "toolCallId"), output, not data.get("success"))


class CopilotSessions(JsonLinesSessions):
    def name(self, entry: FoundSession) -> str:
        """From the flat YAML file beside the events. A name that Copilot made up is only the first prompt."""
        try:
            text = Path(entry.path).with_name("workspace.yaml").read_text(errors="replace")
        except OSError:
            return ""
        match = re.search(r"^name: (?:[>|]-?\n)?(.*(?:\n .*)*)", text, re.MULTILINE)
        if not match or not re.search(r"^user_named: true", text, re.MULTILINE):
            return ""
        name = " ".join(match[1].split())
        if name.startswith("'"):
            return name[1:-1].replace("''", "'")
        return string(parse(f'{{"name": {name}}}'), "name") if name.startswith('"') else name
