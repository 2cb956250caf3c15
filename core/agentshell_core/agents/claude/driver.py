"""The driver for Claude Code, which speaks its stream-json control protocol.

A PreToolUse hook turns every call into a permission request, so Claude's own allow-lists cannot skip our rules. A
"helper" here is a subagent or a workflow that Claude has started.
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
from ..tools import ToolDescription, describe, kinds, labelled_questions
from ..turn import Ending, Reply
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
_IGNORED_TYPES = {
    "tool_progress",
    "tool_use_summary",
    "auth_status",
    "keep_alive",
    "prompt_suggestion",
    "active_goal",
    "autocompact_state",
    "transcript_mirror",
}
_HELPER_TASKS = ("local_agent", "local_workflow")
_OWN_REFUSAL = "your permission settings"  # A tool's error holds this when Claude's own settings have refused it.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S+")


def patch_text(path: str, hunks: list[Json]) -> str | None:
    """Return the unified diff for the `structuredPatch` in a tool's result."""
    if not hunks:
        return None
    lines = [f"--- {path}", f"+++ {path}"]
    for hunk in hunks:
        old = f"{count(hunk, 'oldStart')},{count(hunk, 'oldLines')}"
        new = f"{count(hunk, 'newStart')},{count(hunk, 'newLines')}"
        lines.append(f"@@ -{old} +{new} @@")
        lines += strings(hunk, "lines")
    return "\n".join(lines)


def _is_signed_in(account: Json) -> bool:
    has_credentials = account.get("tokenSource") != "none" or bool(account.get("apiKeySource"))
    uses_another_provider: bool = account.get("apiProvider", "firstParty") != "firstParty"
    return has_credentials or uses_another_provider


def mentioned_paths(prompt: str) -> tuple[str, ...]:
    """List every path that Claude may take a mention for, as in `@a.py#L3`, `@"my file"` and `(see @a.py).`"""
    paths = re.findall(r'@"([^"]+)"', prompt)
    for mention in _MENTION.findall(prompt):
        paths.append(mention[1:])
        paths.append(re.sub(r"[^A-Za-z0-9_]+$", "", mention[1:]))
    paths += [path.partition("#")[0] for path in paths]
    return tuple(dict.fromkeys(path for path in paths if path))


def _message_content(prompt: str, images: tuple[Image, ...]) -> str | list[Json]:
    if not images:
        return prompt
    blocks: list[Json] = []
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    blocks.append({"type": "text", "text": prompt})
    return blocks


def _answer_to_settings_change(change: Json) -> Json:
    """Keep Claude from reloading a repository's settings or skills, which nobody has trusted in their new form.

    The next turn sees the change, decides on it, and starts a new process.
    """
    if string(change, "source") in ("project_settings", "local_settings", "skills"):
        return {"decision": "block", "reason": "agentshell loads changed settings at the next turn."}
    return {}


