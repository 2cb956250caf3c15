"""Reads Copilot's own session store."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...model.json_values import Json, first_string, obj, parse, string
from ..own_sessions import FoundSession, JsonLinesSessions
from ..session_items import (
    CUT_OFF,
    STOPPED,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    failure,
    message_parts,
    spent_on,
    tool_call,
    user_prompt,
)
from .driver import describe_call, use_in

_FAILED_COMMAND = re.compile(r"<[^<>\n]* with exit code -?[1-9]\d*>\s*\Z")  # Older versions have only this mark.


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one stored event adds to the conversation. A subagent's events add nothing."""
    if line.get("agentId"):
        return
    data = obj(line, "data")
    match line.get("type"):
        case "session.start":
            yield SessionFacts(string(data, "sessionId"), string(data, "context", "cwd"), string(data, "selectedModel"))
        case "user.message":
            has_attachment = bool(data.get("attachments"))
            yield from user_prompt(string(data, "content"), string(line, "timestamp"), has_attachment=has_attachment)
        case "assistant.message":
            yield SessionFacts(model=string(data, "model"))
            yield from message_parts([{"thinking": data.get("reasoningText")}, {"text": data.get("content")}], {})
        case "tool.execution_start":
            yield tool_call(string(data, "toolCallId"), describe_call(string(data, "toolName"), data.get("arguments")))
        case "tool.execution_complete":
            output = first_string(data.get("result") or data.get("error"), "content", "message")
            exit_code = obj(data, "shellExecution").get("exitCode")
            failed = not data.get("success") or exit_code or _FAILED_COMMAND.search(output[-100:])
            yield ToolOutcome(string(data, "toolCallId"), output, bool(failed))
        case "session.usage_record":
            yield spent_on(use_in(obj(data, "usage")), call=string(line, "id"))
            if string(data, "usage", "finishReason") == "length":
                yield CUT_OFF
        case "session.error":
            yield failure(string(data, "message"))
        case "abort":
            yield STOPPED


class CopilotSessions(JsonLinesSessions, frozen=True):
    """Takes a session's name from the flat YAML file beside its events."""

    def name(self, entry: FoundSession) -> str:
        """Return the name only if the user gave it. A name that Copilot made up is just the first prompt."""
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
        if name.startswith('"'):
            # Text in double quotes is read as a JSON string.
            return string(parse(f'{{"name": {name}}}'), "name")
        return name
