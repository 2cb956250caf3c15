"""Codex, over the JSON-RPC of `codex app-server`."""

import json
import re
from collections.abc import Callable
from typing import Any

from ...model.calls import Call
from ...model.events import RateLimit
from ...model.images import Image
from ...model.json_values import Json, amount, content_text, count, dig, first_string, obj, objs, plain, string, strings
from ...model.result import ToolStatus
from ..elicitation import Elicitation, elicit
from ..jsonrpc import OnError, OnResult, Responder, RpcDriver, ignore
from ..steers import Steer
from ..tools import ToolDescription, todos
from ..turn import Ending
from . import rules, strict_schema
from .items import describe_command, describe_item, describe_mcp_approval, describe_patch

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")
_QUIET = (
    *("thread/", "turn/", "item/", "account/", "mcpServer/", "hook/", "skills/", "app/", "remote", "project/"),
    *("model", "fs/", "command/", "process/", "windows", "autoApprovalReview/", "externalAgentConfig/", "fuzzyFile"),
    *("rawResponse", "codex/event/"),
)
_SANDBOXED = re.compile("Read-only file system|Operation not permitted|Permission denied", re.IGNORECASE)
_STATUS: dict[str, ToolStatus] = {"failed": "failed", "declined": "denied"}


def _limits(bucket: Json) -> list[RateLimit]:
    """An account has a bucket named `codex`, and one for each model with limits of its own."""
    is_main = string(bucket, "limitId") in ("", "codex")
    prefix = "" if is_main else f"{first_string(bucket, 'limitName', 'limitId')} "
    return [
        RateLimit(prefix + name, amount(window, "usedPercent"), amount(window, "resetsAt"))
        for name in ("primary", "secondary")
        if (window := obj(bucket, name))
    ]


def _input(text: str, images: tuple[Image, ...] = ()) -> list[Json]:
    urls = [f"data:{image.media_type};base64,{image.base64}" for image in images]
    return [{"type": "text", "text": text}, *({"type": "image", "url": url} for url in urls)]


