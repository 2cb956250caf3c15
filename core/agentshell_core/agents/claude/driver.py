"""Claude Code, over its stream-json control protocol.

A PreToolUse hook turns every call into a permission request, so Claude's own allow-lists cannot skip our rules.
"""

import re
from collections.abc import Callable
from typing import Any

from ...model.calls import Call, Decision
from ...model.images import Image
from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, plain, string, strings
from ...model.result import ToolKind
from ..driver import Driver
from ..elicitation import Elicitation, elicit
from ..steers import Steer, new_uuid
from ..tools import ToolDescription, describe, kinds
from ..turn import Ending
from . import usage
from .task_list import TaskList

TOOLS = kinds(
    bash="Bash PowerShell Monitor",
    edit="Edit Write MultiEdit NotebookEdit",
    read="Read Glob LS NotebookRead",
    search="Grep",
    web_fetch="WebFetch",
    web_search="WebSearch",
    mcp="ListMcpResourcesTool ReadMcpResourceTool ReadMcpResourceDirTool",
    agent="Agent Task SendMessage Workflow",
    todo="TodoWrite TaskCreate TaskUpdate",
    note="ToolSearch Skill TaskList TaskGet TaskOutput TaskStop BashOutput KillShell ListAgents ReportFindings",
    question="AskUserQuestion",
    plan="EnterPlanMode ExitPlanMode",
    output="StructuredOutput",
)
EFFORTS = ("low", "medium", "high", "xhigh", "max")
_QUIET = {
    *("tool_progress", "tool_use_summary", "auth_status", "keep_alive", "prompt_suggestion", "conversation_reset"),
    *("active_goal", "autocompact_state", "transcript_mirror"),
}
_HELPER_TASKS = ("local_agent", "local_workflow")
_OWN_REFUSAL = re.compile("your permission settings")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S+")


def patch_text(path: str, hunks: list[Json]) -> str | None:
    lines = [f"--- {path}", f"+++ {path}"]
    for hunk in hunks:
        old, new = (f"{count(hunk, f'{side}Start')},{count(hunk, f'{side}Lines')}" for side in ("old", "new"))
        lines += [f"@@ -{old} +{new} @@", *strings(hunk, "lines")]
    return "\n".join(lines) if hunks else None


