"""Claude Code, over its stream-json control protocol.

A PreToolUse hook turns every call into a permission request, so Claude's own allow-lists cannot skip our rules.
"""

from collections.abc import Callable
from typing import Any

from ...model.calls import Decision
from ...model.events import Notice, RateLimit
from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, plain, string, strings
from ...model.result import ToolKind
from ..driver import Driver
from ..tools import Described, describe, kinds

TOOLS = kinds(
    bash="Bash PowerShell Monitor",
    edit="Edit Write MultiEdit NotebookEdit",
    read="Read Glob LS NotebookRead",
    search="Grep",
    web_fetch="WebFetch",
    web_search="WebSearch",
    mcp="ListMcpResourcesTool ReadMcpResourceTool",
    agent="Agent Task",
    todo="TodoWrite TaskCreate",
    note="ToolSearch Skill TaskUpdate TaskList TaskGet TaskOutput TaskStop BashOutput KillShell ListAgents"
    " EnterPlanMode",
    question="AskUserQuestion",
    plan="ExitPlanMode",
    output="StructuredOutput",
)
_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_API_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_QUIET = {"tool_progress", "tool_use_summary", "auth_status", "keep_alive", "control_cancel_request"}


def patch_text(path: str, hunks: list[Json]) -> str | None:
    lines = [f"--- {path}", f"+++ {path}"]
    for hunk in hunks:
        old, new = (f"{count(hunk, f'{side}Start')},{count(hunk, f'{side}Lines')}" for side in ("old", "new"))
        lines += [f"@@ -{old} +{new} @@", *strings(hunk, "lines")]
    return "\n".join(lines) if hunks else None