class CodexDriver(RpcDriver):
    known_efforts = EFFORTS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._turn_id = ""
        self._items: dict[str, ToolDescription] = {}
        self._streamed: set[str] = set()
        self._warned: set[str] = set()
        self._spawned_by: dict[str, str] = {}
        self._working: set[str] = set()  # The threads of helpers that are in a turn.
        self._async_answers: list[str] = []
        self._totals: dict[str, Json] = {}
        self._last_message = ""
        self._skill_paths: dict[str, str] = {}
        self._accepted_steers: list[Steer] = []

    def open(self) -> None:
        client = {"clientInfo": {"name": "agentshell", "version": "1"}, "capabilities": {"experimentalApi": True}}
        self.call("initialize", client, self._initialized)

    def _initialized(self, reply: Json) -> None:
        self.greeting.version = string(reply, "userAgent").partition("/")[2].partition(" ")[0]
        self.notify("initialized", {})
        if self.probing:
            self.call("account/read", {}, self._account, lambda _: self._account({}))
        elif self.request.effort and self.request.effort not in EFFORTS:
            self.call("model/list", {}, self._models, lambda _: self._models({}))
        else:
            self._read_config()

    def _read_config(self) -> None:
        self.call("config/read", {"cwd": self.request.cwd}, self._open_thread)

    def _account(self, reply: Json) -> None:
        if reply:
            self.greeting.signed_in = bool(reply.get("account")) or not reply.get("requiresOpenaiAuth")
        if string(reply, "account", "type") == "chatgpt":
            self.call("account/rateLimits/read", {}, self._all_limits, lambda _: self._all_limits({}))
        else:
            self._all_limits({})

    def _all_limits(self, reply: Json) -> None:
        for bucket in obj(reply, "rateLimitsByLimitId").values() or [reply.get("rateLimits")]:
            self.note_limits(_limits(obj(bucket)))
        self.call("model/list", {}, self._models, lambda _: self.become_ready())

    def _models(self, reply: Json) -> None:
        self.greeting.models = [string(model, "id") for model in objs(reply, "data")]
        options = (each for model in objs(reply, "data") for each in objs(model, "supportedReasoningEfforts"))
        self.greeting.efforts = list(dict.fromkeys(string(each, "reasoningEffort") for each in options))
        if self.probing:
            self.become_ready()
        else:
            self._read_config()

    @property
    def _approval(self) -> Json:
        never = rules.sandbox_alone(self.request.policy)
        return {"approvalPolicy": "never" if never else "untrusted", "approvalsReviewer": "user"}

    def _open_thread(self, reply: Json) -> None:
        # A thread opened writable, with a cwd, makes Codex mark the project as trusted in the user's config.
        # So threads open read-only, and each turn says where it works and what it may write.
        request = self.request
        config = rules.thread_config(request.policy, obj(reply, "config", "mcp_servers"))
        params = self._approval | {"sandbox": "read-only", "config": config, "model": request.model}
        if request.resume:
            params |= {"threadId": request.resume, "excludeTurns": True}
        if request.fork:
            params["lastTurnId"] = request.fork_at
        if request.instructions:  # They take the place of those in its config.
            own = string(reply, "config", "developer_instructions")
            params["developerInstructions"] = f"{own}\n\n{request.instructions}".strip()
        method = "thread/fork" if request.fork else "thread/resume" if request.resume else "thread/start"
        self.call(method, params | {"ephemeral": request.ephemeral or None}, self._thread_opened)

    def _thread_opened(self, reply: Json) -> None:
        self.identify(string(reply, "thread", "id"))
        self.saw_model(string(reply, "model"))
        if self.request.resume and self.request.instructions:  # A resumed thread keeps those that it began with.
            content = [{"type": "input_text", "text": self.request.instructions}]
            params = {
                "threadId": self.session_id,
                "items": [{"type": "message", "role": "developer", "content": content}],
            }
            self.call("thread/inject_items", params, lambda _: self.become_ready())
        else:
            self.become_ready()

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        """Each turn names them."""
        if "model" in changed:
            self.saw_model(self.request.model or "")
        then()

    def list_commands(self, then: Callable[[], None]) -> None:
        def listed(reply: Json) -> None:
            skills = [skill for entry in objs(reply, "data") for skill in objs(entry, "skills") if skill.get("enabled")]
            self._skill_paths = {string(skill, "name"): string(skill, "path") for skill in skills}
            self.note_commands(skills)
            then()

        self.call("skills/list", {"cwds": [self.request.cwd]}, listed, lambda _: listed({}))

    def send_command(self, name: str, arguments: str) -> None:
        skill = {"type": "skill", "name": name, "path": self._skill_paths[name]}
        self._start_turn([*_input(f"${name} {arguments}".strip(), self.take_images()), skill])

    def send_compaction(self, focus: str) -> None:
        if focus:
            self.warn("Codex takes no words on what a compaction should keep.")
        self._forget_last_turn()
        self.call("thread/compact/start", {"threadId": self.session_id})

    def send_prompt(self, prompt: str) -> None:
        self._start_turn(_input(prompt, self.take_images()))

    def _forget_last_turn(self) -> None:
        self.turn.held_ending, self._async_answers, self._accepted_steers = None, [], []
        self._turn_id, self._items, self._last_message = "", {}, ""

    def _start_turn(self, content: list[Json]) -> None:
        self._forget_last_turn()
        request = self.request
        params = self._approval | {
            "threadId": self.session_id,
            "input": content,
            "model": request.model,
            "cwd": request.cwd,
            "sandboxPolicy": rules.sandbox(request.policy, (*request.add_dirs, *request.writable)),
            "effort": request.effort,
            "outputSchema": strict_schema.for_request(request),
        }
        self.call("turn/start", params, self._turn_started)

    def _turn_started(self, reply: Json) -> None:
        if not self._turn_id:
            self._turn_id = self.turn.mark = string(reply, "turn", "id")
            if self.interrupted:
                self.send_interrupt()

    def send_interrupt(self) -> bool:
        if self._working:
            return False  # They would work on, so the process must go.
        if self.turn.held_ending:
            self.end("cancelled")
            return True
        if self._turn_id:
            self.call("turn/interrupt", {"threadId": self.session_id, "turnId": self._turn_id}, failed=ignore)
        return True

    def pass_on_words(self, text: str) -> None:
        self._steer(text, ignore, ignore)

    def _steer(self, text: str, then: OnResult, failed: OnError) -> None:
        steer = {"threadId": self.session_id, "expectedTurnId": self._turn_id}
        self.call("turn/steer", steer | {"input": _input(text)}, then, failed)

    def send_steer(self, steer: Steer) -> None:
        def accepted(_: Json) -> None:
            self._accepted_steers.append(steer)
            if self.turn.held_ending:
                self.declined(steer)

        params = {"threadId": self.session_id, "expectedTurnId": self._turn_id, "clientUserMessageId": steer.id}
        content = _input(steer.message.text, steer.message.images)
        self.call("turn/steer", params | {"input": content}, accepted, lambda _: self.declined(steer))

    def on_notification(self, method: str, params: Json) -> bool:
        thread, item_id = string(params, "threadId"), string(params, "itemId")
        ours = thread == self.session_id
        match method:
            case "item/agentMessage/delta" if ours:
                self._streamed.add(item_id)
                self.say(params.get("delta"), item_id)
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if ours:
                self.think(string(params, "delta"))
            case "item/reasoning/summaryPartAdded" if ours and params.get("summaryIndex"):
                self.think("\n\n")
            case "item/commandExecution/outputDelta":
                self.update_tool(item_id, more_output=string(params, "delta"))
            case "item/started" | "item/completed":
                self._item(obj(params, "item"), thread, done=method == "item/completed")
            case "turn/started" if ours:
                self._turn_started(params)
            case "turn/started":
                self._working.add(thread)
            case "turn/completed" if not ours:
                self._helper_done(thread, obj(params, "turn"))
            case "serverRequest/resolved":
                self.withdraw(params.get("requestId"))
            case "turn/plan/updated" if ours:
                plan = ToolDescription(Call("todo", "update_plan"), "To do", {}, todos=todos(objs(params, "plan")))
                self.start_tool("plan", plan)
                self.update_tool("plan", "completed")
            case "turn/completed" if ours:
                self._completed(obj(params, "turn"))
            case "thread/tokenUsage/updated":
                self._tokens(thread, string(params, "turnId"), obj(params, "tokenUsage"))
            case "account/rateLimits/updated":
                self.note_limits(_limits(obj(params, "rateLimits")))
            case "model/rerouted" if ours:
                self.warn(f"Codex changed from {string(params, 'fromModel')} to {string(params, 'toModel')}.")
                self.saw_model(string(params, "toModel"))
            case "mcpServer/startupStatus/updated" if ours and params.get("status") == "failed":
                self.warn(string(params, "error"))
            case "error":
                if ours and params.get("willRetry"):
                    self.retrying(string(params, "error", "message"))
            case "warning" | "configWarning" | "deprecationNotice" | "guardianWarning":
                if (warning := first_string(params, "message", "summary")) not in self._warned:
                    self._warned.add(warning)
                    self.inform(warning)
            case _:
                return method.startswith(_QUIET)
        return True

    def _item(self, item: Json, thread: str, *, done: bool) -> None:
        item_id = string(item, "id")
        if item.get("type") in ("agentMessage", "plan") and done and thread == self.session_id:
            self._last_message = string(item, "text")
            if questions := objs(item, "questions"):
                self._ask_while_it_works(questions)
            elif item_id not in self._streamed:
                self.say(self._last_message, item_id)
        elif item.get("type") == "userMessage" and done and thread == self.session_id:
            self.took(self._steer_in(item))
            self.open_for_steering()
        elif item.get("type") == "contextCompaction" and done and thread == self.session_id:
            self.compacted()
        elif item.get("type") == "subAgentActivity" and not done:
            self._helper_activity(item, thread)
        tool = describe_item(item)
        if tool is None:
            return
        for child in strings(item, "receiverThreadIds"):
            self._spawned_by.setdefault(child, item_id)
        if self._items.get(item_id) != tool:
            self._items[item_id] = tool
            self.start_tool(item_id, tool, self._spawned_by.get(thread))
        if done:
            del self._items[item_id]
            output = string(item, "aggregatedOutput") or content_text(dig(item, "result", "content"))
            output = output or string(item, "error", "message")
            status = _STATUS.get(string(item, "status"), "failed" if item.get("exitCode") else "completed")
            if status == "failed" and rules.sandbox_alone(self.request.policy) and _SANDBOXED.search(output):
                self.update_tool(item_id, "denied", rule="access inspect")
            self.update_tool(item_id, status, output=output or None)

    def _steer_in(self, message: Json) -> Steer | None:
        """By its text, in case a version does not give our id back."""
        steers, text = self.turn.steers, content_text(message.get("content"))
        by_text = (each for each in steers.in_state("sent") if each.message.text == text)
        return steers.sent_with(string(message, "clientId")) or next(by_text, None)

    def _helper_activity(self, item: Json, thread: str) -> None:
        helper = string(item, "agentThreadId")
        if item.get("kind") == "started":
            self._working.add(helper)
            self._spawned_by[helper] = item_id = string(item, "id")
            tool = ToolDescription(Call("agent", "spawn_agent"), f"spawn_agent: {string(item, 'agentPath')}", {})
            self.start_tool(item_id, tool, self._spawned_by.get(thread))
            self.saw_model(string(item, "model"), helper=True)

    def _helper_done(self, thread: str, turn: Json) -> None:
        self._working.discard(thread)
        said = [string(item, "text") for item in objs(turn, "items") if item.get("type") == "agentMessage"]
        status: ToolStatus = "completed" if turn.get("status") == "completed" else "failed"
        output = string(turn, "error", "message") or "\n".join(said)
        self.update_tool(self._spawned_by.get(thread, ""), status, output=output or None)
        self._end_if_all_is_done()

    def _ask_while_it_works(self, questions: list[Json]) -> None:
        """Codex does not wait for these. The answers go into its turn, or start another if that has ended."""
        asked = [(string(each, "title"), strings(each, "options")) for each in questions]

        def done(answers: list[str] | None) -> None:
            if answers is None:
                self._end_if_all_is_done()
                return
            text = "\n".join(f"{title} {answer}" for (title, _), answer in zip(asked, answers, strict=True))
            self._async_answers.append(text)
            if self.turn.held_ending:
                self._end_if_all_is_done()
            else:
                self._steer(text, lambda _: steered(text), lambda _: self._end_if_all_is_done())

        def steered(text: str) -> None:
            self._async_answers = [each for each in self._async_answers if each is not text]

        self.ask_each(asked, done)

    def _end_if_all_is_done(self) -> None:
        if self.turn.held_ending and self.active and not self.turn.open_requests:
            if self._async_answers and not self.interrupted:
                self.send_prompt("\n".join(self._async_answers))
            elif not self._working:
                self.conclude(self.turn.held_ending)

    def _tokens(self, thread: str, turn: str, usage: Json) -> None:
        """Codex repeats its last figures after a resume and with rate-limit news."""
        total, last = obj(usage, "total"), obj(usage, "last")
        repeated, self._totals[thread] = self._totals.get(thread) == total, total
        ours = thread == self.session_id
        is_known = bool(count(last, "inputTokens", "outputTokens"))  # After a failed call it reports zeros.
        if is_known and not repeated and self.active and (turn == self._turn_id or not ours):
            self.spend(count(last, "inputTokens"), count(last, "outputTokens"))
        if ours:
            self.report(context_used=count(last, "totalTokens"), context_size=count(usage, "modelContextWindow"))

    def _completed(self, turn: Json) -> None:
        status = string(turn, "status")
        if status == "interrupted":
            self.end("cancelled", "Codex interrupted the turn.")
        elif status != "completed":
            self.end("failed", string(turn, "error", "message"))
        else:
            for steer in self._accepted_steers:  # Those that it has not taken by now, it never will.
                self.declined(steer)
            self.turn.held_ending = self._success()
            self._end_if_all_is_done()

    def _success(self) -> Ending:
        if self.request.schema is None or self.turn.is_compaction:
            return Ending("succeeded")
        try:
            value = plain(json.loads(self._last_message))
        except ValueError:
            return Ending("failed", "The answer is not the JSON that the schema asks for.")
        return Ending("succeeded", structured_output=strict_schema.without_fillers(value, self.request.schema))

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        item_id, parent = string(params, "itemId"), self._spawned_by.get(string(params, "threadId"))

        def decide(allowed: bool, text: str) -> None:
            if method.startswith("mcpServer"):
                respond({"action": "accept", "content": {}} if allowed else {"action": "decline"})
            else:
                respond({"decision": "accept" if allowed else "decline"})

        match method:
            case "item/commandExecution/requestApproval":
                self.gate(item_id, describe_command(params), decide, parent, respond.id)
            case "item/fileChange/requestApproval":
                self.gate(item_id, self._items.get(item_id) or describe_patch([]), decide, parent, respond.id)
            case "mcpServer/elicitation/request" if string(params, "_meta", "codex_approval_kind") == "mcp_tool_call":
                tool = describe_mcp_approval(params)
                running = [(key, item) for key, item in self._items.items() if item.call == tool.call]
                self.gate(*(running[-1] if running else (tool.title, tool)), decide, parent, respond.id)
            case "mcpServer/elicitation/request":
                server, message = string(params, "serverName"), first_string(params, "message", "description")
                asked = Elicitation(server, message, obj(params, "requestedSchema"), string(params, "url"))
                elicit(self, asked, respond, respond.id)
            case "item/permissions/requestApproval":
                self.warn("Codex asked to widen its sandbox, and was refused.")
                respond({"permissions": {}, "scope": "turn"})
            case "item/tool/requestUserInput":
                questions = objs(params, "questions")

                def done(answers: list[str] | None) -> None:
                    pairs = zip(questions, answers or [], strict=False)
                    respond({"answers": {string(each, "id"): {"answers": [answer]} for each, answer in pairs}})

                titles = [(string(q, "question"), [string(o, "label") for o in objs(q, "options")]) for q in questions]
                self.ask_each(titles, done, respond.id)
            case _:
                return False
        return True