class ClaudeDriver(Driver):
    known_efforts = EFFORTS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._replies: dict[str, Callable[[Json], None]] = {}
        self._serial = 0
        self._streamed: set[str] = set()
        self._paths: dict[str, tuple[str, ...]] = {}  # Of each call that has no result yet.
        self._streaming: str | None = None
        self._call_input: int | None = None
        self._cwd = ""  # Claude's shell keeps its directory between commands.
        self._totals = usage.Totals(resumed=bool(self.request.resume))
        self._prompt_id = ""
        self._prompt_is_queued = False
        self._tells_of_its_queue = False  # Older versions do not.
        self._answers_a_task = False  # It is in a turn of its own, on the news that a background command has ended.
        self._helpers: set[str] = set()  # The ids and names of this session's subagents.
        self._started_helpers = False  # In the background, in this turn.
        self._background_calls: set[str] = set()  # Their results come at once, while their helpers work on.
        self._task_list = TaskList()

    def _control(self, request: Json, then: Callable[[Json], None]) -> None:
        self._serial += 1
        self._replies[str(self._serial)] = then
        self.send({"type": "control_request", "request_id": str(self._serial), "request": request})

    def open(self) -> None:
        hooks = {"PreToolUse": [{"hookCallbackIds": ["gate"]}]}
        # With a snapshot, a resumed session would keep the instructions that it began with.
        instructions = {"appendSystemPrompt": self.request.instructions, "systemPromptSnapshot": False}
        instructions = instructions if self.request.instructions else {}
        self._control({"subtype": "initialize", "hooks": hooks} | instructions, self._greeted)

    def _greeted(self, reply: Json) -> None:
        if reply.get("subtype") == "error":
            return self.end("failed", string(reply, "error"))
        self.greeting.models = [name for model in objs(reply, "response", "models") if (name := string(model, "value"))]
        self.greeting.version = string(reply, "response", "claude_code_version")
        self.note_commands(objs(reply, "response", "commands"))
        levels = (strings(model, "supportedEffortLevels") for model in objs(reply, "response", "models"))
        self.greeting.efforts = list(dict.fromkeys(level for each in levels for level in each))
        if account := obj(reply, "response", "account"):
            anonymous = account.get("tokenSource") == "none" and not account.get("apiKeySource")
            self.greeting.signed_in = not anonymous or account.get("apiProvider", "firstParty") != "firstParty"
        has_plan_limits = bool(account.get("subscriptionType"))
        if has_plan_limits and self.probing:
            return self._read_usage(then=self.become_ready)
        if has_plan_limits or self.request.resume:
            self._read_usage()
        return self.become_ready()

    def _read_usage(self, then: Callable[[], None] = lambda: None) -> None:
        def note(reply: Json) -> None:
            self._totals.start_from(obj(reply, "response", "session"))
            self.note_limits(usage.plan_limits(obj(reply, "response", "rate_limits")))
            then()

        self._control({"subtype": "get_usage", "skip_behaviors": True}, note)

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        def done(reply: Json) -> None:
            if reply.get("subtype") == "error":
                self.end("failed", string(reply, "error"))
            else:
                self.send_settings(changed - {"model"} if "model" in changed else set(), then)

        if "model" in changed:
            self._control({"subtype": "set_model", "model": self.request.model}, done)
        elif changed:
            self._control({"subtype": "apply_flag_settings", "settings": {"effortLevel": self.request.effort}}, done)
        else:
            then()

    def send_prompt(self, prompt: str) -> None:
        self._streaming, self._started_helpers, self._prompt_id = None, False, new_uuid()
        self._prompt_is_queued = self._tells_of_its_queue  # A turn of its own may begin before it says so.
        self._send_message(self._prompt_id, prompt, self.take_images())

    def send_steer(self, steer: Steer) -> None:
        self._send_message(steer.id, steer.message.text, steer.message.images)

    def _send_message(self, uuid: str, prompt: str, images: tuple[Image, ...]) -> None:
        sources = [{"type": "base64", "media_type": image.media_type, "data": image.base64} for image in images]
        blocks = [*({"type": "image", "source": source} for source in sources), {"type": "text", "text": prompt}]
        content = blocks if images else prompt
        message: Json = {"type": "user", "uuid": uuid, "message": {"role": "user", "content": content}}
        if self._must_not_expand(prompt):
            message["client_composed"] = True
            if prompt.startswith("/"):
                self.warn(
                    "The rules forbid expanding this prompt's @ mention, so Claude takes it as text, not a command."
                )
        self.send(message)

    def _must_not_expand(self, prompt: str) -> bool:
        """Claude puts the file behind `@path` or `@server:resource` into the prompt, with no tool call.

        Turning that off also costs the turn its slash commands and its list of skills, so it is done only if needed.
        """
        policy, mentions = self.request.policy, _MENTION.findall(prompt)
        guards_files = policy.access == "answer" or any(rule.kind in ("read", "tool") for rule in policy.denies)
        names_a_resource = any(":" in mention for mention in mentions)
        return bool(mentions) and (guards_files or (names_a_resource and not policy.grants_all("mcp")))

    def send_interrupt(self) -> bool:
        if self._started_helpers:
            return False  # They would work on, so the process must go.
        self._control({"subtype": "interrupt"}, lambda _: None)
        return True

    def receive(self, message: Json) -> bool:
        parent = string(message, "parent_tool_use_id")
        if message.get("type") == "assistant" and not parent and self.active:
            self.turn.mark = string(message, "uuid") or None
        match string(message, "type"):
            case "stream_event":
                if not parent:
                    self._stream(obj(message, "event"))
            case "assistant":
                self._assistant(message, parent)
            case "user":
                self._tool_results(message)
            case "system":
                self._system(message)
            case "result":
                self._result(message)
            case "control_request":
                self._request(plain(message.get("request_id")), obj(message, "request"))
            case "control_cancel_request":
                self.withdraw(plain(message.get("request_id")))
            case "command_lifecycle":
                self._lifecycle(string(message, "command_uuid"), string(message, "state"))
            case "control_response":
                reply = obj(message, "response")
                self._replies.pop(string(reply, "request_id"), lambda _: None)(reply)
            case "rate_limit_event":
                self.note_limits([usage.limit_in_event(obj(message, "rate_limit_info"), self.rate_limits)])
            case other:
                return other in _QUIET
        return True

    def _lifecycle(self, uuid: str, state: str) -> None:
        """Of a message of ours: it is queued, then started, then completed."""
        if uuid == self._prompt_id:
            self._prompt_is_queued = state == "queued"
            self._tells_of_its_queue |= self._prompt_is_queued
            self._answers_a_task &= self._prompt_is_queued
            if state == "started":
                self.open_for_steering()
        elif state == "started":
            self.took(self.turn.steers.sent_with(uuid))
        elif state != "queued":
            self.declined(self.turn.steers.sent_with(uuid))

    def _system(self, message: Json) -> None:
        match message.get("subtype"):
            case "init":
                self.greeting.version = string(message, "claude_code_version")
                self.identify(string(message, "session_id"))
            case "api_retry":
                self._streaming = None
                self.retrying(string(message, "error"), amount(message, "retry_delay_ms"))
            case "compact_boundary":
                self.compacted()
            case "status" if message.get("compact_result") == "failed":
                self.compacted(string(message, "compact_error") or "Claude gave no reason.")
            case "informational" if message.get("level") == "warning" or message.get("prevent_continuation"):
                self.warn(string(message, "content"))
            case "informational" | "local_command_output" | "notification":
                self.inform(string(message, "content") or string(message, "text"))
            case "model_fallback" | "model_refusal_fallback":
                old, new = string(message, "original_model"), string(message, "fallback_model")
                self.warn(string(message, "content") or f"Claude fell back from {old} to {new}.")
            case "task_started" if message.get("task_type") in _HELPER_TASKS and not message.get("ambient"):
                self._helpers.add(string(message, "task_id"))
                if message.get("is_backgrounded") is not False:
                    self._started_helpers = True
                    self._background_calls.add(string(message, "tool_use_id"))
            case "task_updated" if dig(message, "patch", "is_backgrounded"):
                self._started_helpers |= string(message, "task_id") in self._helpers
            case "task_notification":
                self._task_ended(string(message, "tool_use_id"), string(message, "status"), string(message, "summary"))
            case "session_state_changed" if message.get("state") == "idle" and self.turn.held_ending and self.active:
                self.conclude(self.turn.held_ending)

    def _task_ended(self, tool_id: str, status: str, summary: str) -> None:
        if status == "failed" or tool_id in self._background_calls:
            self._background_calls.discard(tool_id)
            self.update_tool(tool_id, "completed" if status == "completed" else "failed", output=summary)

    def _stream(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if not (self._answers_a_task and self.active):
                    self.say(dig(event, "delta", "text"), self._streaming or "")
                    self.think(string(event, "delta", "thinking"))
            case "message_start":
                self._abandon_stream()
                self._answers_a_task |= self._prompt_is_queued or not self.active
                self._streaming = string(event, "message", "id")
                self._streamed.add(self._streaming)
                self._call_input = count(dig(event, "message", "usage"), *usage.API_INPUT)
                self.saw_model(string(event, "message", "model"))
            case "message_delta":
                self._streaming, output = None, count(event.get("usage"), "output_tokens")
                used = None if self._call_input is None else self._call_input + (output or 0)
                self.spend(self._call_input, output, context_used=used)

    def _abandon_stream(self) -> None:
        if self._streaming is not None:
            self._streaming = None
            self.retrying("")

    def _assistant(self, line: Json, parent: str) -> None:
        message = obj(line, "message")
        message_id, model = string(message, "id"), string(message, "model")
        is_news = not parent and message_id not in self._streamed and not line.get("error")
        if is_news:
            self._abandon_stream()
        if model != "<synthetic>":
            self.saw_model(model, helper=bool(parent))
        for block in objs(message, "content"):
            if block.get("type") == "tool_use":
                tool = describe(TOOLS, string(block, "name"), obj(block, "input"))
                if not parent:
                    self._task_list.note_call(string(block, "id"), tool.call.name, tool.input)
                self._paths[string(block, "id")] = tool.call.paths
                self.start_tool(string(block, "id"), tool, parent)
            elif is_news:
                self.think(string(block, "thinking"))
                self.say(block.get("text"), message_id)

    def _tool_results(self, line: Json) -> None:
        detail = obj(line, "tool_use_result")
        diff = patch_text(string(detail, "filePath"), objs(detail, "structuredPatch"))
        for block in objs(line, "message", "content"):
            if block.get("type") == "tool_result":
                status: Any = "failed" if block.get("is_error") else "completed"
                tool_id, output = string(block, "tool_use_id"), content_text(block.get("content"))
                if status == "failed" or tool_id not in self._background_calls:
                    todos = self._task_list.after_result(tool_id, detail) if status == "completed" else None
                    self.update_tool(tool_id, status, output=output, diff=diff, todos=todos)
                paths = self._paths.pop(tool_id, ())
                if paths and status == "failed" and _OWN_REFUSAL.search(output):
                    self._name_the_rule(tool_id, paths)

    def _name_the_rule(self, tool_id: str, paths: tuple[str, ...]) -> None:
        """Claude applies its list of unreadable files, which holds ours, before it calls our hook."""

        def judged(decision: Decision) -> None:
            rule = decision.rule if decision.verdict == "deny" else "Claude's own settings"
            self.update_tool(tool_id, "denied", rule=rule)

        self.judge(Call("read", "Read", paths=paths), judged)

    def _request(self, request_id: object, request: Json) -> None:
        def respond(**body: object) -> None:
            self.send({"type": "control_response", "response": {"subtype": "success", "request_id": request_id} | body})

        if request.get("subtype") == "hook_callback":
            self._hook(obj(request, "input"), lambda output: respond(response={"hookSpecificOutput": output}))
        elif request.get("subtype") == "can_use_tool":
            self._permit(request, request_id, lambda answer: respond(response=answer))
        elif request.get("subtype") == "elicitation":
            server, message = string(request, "mcp_server_name"), string(request, "message")
            asked = Elicitation(server, message, obj(request, "requested_schema"), string(request, "url"))
            elicit(self, asked, lambda answer: respond(response=answer), request_id)
        else:
            respond(subtype="error", error=f"agentshell does not offer {string(request, 'subtype')}")

    def _hook(self, call: Json, respond: Callable[[Json], None]) -> None:
        """Refuse what a rule denies, and make Claude ask about all else."""
        tool = self._describe(call, obj(call, "tool_input"))
        self._cwd = string(call, "cwd")

        def judged(decision: Decision) -> None:
            output = {"hookEventName": "PreToolUse", "permissionDecision": "ask"}
            if decision.verdict == "deny":
                self.start_tool(tool_id := string(call, "tool_use_id"), tool)
                output |= {"permissionDecision": "deny", "permissionDecisionReason": self.refuse(tool_id, decision)}
            respond(output)

        self.judge(tool.call, judged)

    def _describe(self, request: Json, arguments: Json) -> ToolDescription:
        tool = describe(TOOLS, string(request, "tool_name"), arguments)
        kind: ToolKind = tool.call.kind
        if kind == "agent" and not self._stays_behind_our_gate(tool.call.name, arguments):
            kind = "other"
        elif tool.call.name in ("Agent", "Task"):
            self._helpers.add(string(arguments, "name"))
        return tool._replace(call=tool.call._replace(kind=kind, cwd=string(request, "cwd") or self._cwd))

    def _stays_behind_our_gate(self, name: str, arguments: Json) -> bool:
        """A helper's calls come to us one by one. A worktree that Claude makes, or another session's calls, do not."""
        if name == "SendMessage":
            return string(arguments, "to") in self._helpers - {""}
        if name == "Workflow":
            script = string(arguments, "script")
            return bool(script) and "isolation" not in script and not arguments.get("scriptPath")
        return not arguments.get("isolation")

    def _permit(self, request: Json, request_id: object, respond: Callable[[Json], None]) -> None:
        arguments = plain(obj(request, "input"))
        tool = self._describe(request, arguments)

        def reply(allowed: bool, text: str) -> None:
            refusal = {"behavior": "deny", "message": text or "The user declined."}
            respond({"behavior": "allow", "updatedInput": arguments} if allowed else refusal)

        if tool.call.kind == "question":
            questions = [
                (string(each, "question"), [string(option, "label") for option in objs(each, "options")])
                for each in objs(arguments, "questions")
            ]

            def done(answers: list[str] | None) -> None:
                arguments["answers"] = dict(zip((title for title, _ in questions), answers or [], strict=False))
                reply(answers is not None, "")

            self.ask_each(questions, done, request_id)
        elif tool.call.name == "ExitPlanMode":
            self.ask(reply, "plan", "Approve this plan?", request_id, detail=string(arguments, "plan"))
        else:
            self.gate(string(request, "tool_use_id"), tool, reply, cli_id=request_id)

    def _result(self, result: Json) -> None:
        """With helpers in the background there are several results. Claude is idle after the last, which decides."""
        answered = strings(result, "user_message_uuids") or strings(result, "user_message_uuid")
        is_for_a_task = self._answers_a_task or string(result, "origin", "kind") == "task-notification"
        self._answers_a_task = False
        if is_for_a_task and self._prompt_id not in answered and not (self.turn.held_ending and self.active):
            if self.active and (said := string(result, "result")):
                self.inform(f"After its last turn it said: {said}")
            return  # Its cost joins that of the next result.
        self._totals.account(self, result)
        if result.get("is_error") or result.get("subtype") != "success":
            reason = string(result, "result") or "; ".join(strings(result, "errors")) or string(result, "subtype")
            self.end("failed", reason)
            return
        self.identify(string(result, "session_id"))
        earlier = self.turn.held_ending.structured_output if self.turn.held_ending else None
        value = plain(result.get("structured_output", earlier))
        if self._started_helpers:
            self.turn.held_ending = Ending("succeeded", structured_output=value)
        else:
            self.end("succeeded", structured_output=value)