class ClaudeDriver(Driver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._replies: dict[str, Callable[[Json], None]] = {}
        self._serial = 0
        self._streamed: set[str] = set()
        self._streaming: str | None = None
        self._call_input: int | None = None
        self._cwd = ""  # Claude's shell keeps its directory between commands.
        # Claude's totals run on over turns and resumes: a turn's figures are the difference.
        self._before: Json | None = None if self.request.resume else {"total_cost_usd": 0, "model_usage": {}}

    def _control(self, request: Json, then: Callable[[Json], None]) -> None:
        self._serial += 1
        self._replies[str(self._serial)] = then
        self.send({"type": "control_request", "request_id": str(self._serial), "request": request})

    def open(self) -> None:
        hooks = {"PreToolUse": [{"hookCallbackIds": ["gate"]}]}
        self._control({"subtype": "initialize", "hooks": hooks}, self._greeted)

    def _greeted(self, reply: Json) -> None:
        if reply.get("subtype") == "error":
            return self.end("failed", string(reply, "error"))
        self.greeting.models = [name for model in objs(reply, "response", "models") if (name := string(model, "value"))]
        if account := obj(reply, "response", "account"):
            anonymous = account.get("tokenSource") == "none" and not account.get("apiKeySource")
            self.greeting.signed_in = not anonymous or account.get("apiProvider", "firstParty") != "firstParty"
        if self.request.resume:
            self._control({"subtype": "get_usage"}, self._note_totals)
        return self.become_ready()

    def _note_totals(self, reply: Json) -> None:
        self._before = obj(reply, "response", "session") or None

    def send_prompt(self, prompt: str) -> None:
        self._streaming = None
        self.send({"type": "user", "message": {"role": "user", "content": prompt}})

    def send_interrupt(self) -> bool:
        self._control({"subtype": "interrupt"}, lambda _: None)
        return True

    def receive(self, message: Json) -> bool:
        parent = string(message, "parent_tool_use_id")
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
            case "control_response":
                reply = obj(message, "response")
                self._replies.pop(string(reply, "request_id"), lambda _: None)(reply)
            case "rate_limit_event":
                info = obj(message, "rate_limit_info")
                used = amount(info, "utilization")
                name = string(info, "rateLimitType") or "limit"
                self.report(rate_limits=[RateLimit(name, used and used * 100, amount(info, "resetsAt"))])
            case other:
                return other in _QUIET
        return True

    def _system(self, message: Json) -> None:
        match message.get("subtype"):
            case "init":
                self.greeting.version = string(message, "claude_code_version")
                self.identify(string(message, "session_id"))
            case "api_retry":
                self._streaming = None
                self.retrying(string(message, "error"))
            case "compact_boundary":
                self.emit(Notice("The conversation was compacted.", "info"))

    def _stream(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self.say(dig(event, "delta", "text"), self._streaming or "")
                self.think(string(event, "delta", "thinking"))
            case "message_start":
                self._abandon_stream()
                self._streaming = string(event, "message", "id")
                self._streamed.add(self._streaming)
                self._call_input = count(dig(event, "message", "usage"), *_API_INPUT)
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
                self.start_tool(
                    string(block, "id"), describe(TOOLS, string(block, "name"), obj(block, "input")), parent
                )
            elif is_news:
                self.think(string(block, "thinking"))
                self.say(block.get("text"), message_id)

    def _tool_results(self, line: Json) -> None:
        detail = obj(line, "tool_use_result")
        diff = patch_text(string(detail, "filePath"), objs(detail, "structuredPatch"))
        for block in objs(line, "message", "content"):
            if block.get("type") == "tool_result":
                status: Any = "failed" if block.get("is_error") else "completed"
                output = content_text(block.get("content"))
                self.update_tool(string(block, "tool_use_id"), status, output=output, diff=diff)

    def _request(self, request_id: object, request: Json) -> None:
        def respond(**body: object) -> None:
            self.send({"type": "control_response", "response": {"subtype": "success", "request_id": request_id} | body})

        if request.get("subtype") == "hook_callback":
            self._hook(obj(request, "input"), lambda output: respond(response={"hookSpecificOutput": output}))
        elif request.get("subtype") == "can_use_tool":
            self._permit(request, lambda answer: respond(response=answer))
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

    def _describe(self, request: Json, arguments: Json) -> Described:
        tool = describe(TOOLS, string(request, "tool_name"), arguments)
        makes_a_worktree = tool.call.kind == "agent" and arguments.get("isolation")
        kind: ToolKind = "other" if makes_a_worktree else tool.call.kind
        return tool._replace(call=tool.call._replace(kind=kind, cwd=string(request, "cwd") or self._cwd))

    def _permit(self, request: Json, respond: Callable[[Json], None]) -> None:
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

            self.ask_each(questions, done)
        elif tool.call.kind == "plan":
            self.ask(reply, "plan", "Approve this plan?", detail=string(arguments, "plan"))
        else:
            self.gate(string(request, "tool_use_id"), tool, reply)

    def _result(self, result: Json) -> None:
        if self.ready and not self.active and self.ending is None:
            return  # A background task's own turn. Its cost joins the next turn's.
        self._account(result)
        if result.get("is_error") or result.get("subtype") != "success":
            reason = string(result, "result") or "; ".join(strings(result, "errors")) or string(result, "subtype")
            self.end("failed", reason)
        else:
            self.identify(string(result, "session_id"))
            self.end("succeeded", structured_output=result.get("structured_output"))

    def _account(self, result: Json) -> None:
        before, now, total = self._before, obj(result, "modelUsage"), amount(result, "total_cost_usd")
        self._before = {"total_cost_usd": total, "model_usage": now}

        def grown(model: str, *keys: str) -> int:
            return (count(now[model], *keys) or 0) - (count(obj(before, "model_usage", model), *keys) or 0)

        if before is None or not now or any(grown(model, *_INPUT) < 0 for model in now):
            usage = obj(result, "usage")
            if count(usage, "output_tokens") or not result.get("is_error"):
                self.report(input_tokens=count(usage, *_API_INPUT), output_tokens=count(usage, "output_tokens"))
        elif used := [model for model in now if grown(model, *_INPUT, "outputTokens")]:
            self.report(
                input_tokens=sum(grown(model, *_INPUT) for model in used),
                output_tokens=sum(grown(model, "outputTokens") for model in used),
            )
            for model in used:
                if model.partition("[")[0] == self.usage.model:
                    self.report(context_size=count(now[model], "contextWindow"))
                else:
                    self.saw_model(plain(model), helper=True)
        spent = amount(before, "total_cost_usd")
        if total is not None and spent is not None and total >= spent and self.usage.output_tokens is not None:
            self.report(cost=round(total - spent, 10))
