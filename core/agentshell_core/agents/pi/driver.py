"""Pi, over `--mode rpc`, with an extension (gate.js) that asks us before every call."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from ...model.images import Image
from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, parse, plain, string, strings
from ..driver import Driver
from ..steers import Steer
from ..tools import ToolDescription, describe, kinds
from ..turn import Ending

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


def _describe(name: str, arguments: Json) -> ToolDescription:
    """Pi tidies a path before it opens it, so the rules must see the tidied one."""
    tool = describe(TOOLS, name, arguments)
    paths = [_ODD_SPACE.sub(" ", path).removeprefix("@") for path in tool.call.paths]
    paths = [unquote(path.removeprefix("file://")) if path.startswith("file://") else path for path in paths]
    return tool._replace(call=tool.call._replace(paths=tuple(paths), has_folded_names=True))


def _model(provider: str, model: str) -> str:
    return f"{provider}/{model}" if provider and model else model


def _prompt(text: str, images: tuple[Image, ...]) -> Json:
    blocks = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in images]
    return {"type": "prompt", "message": text} | ({"images": blocks} if blocks else {})


class PiDriver(Driver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._gated = False
        self._messages = 0
        self._last: Json = {}
        self._model: Json = {}
        self._replies: dict[str, Callable[[Json], None]] = {}
        self._serial = 0
        self._awaits_own_prompt = False  # The next user message is the turn's prompt, and no steer.

    def _command(self, command: Json, then: Callable[[Json], None]) -> None:
        """`then` gets the reply's data. An error fails the turn."""
        self._serial += 1
        self._replies[str(self._serial)] = then
        self.send(command | {"id": str(self._serial)})

    def open(self) -> None:
        if self.request.fork and self.request.fork_at:
            self._command({"type": "fork", "entryId": self.request.fork_at}, self._forked)
        else:
            self.send({"type": "get_available_models" if self.probing else "get_state"})

    def _forked(self, data: Json) -> None:
        if data.get("cancelled"):
            self.end("failed", "A Pi extension cancelled the fork.")
        else:
            self.send({"type": "get_state"})

    def _note_model(self, model: Json) -> None:
        self._model = model
        self.report(context_size=count(model, "contextWindow") or None)

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        def choose(data: Json) -> None:
            names = {_model(string(m, "provider"), string(m, "id")): m for m in objs(data, "models")}
            fitting = [model for name, model in names.items() if self.request.model in (name, model.get("id"))]
            if len(fitting) == 1:
                self._command(
                    {"type": "set_model", "provider": fitting[0]["provider"], "modelId": fitting[0]["id"]}, switched
                )
            else:  # On its command line it also takes patterns.
                self.conclude(Ending("failed", needs_restart=True))

        def switched(model: Json) -> None:
            self._note_model(model)
            self.send_settings({"effort"}, then)

        if "model" in changed:
            self._command({"type": "get_available_models"}, choose)
        elif self.request.effort:
            self._command({"type": "set_thinking_level", "level": self.request.effort}, lambda _: then())
        else:
            then()

    def list_commands(self, then: Callable[[], None]) -> None:
        def listed(data: Json) -> None:
            self.note_commands(objs(data, "commands"))
            then()

        self._command({"type": "get_commands"}, listed)

    def send_compaction(self, focus: str) -> None:
        def done(data: Json) -> None:
            self.report(context_used=count(data, "estimatedTokensAfter"))
            self.end("succeeded")

        self._command({"type": "compact"} | ({"customInstructions": focus} if focus else {}), done)

    def send_prompt(self, prompt: str) -> None:
        if not self._gated:
            self.end("failed", "Pi did not load agentshell's extension, so no rule would hold.")
        elif self.turn.images and not self._sees_images:
            self.end("failed", f"In Pi's settings the model {string(self._model, 'id')} takes no images.")
        else:
            self._last, self._awaits_own_prompt = {}, True
            self.send(_prompt(prompt, self.take_images()))

    @property
    def _sees_images(self) -> bool:
        return "image" in strings(self._model, "input")

    def send_steer(self, steer: Steer) -> None:
        """Its `steer` command would wait for another prompt, if the run had just ended."""
        if steer.message.images and not self._sees_images:
            self.declined(steer)
        else:
            self.send(
                _prompt(steer.message.text, steer.message.images) | {"id": steer.id, "streamingBehavior": "steer"}
            )

    def _user_message(self) -> None:
        if not self._awaits_own_prompt:
            self.took(self.turn.steers.oldest_sent())
        self._awaits_own_prompt = False
        self.open_for_steering()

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
            case "message_end" if string(message, "message", "role") == "user":
                self._user_message()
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
        then = self._replies.pop(string(reply, "id"), None)
        if steer := self.turn.steers.sent_with(string(reply, "id")):
            if not reply.get("success") or data.get("disposition") == "handled":
                self.declined(steer)
        elif not reply.get("success") and command != "abort":
            self.end("failed", string(reply, "error"))
        elif then:
            then(data)
        elif command == "get_state":
            self.identify(string(data, "sessionId"))
            self._note_model(obj(data, "model"))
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
            elif text.startswith("agentshell:mark "):
                self.turn.mark = self.turn.mark or text.split()[-1]
            else:
                self.inform(text)
        elif method == "confirm":
            question = f"{title} {string(request, 'message')}".strip()
            self.ask_each([(question, ["Yes", "No"])], lambda answers: respond(confirmed=answers == ["Yes"]), cli_id)
        elif method in ("select", "input", "editor"):
            self.ask_each([(title, strings(request, "options"))], answered, cli_id)
        elif not method.startswith("set"):  # setStatus and its like expect no reply.
            respond(cancelled=True)
