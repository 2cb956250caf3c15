"""Any agent that speaks the Agent Client Protocol. We offer it no file or terminal services."""

from collections.abc import Callable
from typing import Any

from ...model.calls import Call
from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, string
from ...model.result import ToolStatus
from ..jsonrpc import RpcDriver
from ..tools import Described, describe, kinds, todos, unified

_KINDS = kinds(
    bash="execute",
    edit="edit delete move",
    read="read",
    search="search",
    web_fetch="fetch",
    note="think",
    plan="switch_mode",
)
_STATUS: dict[str, ToolStatus] = {"completed": "completed", "failed": "failed"}
_QUIET = {"user_message_chunk", "available_commands_update", "current_mode_update", "session_info_update"}
_STOPS = {
    "max_tokens": "The answer was cut off at the model's token limit.",
    "max_turn_requests": "The agent reached its limit of model calls.",
    "refusal": "The model refused to go on.",
}


def _choices(option: Json) -> list[str]:
    return [string(each, "value") for entry in objs(option, "options") for each in objs(entry, "options") or [entry]]


def _diff(call: Json) -> str | None:
    diffs = [part for part in objs(call, "content") if part.get("type") == "diff"]
    return "\n".join(unified(string(d, "path"), string(d, "oldText"), string(d, "newText")) for d in diffs) or None


