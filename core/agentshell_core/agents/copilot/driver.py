"""Copilot, over its SDK's JSON-RPC. Its ACP mode is no use: there a failed model call looks like an answer.

A preToolUse hook turns every call into a permission request, whatever Copilot's own settings allow.
"""

from collections.abc import Callable
from typing import Any

from ...model.calls import Call
from ...model.events import RateLimit
from ...model.images import Image
from ...model.json_values import Json, amount, count, obj, objs, parse, seconds_at, string, strings
from ..elicitation import Elicitation, elicit
from ..jsonrpc import Responder, RpcDriver, ignore
from ..steers import Steer
from ..tools import ToolDescription, describe, kinds, todos
from ..turn import Move
from .provider import provider_in

TOOLS = kinds(
    bash="bash powershell write_bash",
    edit="create edit apply_patch str_replace_editor",
    read="view glob",
    search="grep rg",
    web_fetch="web_fetch",
    web_search="web_search",
    agent="task",
    todo="update_todo",
    note="read_bash stop_bash list_bash read_agent list_agents write_agent skill sql report_intent task_complete",
    question="ask_user",
    plan="exit_plan_mode",
)
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# Its other built-in commands belong to its own interface, and some would change what it may do behind our back.
_BUILT_IN_COMMANDS = ("context", "env", "init", "research", "review", "security-review", "usage")
_BROKEN_OFF = {
    "length": "The answer was cut off at the model's token limit.",
    "content_filter": "The provider's content filter stopped the answer.",
}


def describe_call(name: str, given: object, server: str = "", tool: str = "") -> ToolDescription:
    arguments = obj(given) or parse(string(given)) or ({"input": given} if string(given) else {})
    return describe(TOOLS, name, arguments, f"{server}/{tool}" if server and name not in TOOLS else "")


def _limits(holder: Json) -> list[RateLimit]:
    return [
        RateLimit(string(name), 100 - left, seconds_at(string(quota, "resetDate")))
        for name, quota in obj(holder, "quotaSnapshots").items()
        if (left := amount(quota, "remainingPercentage")) is not None and not quota.get("isUnlimitedEntitlement")
    ]


