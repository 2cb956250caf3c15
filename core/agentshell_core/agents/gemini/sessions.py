"""Reads Gemini CLI's own session store. A message is written again, under its id, each time it changes."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, dig, obj, objs, string
from ..own_sessions import (
    FoundSession,
    JsonLinesSessions,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    tool_call,
    user_prompt,
)
from ..tools import describe
from .driver import TOOLS

_ID_IN_FILE_NAME = 8  # A file's name holds only this many characters of its session's id.


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line of a session's file adds to the conversation."""
    session_id = string(line, "sessionId")
    if session_id:
        yield SessionFacts(session_id, is_subagent=line.get("kind") == "subagent")
    elif line.get("type") == "user":
        yield from user_prompt(content_text(line.get("content")), string(line, "timestamp"))
    elif line.get("type") == "gemini":
        yield SessionFacts(model=string(line, "model"))
        for thought in objs(line, "thoughts"):
            yield Thinking(string(thought, "description"))
        text = content_text(line.get("content"))
        if text:
            yield Text(text)
        for call in objs(line, "toolCalls"):
            yield tool_call(string(call, "id"), describe(TOOLS, string(call, "name"), obj(call, "args")))
            output = "".join(string(part, "functionResponse", "response", "output") for part in objs(call, "result"))
            yield ToolOutcome(string(call, "id"), output, call.get("status") != "success")


class GeminiSessions(JsonLinesSessions):
    """Keeps the last version of each message, and takes the project's folder from a file beside the chats."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        return super().entries(env, naming[:_ID_IN_FILE_NAME])

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        root_file = Path(entry.path).parent.with_name(".project_root")
        try:
            cwd = root_file.read_text(errors="replace").strip()
        except OSError:
            return
        yield SessionFacts(cwd=cwd)
        yield from super().items(entry, head_only=head_only, holding=holding)

    def lines(self, entry: FoundSession, *, head_only: bool, holding: bytes) -> Iterable[Json]:
        lines = super().lines(entry, head_only=head_only, holding=holding)
        if head_only or holding:
            return lines
        latest: dict[str, Json] = {}
        for line in lines:
            first_rewound = string(line, "$rewindTo")
            if first_rewound and first_rewound in latest:
                kept_count = list(latest).index(first_rewound)
                latest = dict(list(latest.items())[:kept_count])
            elif dig(line, "$set", "messages") is not None:
                latest |= {string(each, "id"): each for each in objs(line, "$set", "messages")}
            elif "id" in line or "sessionId" in line:
                latest[string(line, "id")] = line
        return latest.values()
