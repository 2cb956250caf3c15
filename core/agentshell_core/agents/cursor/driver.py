"""The driver for Cursor, which runs one process for each turn.

It is unverified: it was written from captured streams, and has never run against the real CLI.
"""

from ...model.json_values import Json, content_text, count, dig, first_string, obj, string
from ...model.result import ToolStatus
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


def _final_status(result: Json, details: object) -> ToolStatus:
    if result.keys() & {"rejected", "permissionDenied"}:
        return "denied"
    if result.keys() & {"error", "failure"} or dig(details, "exitCode"):
        return "failed"
    return "completed"


class CursorDriver(Driver):
    """Turns Cursor's JSON lines into events. It sends nothing, since Cursor cannot be answered."""

    _message_count = 0

    def receive(self, message: Json) -> bool:
        match message.get("type"):
            case "system":
                self._on_init(message)
            case "thinking":
                self.think(string(message, "text"))
            case "assistant":
                self._message_count += 1
                self.say(content_text(dig(message, "message", "content")), self._message_count)
            case "tool_call":
                self._on_tool_call(
                    string(message, "call_id"), obj(message, "tool_call"), message.get("subtype") == "completed"
                )
            case "result":
                self._on_result(message)
            case other:
                return other == "user"
        return True

    def _on_init(self, message: Json) -> None:
        session_id = string(message, "session_id")
        wanted = self.request.resume
        if wanted and session_id and session_id != wanted:
            self.lose_session("Cursor started a new session instead.")
        else:
            self.identify(session_id)
        if string(message, "model").lower() != "auto":
            self.saw_model(string(message, "model"))

    def _on_tool_call(self, tool_id: str, holder: Json, done: bool) -> None:
        """Report a call's start or end. It lies in `holder` under a key that names the tool, as `shellToolCall`."""
        key = next((key for key in holder if key.endswith("ToolCall")), "")
        arguments = obj(holder, key, "args")
        mcp = ""
        if key == "mcpToolCall":
            mcp = string(arguments, "name") or "mcp"
        if arguments or not done:
            name = string(key).removesuffix("ToolCall")
            self.start_tool(tool_id, describe(TOOLS, name, arguments, mcp))
        if not done:
            return

        # The result's key says how the call went, and holds the details.
        result = obj(holder, key, "result")
        details = next(iter(result.values()), None)
        output = first_string(details, "stdout", "content", "stderr", "message", "error", "reason")
        self.update_tool(
            tool_id, _final_status(result, details), output=output, diff=string(details, "diffString") or None
        )

    def _on_result(self, message: Json) -> None:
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
            if not self._message_count:
                self.say(message.get("result"))
            self.end("succeeded")