class CopilotDriver(RpcDriver):
    known_efforts = EFFORTS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._provider = provider_in(self.request.env)
        self._started: dict[str, ToolDescription] = {}
        self._servers: set[str] = set()
        self._subagents: set[str] = set()
        self._begun = False
        self._spawned_by: dict[str, str] = {}
        self._streaming: str | None = None
        self._error: str | None = None
        self._finish = ""  # Why the last model call ended.

    def open(self) -> None:
        self.call("status.get", {}, lambda reply: setattr(self.greeting, "version", string(reply, "version")), ignore)
        if self.probing:
            self.call("auth.getStatus", {}, self._authenticated)
        elif self.request.effort and self.request.effort not in EFFORTS:
            self.call("models.list", {}, self._models, lambda _: self._models({}))
        else:
            self._open_or_fork()

    def _open_or_fork(self) -> None:
        if self.request.fork:
            params = {"sessionId": self.request.resume, "toEventId": self.request.fork_at}
            self.call("sessions.fork", params, lambda reply: self._open(string(reply, "sessionId")))
        else:
            self._open(self.request.resume)

    def _authenticated(self, reply: Json) -> None:
        self.greeting.signed_in = bool(reply.get("isAuthenticated")) or "baseUrl" in self._provider
        if reply.get("isAuthenticated"):
            self.call("account.getQuota", {}, self._quota, lambda _: self._quota({}))
        else:
            self._quota({})

    def _quota(self, reply: Json) -> None:
        self.note_limits(_limits(reply))
        self.call("models.list", {}, self._models, lambda _: self._models({}))

    def _models(self, reply: Json) -> None:
        listed = [string(model, "id") for model in objs(reply, "models")]
        self.greeting.models = listed or strings(self.request.env.get("COPILOT_MODEL"))
        levels = (strings(model, "supportedReasoningEfforts") for model in objs(reply, "models"))
        self.greeting.efforts = list(dict.fromkeys(level for each in levels for level in each))
        if self.probing:
            self.become_ready()
        else:
            self._open_or_fork()

    def _open(self, session_id: str | None) -> None:
        request = self.request
        params = dict.fromkeys(
            (
                "streaming",
                "requestPermission",
                "requestUserInput",
                "requestExitPlanMode",
                "requestElicitation",
                "hooks",
            ),
            True,
        ) | {
            "sessionId": session_id,
            "workingDirectory": request.cwd,
            "enableConfigDiscovery": True,
            "enableSessionStore": False if request.ephemeral else None,
            "model": request.model or request.env.get("COPILOT_MODEL") or self._provider.get("modelId"),
            "provider": self._provider if "baseUrl" in self._provider else None,
            "reasoningEffort": request.effort,
            "systemMessage": {"mode": "append", "content": request.instructions} if request.instructions else None,
            "availableTools": [] if request.policy.toolless else None,
            "excludedTools": None if request.policy.permits("web_search") else ["web_search"],
            "additionalDirectories": list(request.add_dirs) or None,
            "trustWorkingDirectory": "session" if request.trust_workspace else None,
        }
        self.call("session.resume" if session_id else "session.create", params, self._opened)

    def _opened(self, reply: Json) -> None:
        self.identify(string(reply, "sessionId"))
        self.become_ready()

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        params = {"sessionId": self.session_id, "reasoningEffort": self.request.effort}
        if "model" in changed:
            self.call("session.model.switchTo", params | {"modelId": self.request.model}, lambda _: then())
        else:
            self.call("session.model.setReasoningEffort", params, lambda _: then())

    def list_commands(self, then: Callable[[], None]) -> None:
        """Without a session, since a probe opens none."""

        def with_built_ins(reply: Json) -> None:
            built_in = [each for each in objs(reply, "commands") if each.get("name") in _BUILT_IN_COMMANDS]
            paths = {"projectPaths": [self.request.cwd]}
            self.call("skills.discover", paths, lambda found: listed(built_in, found), lambda _: listed(built_in, {}))

        def listed(built_in: list[Json], found: Json) -> None:
            skills = [each for each in objs(found, "skills") if each.get("enabled") and each.get("userInvocable")]
            named = [each | {"name": string(each, "commandName") or string(each, "name")} for each in skills]
            self.note_commands(named + built_in)
            then()

        self.call("commands.list", {}, with_built_ins, lambda _: with_built_ins({}))

    def send_command(self, name: str, arguments: str) -> None:
        def invoked(reply: Json) -> None:
            if reply.get("kind") == "agent-prompt" and not self.interrupted:
                self.send_prompt(string(reply, "prompt"))
            else:
                self.say(string(reply, "text") or string(reply, "message"))
                self.end("succeeded")

        self._begun = False
        self.call("session.commands.invoke", {"sessionId": self.session_id, "name": name, "input": arguments}, invoked)

    def send_compaction(self, focus: str) -> None:
        def done(reply: Json) -> None:
            self.report(context_used=count(obj(reply, "contextWindow"), "currentTokens"))
            if reply.get("success"):
                self.end("succeeded")
            else:
                self.end("failed", "Copilot could not compact the conversation.")

        self._begun, self._error = False, None
        self.call("session.history.compact", {"sessionId": self.session_id, "customInstructions": focus or None}, done)

    def send_prompt(self, prompt: str) -> None:
        self._started, self._streaming, self._error = {}, None, None
        self._subagents, self._begun, self._finish = set(), False, ""
        self.call("session.send", self._message(prompt, self.take_images()))

    def send_steer(self, steer: Steer) -> None:
        params = self._message(steer.message.text, steer.message.images) | {"mode": "immediate"}
        self.call("session.send", params, failed=lambda _: self.declined(steer))

    def _message(self, text: str, images: tuple[Image, ...]) -> Json:
        blobs = [{"type": "blob", "data": i.base64, "mimeType": i.media_type, "displayName": i.name} for i in images]
        return {"sessionId": self.session_id, "prompt": text, "attachments": blobs or None}

    def _user_message(self, event: Json) -> None:
        """It also writes messages of its own as the user's."""
        steer = self.turn.steers.oldest_sent()
        if steer and string(event, "data", "content").strip() == steer.message.text.strip():
            self.took(steer)
        self._begun, self.turn.mark = True, self.turn.mark or string(event, "id")
        self.open_for_steering()

    def _show_todos(self, reply: Json) -> None:
        if rows := objs(reply, "rows"):
            self.start_tool("todos", ToolDescription(Call("todo", "sql"), "To do", {}, todos=todos(rows)))
            self.update_tool("todos", "completed")

    def send_interrupt(self) -> bool:
        self.call("session.abort", {"sessionId": self.session_id}, failed=ignore)
        return True

    def send_goodbye(self) -> None:
        if self.session_id:
            method = "session.delete" if self.request.ephemeral else "session.destroy"
            self.move(Move.GOODBYE)
            self.call(method, {"sessionId": self.session_id}, self._goodbye_heard, self._goodbye_heard)

    def _goodbye_heard(self, _: object) -> None:
        self.move(Move.GOODBYE_HEARD)

    def on_notification(self, method: str, params: Json) -> bool:
        if method != "session.event":
            return method in ("session.lifecycle", "host.event")
        event = obj(params, "event")
        data, nested = obj(event, "data"), bool(event.get("agentId"))
        tool_id = string(data, "toolCallId")
        match string(event, "type"):
            case "assistant.message_delta" if not nested:
                self._delta(string(data, "messageId"), data.get("deltaContent"))
            case "assistant.reasoning_delta" if not nested:
                self.think(string(data, "deltaContent"))
            case "assistant.message" if not nested:
                if self._streaming is None:
                    self.say(data.get("content"), string(data, "messageId"))
                self._streaming = None
            case "assistant.turn_retry" if not nested:
                self._streaming = None
                self.retrying(string(data, "reason"))
            case "assistant.usage":
                self._usage(data, nested)
            case "session.usage_info" if not nested:
                self.report(context_used=count(data, "currentTokens"), context_size=count(data, "tokenLimit"))
            case "tool.execution_start":
                mcp = string(data, "mcpServerName"), string(data, "mcpToolName")
                self._started[tool_id] = describe_call(string(data, "toolName"), data.get("arguments"), *mcp)
                self.start_tool(tool_id, self._started[tool_id], string(data, "parentToolCallId"))
            case "tool.execution_partial_result":
                self.update_tool(tool_id, output=string(data, "partialOutput"))
            case "tool.execution_complete":
                self._tool_done(tool_id, data)
            case "permission.requested" if not data.get("resolvedByHook"):
                parent = self._spawned_by.get(string(event, "agentId"))
                self._permit(string(data, "requestId"), obj(data, "permissionRequest"), parent)
            case "subagent.started":
                self._spawned_by[string(event, "agentId")] = tool_id
                self._subagents.add(tool_id)
            case "session.mcp_servers_loaded" | "session.mcp_server_status_changed":
                self._servers |= {string(server, "name") for server in objs(data, "servers")} | {
                    string(data, "serverName")
                }
            case "session.error" if not nested:
                self._error = string(data, "message")
            case "session.warning":
                self.inform(string(data, "message"))
            case "session.compaction_complete" if not nested:
                self.compacted("" if data.get("success") else string(data, "error") or "Copilot gave no reason.")
            case "session.truncation" if not nested:
                self.warn("Copilot dropped the oldest messages, to fit the model's context.")
            case "elicitation.requested":
                self._elicit(data)
            case "permission.completed" | "elicitation.completed":
                self.withdraw(string(data, "requestId"))
            case "user.message" if not nested:
                self._user_message(event)
            case "session.todos_changed" if not nested:
                self.call("session.plan.readSqlTodos", {"sessionId": self.session_id}, self._show_todos, ignore)
            case "subagent.completed" | "subagent.failed":
                self._subagents.discard(tool_id)
            # `session.idle` also waits for background commands, which must not hold the turn open.
            case "assistant.idle" if not nested and not self._subagents:
                self._idle(data)
            case "session.idle" if not nested:
                self._idle(data)
            case "":
                return False
        return True

    def _delta(self, message_id: str, text: object) -> None:
        """A new message before the last is complete says it again, or goes on where the token limit cut it off."""
        goes_on = self._finish == "length"
        if self._streaming not in (None, message_id) and not goes_on:
            self.retrying("")
        if goes_on and self.turn.speaking_in is not None:
            self.turn.speaking_in = message_id
        self._streaming, self._finish = message_id, ""
        self.say(text, message_id)

    def _elicit(self, data: Json) -> None:
        request_id, server = string(data, "requestId"), string(data, "elicitationSource")

        def respond(result: Json) -> None:
            params = {"sessionId": self.session_id, "requestId": request_id, "result": result}
            self.call("session.ui.handlePendingElicitation", params, failed=ignore)

        asked = Elicitation(
            server or "Copilot", string(data, "message"), obj(data, "requestedSchema"), string(data, "url")
        )
        elicit(self, asked, respond, request_id)

    def _idle(self, data: Json) -> None:
        if not self.active:
            return
        if self._error is not None:
            self.end("failed", self._error)
        elif data.get("aborted") and (self._begun or self.interrupted):
            self.end("cancelled", "Copilot aborted the turn.")
        elif self._finish in _BROKEN_OFF:
            self.end("failed", _BROKEN_OFF[self._finish])
        elif self._begun:  # Otherwise it is the last turn's second word for idle.
            self.end("succeeded")

    def _usage(self, data: Json, nested: bool) -> None:
        """Its `cost` counts premium requests, not dollars."""
        self.saw_model(string(data, "model"), helper=nested)
        if not nested:
            self._finish = "content_filter" if data.get("contentFilterTriggered") else string(data, "finishReason")
        self.spend(count(data, "inputTokens"), count(data, "outputTokens"))
        if limits := _limits(data):
            self.note_limits(limits)

    def _tool_done(self, tool_id: str, data: Json) -> None:
        tool = self._started.pop(tool_id, None)
        succeeded = data.get("success") and not obj(data, "shellExecution").get("exitCode")
        detail = string(data, "result", "detailedContent")
        self.update_tool(
            tool_id,
            "completed" if succeeded else "failed",
            output=string(data, "result", "content") or string(data, "error", "message"),
            diff=detail.strip("\n") if tool and tool.call.kind == "edit" and "\n@@" in detail else None,
        )

    def _permit(self, request_id: str, request: Json, parent: str | None) -> None:
        def reply(allowed: bool, text: str) -> None:
            result = {"kind": "approve-once"} if allowed else {"kind": "reject", "feedback": text}
            params = {"sessionId": self.session_id, "requestId": request_id, "result": result}
            self.call("session.permissions.handlePendingPermissionRequest", params, failed=ignore)

        tool_id = string(request, "toolCallId") or request_id
        tool = self._started.get(tool_id)
        if tool is None or tool.call.kind != "mcp":
            name = string(request, "toolName") or (tool.call.name if tool else string(request, "kind"))
            # A request can come before its call is announced. Only MCP tools, `server-tool`, have a dash.
            known = [server for server in self._servers if name.startswith(f"{server}-")]
            server = max(known, key=len, default=name.partition("-")[0] if "-" in name else "")
            arguments = request.get("toolArgs", tool.input if tool else request)
            tool = describe_call(name, arguments, server, name.removeprefix(f"{server}-"))
        self.gate(tool_id, tool, reply, parent, request_id)

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        match method:
            case "hooks.invoke":
                respond({"output": {"permissionDecision": "ask"} if params.get("hookType") == "preToolUse" else None})
            case "userInput.request":
                choices = strings(params, "choices")

                def done(answers: list[str] | None) -> None:
                    answer = answers[0] if answers else "The user gave no answer."
                    respond({"answer": answer, "wasFreeform": answer not in choices})

                self.ask_each([(string(params, "question"), choices)], done, respond.id)
            case "exitPlanMode.request":
                self.ask(
                    lambda allowed, text: respond({"approved": allowed, "feedback": text}),
                    "plan",
                    "Approve this plan?",
                    respond.id,
                    detail=string(params, "planContent") or string(params, "summary"),
                )
            case _:
                return False
        return True
