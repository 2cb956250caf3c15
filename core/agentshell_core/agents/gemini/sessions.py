"""Gemini CLI's own session store. A message is written again, under its id, each time it changes."""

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

_ID_IN_FILE_NAME = 8


def read_line(line: Json) -> Iterator[SessionItem]:
    if session_id := string(line, "sessionId"):
        yield SessionFacts(session_id, is_subagent=line.get("kind") == "subagent")
    elif line.get("type") == "user":
        yield from user_prompt(content_text(line.get("content")), string(line, "timestamp"))
    elif line.get("type") == "gemini":
        yield SessionFacts(model=string(line, "model"))
        yield from (Thinking(string(thought, "description")) for thought in objs(line, "thoughts"))
        if text := content_text(line.get("content")):
            yield Text(text)
        for call in objs(line, "toolCalls"):
            yield tool_call(string(call, "id"), describe(TOOLS, string(call, "name"), obj(call, "args")))
            output = "".join(string(part, "functionResponse", "response", "output") for part in objs(call, "result"))
            yield ToolOutcome(string(call, "id"), output, call.get("status") != "success")


class GeminiSessions(JsonLinesSessions):
    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        return super().entries(env, naming[:_ID_IN_FILE_NAME])

    def items(self, entry: FoundSession, *, head_only: bool = False, holding: bytes = b"") -> Iterator[SessionItem]:
        try:
            yield SessionFacts(
                cwd=Path(entry.path).parent.with_name(".project_root").read_text(errors="replace").strip()
            )
        except OSError:
            return
        yield from super().items(entry, head_only=head_only, holding=holding)

    def lines(self, entry: FoundSession, *, head_only: bool, holding: bytes) -> Iterable[Json]:
        lines = super().lines(entry, head_only=head_only, holding=holding)
        if head_only or holding:
            return lines
        latest: dict[str, Json] = {}
        for line in lines:
            if (rewound := string(line, "$rewindTo")) in latest and rewound:
                latest = dict(list(latest.items())[: list(latest).index(rewound)])
            elif dig(line, "$set", "messages") is not None:
                latest |= {string(each, "id"): each for each in objs(line, "$set", "messages")}
            elif "id" in line or "sessionId" in line:
                latest[string(line, "id")] = line
        return latest.values()
