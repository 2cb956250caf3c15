"""Pi, over `--mode rpc`, with an extension (gate.js) that asks us before every call."""

import re
from typing import Any
from urllib.parse import unquote

from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, parse, plain, string, strings
from ..driver import Driver
from ..tools import Described, describe, kinds

# `codemode` only calls other tools, and each of those comes through the gate.
TOOLS = kinds(bash="bash powershell", edit="edit write", read="read find ls", search="grep", agent="codemode")
TOOLS |= kinds(note="tool_search", mcp="list_mcp_resources list_mcp_resource_templates read_mcp_resource")
TOOLS |= kinds(web_search="web_search", web_fetch="web_fetch")  # The usual names in Pi's extensions.
_QUIET = (
    *("agent_", "turn_", "message_", "auto_", "compaction_", "queue_", "session", "entry_", "thinking_", "mcp_"),
    *("summarization_", "bash_execution_"),
)
_TIMED_DIALOG = "timed"  # Pi does not say when it gives up on one. It only goes on.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def _describe(name: str, arguments: Json) -> Described:
    """Pi tidies a path before it opens it, so the rules must see the tidied one."""
    tool = describe(TOOLS, name, arguments)
    paths = [_ODD_SPACE.sub(" ", path).removeprefix("@") for path in tool.call.paths]
    paths = [unquote(path.removeprefix("file://")) if path.startswith("file://") else path for path in paths]
    return tool._replace(call=tool.call._replace(paths=tuple(paths), has_folded_names=True))


def _model(provider: str, model: str) -> str:
    return f"{provider}/{model}" if provider and model else model


class PiDriver(Driver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._gated = False
        self._messages = 0
        self._last: Json = {}

    def open(self) -> None:
        self.send({"type": "get_available_models" if self.probing else "get_state"})

    def send_prompt(self, prompt: str) -> None:
        if self._gated:
            self._last = {}
            self.send({"type": "prompt", "message": prompt})
        else:
            self.end("failed", "Pi did not load agentshell's extension, so no rule would hold.")

    def send_interrupt(self) -> bool:
        self.send({"type": "abort"})
        return True

    def receive(self, message: Json) -> bool:
        tool_id = string(message, "toolCallId")
        if message.get("type") in ("tool_execution_end", "message_start"):
            self.withdraw(_TIMED_DIALOG)
        match string(message, "type"):
            case "message_update":
                delta = obj(message, "assistantMessageEvent")
                if delta.get("type") == "text_delta":
                    self.say(delta.get("delta"), self._messages)
                elif delta.get("type") == "thinking_delta":
                    self.think(string(delta, "delta"))
            case "message_end" if string(message, "message", "role") == "assistant":
                self._message_end(obj(message, "message"))
            case "tool_execution_start":
                tool = _describe(string(message, "toolName"), obj(message, "args"))
                self.start_tool(tool_id, tool, string(message, "parentToolCallId"))
            case "tool_execution_update":
                self.update_tool(tool_id, output=content_text(dig(message, "partialResult", "content")))
            case "tool_execution_end":
                self.update_tool(
                    tool_id,
                    "failed" if message.get("isError") else "completed",
                    output=content_text(dig(message, "result", "content")),
                    diff=string(message, "result", "details", "patch") or None,
                )
            case "auto_retry_start":
                self.retrying(string(message, "errorMessage"), amount(message, "delayMs"))
            case "compaction_end" if not message.get("aborted"):
                self.compacted(string(message, "errorMessage"))
                self._spend(obj(message, "result", "usage"))
            case "agent_settled":
                self._settled(message)
            case "response":
                self._response(message)
            case "extension_ui_request":
                self._dialog(message)
            case "extension_error":
                self.warn(f"A Pi extension failed: {string(message, 'error')}")
            case other:
                return other.startswith(_QUIET)
        return True

    def _response(self, reply: Json) -> None:
        data, command = obj(reply, "data"), reply.get("command")
        if not reply.get("success") and command != "abort":
            self.end("failed", string(reply, "error"))
        elif command == "get_state":
            self.identify(string(data, "sessionId"))
            self.report(context_size=count(data.get("model"), "contextWindow") or None)
            self.become_ready()
        elif command == "get_available_models":
            self.greeting.models = [_model(string(m, "provider"), string(m, "id")) for m in objs(data, "models")]
            self.greeting.signed_in = bool(self.greeting.models)  # It lists only those that it has credentials for.
            self.become_ready()
        elif command == "prompt" and data.get("disposition") == "handled":
            self.end("succeeded")

    def _message_end(self, message: Json) -> None:
        self._last, self._messages, usage = message, self._messages + 1, obj(message, "usage")
        self.saw_model(
            _model(string(message, "provider"), string(message, "responseModel") or string(message, "model"))
        )
        self._spend(usage)
        self.report(context_used=count(usage, "totalTokens") or None)

    def _spend(self, usage: Json) -> None:
        if count(usage, "totalTokens"):
            cost = amount(usage, "cost", "total") or None  # 0 means that Pi has no price for the model.
            self.spend(count(usage, "input", "cacheRead", "cacheWrite"), count(usage, "output"), cost)

    def _settled(self, message: Json) -> None:
        stop = string(self._last, "stopReason")
        if message.get("aborted") or stop == "aborted":
            self.end("cancelled", "Pi aborted the turn.")
        elif stop == "error":
            self.end("failed", string(self._last, "errorMessage"))
        elif stop == "length":
            self.end("failed", "The answer was cut off at the model's token limit.")
        elif stop:
            self.end("succeeded")
        else:
            self.end("unparsed", "Pi ended the turn without a message from the model.")

    def _dialog(self, request: Json) -> None:
        method, title = string(request, "method"), string(request, "title")
        cli_id = _TIMED_DIALOG if request.get("timeout") else None

        def respond(**answer: object) -> None:
            self.send({"type": "extension_ui_response", "id": plain(request.get("id"))} | answer)

        def answered(answers: list[str] | None) -> None:
            if answers:
                respond(value=answers[0])
            else:
                respond(cancelled=True)

        if title == "agentshell:gate":
            call = parse(string(request, "placeholder"))
            tool = _describe(string(call, "toolName"), obj(call, "input"))
            self.gate(
                string(call, "toolCallId"), tool, lambda allowed, text: respond(value="allow" if allowed else text)
            )
        elif method == "notify":
            if (text := string(request, "message")).startswith("agentshell:ready "):
                self._gated, self.greeting.version = True, text.split()[-1]
            else:
                self.inform(text)
        elif method == "confirm":
            question = f"{title} {string(request, 'message')}".strip()
            self.ask_each([(question, ["Yes", "No"])], lambda answers: respond(confirmed=answers == ["Yes"]), cli_id)
        elif method in ("select", "input", "editor"):
            self.ask_each([(title, strings(request, "options"))], answered, cli_id)
        elif not method.startswith("set"):  # setStatus and its like expect no reply.
            respond(cancelled=True)