class AcpDriver(RpcDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._known: dict[str, Json] = {}
        self._options: list[Json] = []
        self._cost_before: float | None = None if self.request.resume else 0.0
        self._cost: float | None = None

    def open(self) -> None:
        params = {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": {"name": "agentshell", "version": "1"}}
        self.call("initialize", params, self._initialized)

    def _initialized(self, reply: Json) -> None:
        request, able = self.request, obj(reply, "agentCapabilities")
        self.greeting.version = string(reply, "agentInfo", "version")
        params: Json = {"cwd": request.cwd, "mcpServers": []}
        if not request.resume:
            return self.call("session/new", params, self._session_opened)
        how = "fork" if request.fork else "resume"
        if dig(able, "sessionCapabilities", how) is None:
            if request.fork or not able.get("loadSession"):
                return self.lose_session(f"This agent cannot {how} a session.")
            how = "load"
        params["sessionId"] = request.resume
        return self.call(f"session/{how}", params, self._session_opened, self._session_refused)

    def _session_refused(self, reason: str) -> None:
        if "auth" in reason.lower():
            self.end("failed", reason)
        else:
            self.lose_session(reason)

    def _option(self, category: str) -> Json:
        return next((each for each in self._options if category in (each.get("category"), each.get("id"))), {})

    def _session_opened(self, reply: Json) -> None:
        session_id = string(reply, "sessionId") or (None if self.request.fork else self.request.resume)
        if not session_id:
            return self.end("failed", "The agent opened a session without an id.")
        self.identify(session_id)
        self._options = objs(reply, "configOptions")
        listed = [string(model, "modelId") for model in objs(reply, "models", "availableModels")]
        self.greeting.models = _choices(self._option("model")) or listed
        self.saw_model(string(self._option("model"), "currentValue") or string(reply, "models", "currentModelId"))
        wanted = [("model", self.request.model), ("thought_level", self.request.effort)]
        return self._configure([(category, value) for category, value in wanted if value], has_models=bool(listed))

    def _configure(self, wanted: list[tuple[str, str]], *, has_models: bool = False) -> None:
        if not wanted:
            return self.become_ready()
        category, value = wanted[0]
        option, what = self._option(category), "model" if category == "model" else "effort"

        def done(reply: Json) -> None:
            self._options = objs(reply, "configOptions") or self._options
            if category == "model":
                self.saw_model(string(self._option("model"), "currentValue") if objs(reply, "configOptions") else value)
            self._configure(wanted[1:])

        def refused(reason: str) -> None:
            known = f" It offers: {', '.join(_choices(option)[:12])}." if option else ""
            self.end("failed", f"The agent refused the {what} {value!r}: {reason.rstrip('.')}.{known}")

        if option:
            params = {"sessionId": self.session_id, "configId": string(option, "id"), "value": value}
            return self.call("session/set_config_option", params, done, refused)
        if category == "model" and has_models:
            return self.call("session/set_model", {"sessionId": self.session_id, "modelId": value}, done, refused)
        return self.end("failed", f"This agent offers no choice of {what} here.")

    def send_prompt(self, prompt: str) -> None:
        self._known.clear()
        self._cost_before = self._cost_before if self._cost is None else self._cost
        params = {"sessionId": self.session_id, "prompt": [{"type": "text", "text": prompt}]}
        self.call("session/prompt", params, self.on_turn_end)

    def send_interrupt(self) -> bool:
        self.notify("session/cancel", {"sessionId": self.session_id})
        return True

    def on_turn_end(self, reply: Json) -> None:
        usage = obj(reply, "usage")
        self.report(
            input_tokens=count(usage, "inputTokens", "cachedReadTokens", "cachedWriteTokens"),
            output_tokens=count(usage, "outputTokens", "thoughtTokens"),
        )
        match string(reply, "stopReason"):
            case "end_turn":
                self.end("succeeded")
            case "cancelled":
                self.end("cancelled", "The agent cancelled the turn.")
            case "":
                self.end("unparsed", "The agent ended the turn without saying how.")
            case other:
                self.end("failed", _STOPS.get(other, f"The agent stopped: {other}."))

    def on_notification(self, method: str, params: Json) -> bool:
        update = params.get("update")
        if method != "session/update" or not isinstance(update, dict):
            return method.startswith(("_", "$"))
        kind = string(update, "sessionUpdate")
        if kind == "agent_message_chunk" and self.active:
            self.say(dig(update, "content", "text"), update.get("messageId") or "")
        elif kind == "usage_update":
            self.report(context_used=count(update, "used"), context_size=count(update, "size") or None)
            self.on_cost(obj(update, "cost"))
        elif not self.active:
            pass  # `session/load` replays the old conversation.
        elif kind == "agent_thought_chunk":
            self.think(string(update, "content", "text"))
        elif kind in ("tool_call", "tool_call_update"):
            self._tool(update)
        elif kind == "plan":
            self.start_tool("plan", Described(Call("todo", "plan"), "To do", {}, todos=todos(objs(update, "entries"))))
            self.update_tool("plan", "completed")
        elif kind == "config_option_update":
            self._options = objs(update, "configOptions")
            self.saw_model(string(self._option("model"), "currentValue"))
        else:
            return kind in _QUIET
        return True

    def on_cost(self, cost: Json) -> None:
        """ACP reports the session's running total."""
        if cost.get("currency") == "USD" and (total := amount(cost, "amount")) is not None:
            self._cost = total
            if self.active and self._cost_before is not None and total >= self._cost_before:
                self.report(cost=round(total - self._cost_before, 10))

    def describe(self, call: Json) -> Described:
        name = string(call, "name") or string(call, "kind") or "tool"
        tool = describe({name: _KINDS.get(string(call, "kind"), "other")}, name, obj(call, "rawInput"))
        places = [*objs(call, "locations"), *objs(call, "content")]
        paths = [path for place in places if (path := string(place, "path"))]
        if paths and tool.call.kind in ("read", "edit"):
            given = [path for path in tool.call.paths if path != "."]
            tool = tool._replace(call=tool.call._replace(paths=tuple(dict.fromkeys(given + paths))))
        elif string(call, "kind") == "read" and tool.call.paths == (".",):
            tool = tool._replace(call=tool.call._replace(paths=()))
        title = tool.call.target if tool.call.kind == "bash" else ""
        return tool._replace(title=title or string(call, "title") or tool.title, diff=_diff(call) or tool.diff)

    def _merge(self, update: Json) -> tuple[str, Json]:
        tool_id = string(update, "toolCallId")
        call = self._known.setdefault(tool_id, {"firstTitle": update.get("title")})
        call.update({key: value for key, value in update.items() if value is not None})
        return tool_id, call

    def _tool(self, update: Json) -> None:
        tool_id, call = self._merge(update)
        tool = self.describe(call)
        if call.get("shown") != tool:
            call["shown"] = tool
            self.start_tool(tool_id, tool)
        output = content_text([part.get("content") for part in objs(update, "content")]) or string(update, "rawOutput")
        if (status := _STATUS.get(string(update, "status"))) or output:
            self.update_tool(tool_id, status, output=output or None)

    def on_request(self, method: str, params: Json, respond: Callable[[object], None]) -> bool:
        if method != "session/request_permission":
            return False
        options = {string(option, "kind"): string(option, "optionId") for option in objs(params, "options")}

        def reply(allowed: bool, _: str) -> None:
            # Never "always": the agent would stop asking, and later rules could not hold.
            chosen = options.get("allow_once" if allowed else "reject_once")
            picked = chosen is not None and not self.interrupted
            respond({"outcome": {"outcome": "selected", "optionId": chosen} if picked else {"outcome": "cancelled"}})

        self.on_permission(obj(params, "toolCall"), reply)
        return True

    def on_permission(self, update: Json, reply: Callable[[bool, str], None]) -> None:
        tool_id, call = self._merge(update)
        tool = call["shown"] = self.describe(call)
        if tool.call.kind == "plan":
            plan = content_text([part.get("content") for part in objs(call, "content")])
            self.ask(reply, "plan", tool.title, detail=plan or string(call, "rawInput", "plan"))
        else:
            self.gate(tool_id, tool, reply)