class ClaudeDriver(Driver):
    """Turns Claude Code's messages into events, and answers its control requests."""

    known_efforts = EFFORTS
    stores_session_at_first_prompt = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The control requests that we have sent.
        self._replies: dict[str, Callable[[Json], None]] = {}
        self._last_request_id = 0

        # The model's answer.
        self._streamed_messages: set[str] = set()
        self._streaming_message: str | None = None
        self._input_tokens_of_call: int | None = None
        self._totals = usage.RunningTotals(resumed=bool(self.request.resume))

        # Tool calls.
        self._paths_of_open_calls: dict[str, tuple[str, ...]] = {}
        self._cwd = ""  # Claude's shell keeps its directory between commands.
        self._task_list = TaskList()

        # When a background command ends, Claude starts a turn of its own on that news. Our prompt may queue behind it.
        self._prompt_id = ""
        self._prompt_is_queued = False
        self._reports_its_queue = False  # Older versions do not.
        self._is_answering_task_news = False

        # Helpers.
        self._helpers: set[str] = set()  # The ids and names of this session's subagents.
        self._has_background_helpers = False  # This turn has started some.
        self._background_calls: set[str] = set()  # Their results come at once, while their helpers work on.

    def _send_control_request(self, request: Json, then: Callable[[Json], None]) -> None:
        self._last_request_id += 1
        request_id = str(self._last_request_id)
        self._replies[request_id] = then
        self.send({"type": "control_request", "request_id": request_id, "request": request})

    def open(self) -> None:
        hooks = {"PreToolUse": [{"hookCallbackIds": ["gate"]}], "ConfigChange": [{"hookCallbackIds": ["settings"]}]}
        request: Json = {"subtype": "initialize", "hooks": hooks}
        if self.request.instructions:
            request["appendSystemPrompt"] = self.request.instructions
            # With a snapshot, a resumed session would keep the instructions that it began with.
            request["systemPromptSnapshot"] = False
        self._send_control_request(request, self._on_initialized)

    def _on_initialized(self, reply: Json) -> None:
        if reply.get("subtype") == "error":
            self.end("failed", string(reply, "error"))
            return
        response = obj(reply, "response")
        self._note_greeting(response)

        has_plan_limits = bool(dig(response, "account", "subscriptionType"))
        if has_plan_limits and self.probing:
            self._read_usage(then=self.become_ready)
            return
        if has_plan_limits or self.request.resume:
            self._read_usage()
        self.become_ready()

    def _note_greeting(self, response: Json) -> None:
        models = objs(response, "models")
        self.greeting.models = [string(model, "value") for model in models if string(model, "value")]
        self.greeting.version = string(response, "claude_code_version")
        self.note_commands(objs(response, "commands"))
        efforts = [effort for model in models for effort in strings(model, "supportedEffortLevels")]
        self.greeting.efforts = list(dict.fromkeys(efforts))
        account = obj(response, "account")
        if account:
            self.greeting.signed_in = _is_signed_in(account)

    def _read_usage(self, then: Callable[[], None] = lambda: None) -> None:
        """Ask for the account's limits, and for what a resumed session has spent so far."""

        def note(reply: Json) -> None:
            self._totals.start_from(obj(reply, "response", "session"))
            self.note_limits(usage.plan_limits(obj(reply, "response", "rate_limits")))
            then()

        self._send_control_request({"subtype": "get_usage", "skip_behaviors": True}, note)

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        """Change the model first and then the effort, since each takes a request of its own."""
        request: Json
        if "model" in changed:
            request = {"subtype": "set_model", "model": self.request.model}
            remaining = changed - {"model"}
        elif changed:
            request = {"subtype": "apply_flag_settings", "settings": {"effortLevel": self.request.effort}}
            remaining = set()
        else:
            then()
            return

        def done(reply: Json) -> None:
            if reply.get("subtype") == "error":
                self.end("failed", string(reply, "error"))
            else:
                self.send_settings(remaining, then)

        self._send_control_request(request, done)

    def send_prompt(self, prompt: str) -> None:
        self._streaming_message = None
        self._has_background_helpers = False
        self._prompt_id = new_uuid()
        # Claude may begin a turn of its own before it says that our prompt is queued, so assume that it is.
        self._prompt_is_queued = self._reports_its_queue
        self._send_message(self._prompt_id, prompt, self.take_images())

    def send_steer(self, steer: Steer) -> None:
        self._send_message(steer.id, steer.message.text, steer.message.images)

    def _send_message(self, uuid: str, prompt: str, images: tuple[Image, ...]) -> None:
        content = _message_content(prompt, images)
        message: Json = {"type": "user", "uuid": uuid, "message": {"role": "user", "content": content}}

        def send(may_expand: bool) -> None:
            if not may_expand:
                message["client_composed"] = True
            if not may_expand and prompt.startswith("/"):
                self.warn(
                    "The rules forbid expanding this prompt's @ mention, so Claude takes it as text, not a command."
                )
            self.send(message)

        mentioned = mentioned_paths(prompt)
        if self._must_not_expand(prompt):
            send(may_expand=False)
        elif mentioned:  # A diff or a comment can mention a secret too. Claude may still ask to read it with a tool.
            self.judge(Call("read", paths=mentioned), lambda decision: send(decision.verdict == "allow"))
        else:
            send(may_expand=True)

    def _must_not_expand(self, prompt: str) -> bool:
        """Return whether Claude must be kept from expanding the prompt's @ mentions.

        Claude puts the file behind `@path` or `@server:resource` into the prompt, with no tool call. Turning that off
        also costs the turn its slash commands and its list of skills, so it is done only if the rules need it.
        """
        mentions = _MENTION.findall(prompt)
        if not mentions:
            return False
        policy = self.request.policy
        guards_files = policy.access == "answer" or any(rule.kind in ("read", "tool") for rule in policy.limits)
        names_a_resource = any(":" in mention for mention in mentions)
        return guards_files or (names_a_resource and not policy.grants_all("mcp"))

    def send_interrupt(self) -> bool:
        if self._has_background_helpers:
            return False  # They would work on, so the process must go.
        self._send_control_request({"subtype": "interrupt"}, lambda _: None)
        return True

    def receive(self, message: Json) -> bool:
        parent = string(message, "parent_tool_use_id")
        if message.get("type") == "assistant" and not parent and self.active:
            self.turn.mark = string(message, "uuid") or None
        match string(message, "type"):
            case "stream_event":
                if not parent:
                    self._on_stream_event(obj(message, "event"))
            case "assistant":
                self._on_assistant_message(message, parent)
            case "user":
                self._on_tool_results(message)
            case "system":
                self._on_system_message(message)
            case "result":
                self._on_result(message)
            case "control_request":
                self._on_control_request(plain(message.get("request_id")), obj(message, "request"))
            case "control_cancel_request":
                self.withdraw(plain(message.get("request_id")))
            case "command_lifecycle":
                self._on_message_lifecycle(string(message, "command_uuid"), string(message, "state"))
            case "control_response":
                reply = obj(message, "response")
                then = self._replies.pop(string(reply, "request_id"), None)
                if then:
                    then(reply)
            case "conversation_reset":
                self._totals.start_anew()
                self.cleared()
            case "rate_limit_event":
                limit = usage.limit_in_event(obj(message, "rate_limit_info"), self.rate_limits)
                self.note_limits([limit])
            case other:
                return other in _IGNORED_TYPES
        return True

    def _on_message_lifecycle(self, uuid: str, state: str) -> None:
        """Follow a prompt or a steer of ours, which is first queued, then started, then completed."""
        if uuid == self._prompt_id:
            self._prompt_is_queued = state == "queued"
            if self._prompt_is_queued:
                self._reports_its_queue = True
            else:
                self._is_answering_task_news = False
            if state == "started":
                self.open_for_steering()
        elif state == "started":
            self.took(self.turn.steers.sent_with(uuid))
        elif state != "queued":
            self.declined(self.turn.steers.sent_with(uuid))

    def _on_system_message(self, message: Json) -> None:
        match message.get("subtype"):
            case "init":
                self.greeting.version = string(message, "claude_code_version")
                self.identify(string(message, "session_id"))
            case "api_retry":
                self._streaming_message = None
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
                old = string(message, "original_model")
                new = string(message, "fallback_model")
                self.warn(string(message, "content") or f"Claude fell back from {old} to {new}.")
            case "task_started" if message.get("task_type") in _HELPER_TASKS and not message.get("ambient"):
                self._helpers.add(string(message, "task_id"))
                if message.get("is_backgrounded") is not False:
                    self._has_background_helpers = True
                    self._background_calls.add(string(message, "tool_use_id"))
            case "task_updated" if dig(message, "patch", "is_backgrounded"):
                if string(message, "task_id") in self._helpers:
                    self._has_background_helpers = True
            case "task_notification":
                self._on_task_ended(
                    string(message, "tool_use_id"), string(message, "status"), string(message, "summary")
                )
            case "session_state_changed" if message.get("state") == "idle" and self.turn.held_ending and self.active:
                self.conclude(self.turn.held_ending)

    def _on_task_ended(self, tool_id: str, status: str, summary: str) -> None:
        """Finish the call that started a background task, or any task that has failed."""
        if status == "failed" or tool_id in self._background_calls:
            self._background_calls.discard(tool_id)
            self.update_tool(tool_id, "completed" if status == "completed" else "failed", output=summary)

    def _on_stream_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if not (self._is_answering_task_news and self.active):
                    self.say(dig(event, "delta", "text"), self._streaming_message or "")
                    self.think(string(event, "delta", "thinking"))
            case "message_start":
                self._abandon_stream()
                if self._prompt_is_queued or not self.active:
                    self._is_answering_task_news = True
                self._streaming_message = string(event, "message", "id")
                self._streamed_messages.add(self._streaming_message)
                self._input_tokens_of_call = count(dig(event, "message", "usage"), *usage.API_INPUT)
                self.saw_model(string(event, "message", "model"))
            case "message_delta":
                self._streaming_message = None
                output_tokens = count(event.get("usage"), "output_tokens")
                context_used = None
                if self._input_tokens_of_call is not None:
                    context_used = self._input_tokens_of_call + (output_tokens or 0)
                self.spend(self._input_tokens_of_call, output_tokens, context_used=context_used)

    def _abandon_stream(self) -> None:
        """Report a retry if a new message comes while the last one is still streaming."""
        if self._streaming_message is not None:
            self._streaming_message = None
            self.retrying("")

    def _on_assistant_message(self, line: Json, parent: str) -> None:
        """Take the tool calls from a whole message, and its text too if that was not streamed before."""
        message = obj(line, "message")
        message_id = string(message, "id")
        has_unseen_text = not parent and message_id not in self._streamed_messages and not line.get("error")
        if has_unseen_text:
            self._abandon_stream()
        model = string(message, "model")
        if model != "<synthetic>":
            self.saw_model(model, helper=bool(parent))

        for block in objs(message, "content"):
            if block.get("type") == "tool_use":
                self._on_tool_use(block, parent)
            elif has_unseen_text:
                self.think(string(block, "thinking"))
                self.say(block.get("text"), message_id)

    def _on_tool_use(self, block: Json, parent: str) -> None:
        tool_id = string(block, "id")
        tool = describe(TOOLS, string(block, "name"), obj(block, "input"))
        if not parent:
            self._task_list.note_call(tool_id, tool.call.name, tool.input)
        self._paths_of_open_calls[tool_id] = tool.call.paths
        self.start_tool(tool_id, tool, parent)

    def _on_tool_results(self, line: Json) -> None:
        detail = obj(line, "tool_use_result")
        diff = patch_text(string(detail, "filePath"), objs(detail, "structuredPatch"))
        for block in objs(line, "message", "content"):
            if block.get("type") != "tool_result":
                continue
            tool_id = string(block, "tool_use_id")
            output = content_text(block.get("content"))
            paths = self._paths_of_open_calls.pop(tool_id, ())
            if block.get("is_error"):
                self.update_tool(tool_id, "failed", output=output, diff=diff)
                if paths and _OWN_REFUSAL in output:
                    self._name_the_rule(tool_id, paths)
            elif tool_id not in self._background_calls:
                todos = self._task_list.after_result(tool_id, detail)
                self.update_tool(tool_id, "completed", output=output, diff=diff, todos=todos)

    def _name_the_rule(self, tool_id: str, paths: tuple[str, ...]) -> None:
        """Mark a call that Claude itself has refused as denied, by our rule if one matches.

        Claude applies its list of unreadable files, which holds ours, before it calls our hook.
        """

        def judged(decision: Decision) -> None:
            rule = decision.rule if decision.verdict == "deny" else "Claude's own settings"
            self.update_tool(tool_id, "denied", rule=rule)

        self.judge(Call("read", "Read", paths=paths), judged)

    def _on_control_request(self, request_id: object, request: Json) -> None:
        def respond(**body: object) -> None:
            self.send({"type": "control_response", "response": {"subtype": "success", "request_id": request_id} | body})

        if request.get("subtype") == "hook_callback" and request.get("callback_id") == "settings":
            respond(response=_answer_to_settings_change(obj(request, "input")))
        elif request.get("subtype") == "hook_callback":
            self._on_hook(obj(request, "input"), lambda output: respond(response={"hookSpecificOutput": output}))
        elif request.get("subtype") == "can_use_tool":
            self._on_permission_request(request, request_id, lambda answer: respond(response=answer))
        elif request.get("subtype") == "elicitation":
            asked = Elicitation(
                server=string(request, "mcp_server_name"),
                message=string(request, "message"),
                schema=obj(request, "requested_schema"),
                url=string(request, "url"),
            )
            elicit(self, asked, lambda answer: respond(response=answer), request_id)
        else:
            respond(subtype="error", error=f"agentshell does not offer {string(request, 'subtype')}")

    def _on_hook(self, call: Json, respond: Callable[[Json], None]) -> None:
        """Refuse what a rule denies, and make Claude ask about all else."""
        tool = self._describe(call, obj(call, "tool_input"))
        self._cwd = string(call, "cwd")

        def judged(decision: Decision) -> None:
            output = {"hookEventName": "PreToolUse", "permissionDecision": "ask"}
            if decision.verdict == "deny":
                tool_id = string(call, "tool_use_id")
                self.start_tool(tool_id, tool)
                output["permissionDecision"] = "deny"
                output["permissionDecisionReason"] = self.refuse(tool_id, decision)
            respond(output)

        self.judge(tool.call, judged)

    def _describe(self, request: Json, arguments: Json) -> ToolDescription:
        """Describe a call for the rules to judge, and remember the name of a subagent that it starts."""
        tool = describe(TOOLS, string(request, "tool_name"), arguments)
        kind: ToolKind = tool.call.kind
        if kind == "agent" and not self._stays_behind_our_gate(tool.call.name, arguments):
            kind = "other"
        elif tool.call.name in ("Agent", "Task"):
            self._helpers.add(string(arguments, "name"))
        return tool.with_call(kind=kind, cwd=string(request, "cwd") or self._cwd)

    def _stays_behind_our_gate(self, name: str, arguments: Json) -> bool:
        """Return whether everything that this call to a helper leads to will still be shown to us.

        A helper's calls come to us one by one. A worktree that Claude makes, or another session's calls, do not.
        """
        if name == "SendMessage":
            return string(arguments, "to") in self._helpers - {""}
        if name == "Workflow":
            script = string(arguments, "script")
            return bool(script) and "isolation" not in script and not arguments.get("scriptPath")
        return not arguments.get("isolation")

    def _on_permission_request(self, request: Json, request_id: object, respond: Callable[[Json], None]) -> None:
        """Handle `can_use_tool`, through which Claude also asks its questions and has its plans approved."""
        arguments = plain(obj(request, "input"))
        tool = self._describe(request, arguments)

        def reply(allowed: bool, text: str) -> None:
            if allowed:
                respond({"behavior": "allow", "updatedInput": arguments})
            else:
                respond({"behavior": "deny", "message": text or "The user declined."})

        if tool.call.kind == "question":
            self._ask_questions(arguments, reply, request_id)
        elif tool.call.name == "ExitPlanMode":
            self.ask(reply, "plan", "Approve this plan?", request_id, detail=string(arguments, "plan"))
        else:
            self.gate(string(request, "tool_use_id"), tool, reply, cli_id=request_id)

    def _ask_questions(self, arguments: Json, reply: Reply, request_id: object) -> None:
        """Put the questions to the user. Claude expects the answers to be added to the call's arguments."""
        questions = labelled_questions(objs(arguments, "questions"))
        titles = [question.title for question in questions]

        def done(answers: list[str] | None) -> None:
            arguments["answers"] = dict(zip(titles, answers or [], strict=False))
            reply(answers is not None, "")

        self.ask_each(questions, done, request_id)

    def _on_result(self, result: Json) -> None:
        """End the turn. With helpers in the background there are several results: the last before `idle` decides."""
        is_for_task_news = self._is_answering_task_news or string(result, "origin", "kind") == "task-notification"
        self._is_answering_task_news = False
        answered_prompts = strings(result, "user_message_uuids") or strings(result, "user_message_uuid")
        waits_for_helpers = self.turn.held_ending is not None and self.active
        if is_for_task_news and self._prompt_id not in answered_prompts and not waits_for_helpers:
            # This ends a turn of Claude's own. Its cost joins that of the next result.
            said = string(result, "result")
            if self.active and said:
                self.inform(f"After its last turn it said: {said}")
            return

        self._totals.account(self, result)
        if result.get("is_error") or result.get("subtype") != "success":
            reason = string(result, "result") or "; ".join(strings(result, "errors")) or string(result, "subtype")
            self.end("failed", reason)
            return

        self.identify(string(result, "session_id"))
        earlier_output = self.turn.held_ending.structured_output if self.turn.held_ending else None
        output = plain(result.get("structured_output", earlier_output))
        if self._has_background_helpers:
            self.turn.held_ending = Ending("succeeded", structured_output=output)
        else:
            self.end("succeeded", structured_output=output)
