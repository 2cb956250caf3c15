"""Cursor, one process a turn. Unverified: written from captured streams, never run against the real CLI."""

from ...model.json_values import Json, content_text, count, dig, first_string, obj, string
from ..driver import Driver
from ..tools import describe, kinds

TOOLS = kinds(
    bash="shell",
    edit="edit write delete",
    read="read ls glob",
    search="grep semSearch",
    web_fetch="webFetch",
    web_search="webSearch",
    todo="updateTodos",
)


class CursorDriver(Driver):
    _blocks = 0

    def receive(self, message: Json) -> bool:
        match message.get("type"):
            case "system":
                self._init(message)
            case "thinking":
                self.think(string(message, "text"))
            case "assistant":
                self._blocks += 1
                self.say(content_text(dig(message, "message", "content")), self._blocks)
            case "tool_call":
                self._tool(string(message, "call_id"), obj(message, "tool_call"), message.get("subtype") == "completed")
            case "result":
                self._result(message)
            case other:
                return other == "user"
        return True

    def _init(self, message: Json) -> None:
        session_id, wanted = string(message, "session_id"), self.request.resume
        if wanted and session_id and session_id != wanted:
            self.lose_session("Cursor started a new session instead.")
        else:
            self.identify(session_id)
        if string(message, "model").lower() != "auto":
            self.saw_model(string(message, "model"))

    def _tool(self, tool_id: str, holder: Json, done: bool) -> None:
        key = next((key for key in holder if key.endswith("ToolCall")), "")
        arguments, result = obj(holder, key, "args"), obj(holder, key, "result")
        mcp = (string(arguments, "name") or "mcp") if key == "mcpToolCall" else ""
        if arguments or not done:
            self.start_tool(tool_id, describe(TOOLS, string(key).removesuffix("ToolCall"), arguments, mcp))
        if done:
            outcome = next(iter(result.values()), None)
            failed = bool(result.keys() & {"error", "failure"}) or bool(dig(outcome, "exitCode"))
            self.update_tool(
                tool_id,
                "denied" if result.keys() & {"rejected", "permissionDenied"} else "failed" if failed else "completed",
                output=first_string(outcome, "stdout", "content", "stderr", "message", "error", "reason"),
                diff=string(outcome, "diffString") or None,
            )

    def _result(self, message: Json) -> None:
        if self.ending and self.ending.session_lost:
            return
        self.identify(string(message, "session_id"))
        usage = obj(message, "usage")
        self.report(
            input_tokens=count(usage, "inputTokens", "cacheReadTokens", "cacheWriteTokens"),
            output_tokens=count(usage, "outputTokens"),
        )
        if message.get("is_error"):
            self.end("failed", string(message, "result"))
        else:
            if not self._blocks:
                self.say(message.get("result"))
            self.end("succeeded")
