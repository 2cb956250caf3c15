"""Codex, over the JSON-RPC of `codex app-server`."""

import json
import re
import shlex
from collections.abc import Callable
from typing import Any

from ...model.calls import Call
from ...model.events import Notice, RateLimit
from ...model.json_values import Json, amount, content_text, count, dig, first_string, obj, objs, string, strings
from ...model.result import ToolStatus
from ..jsonrpc import RpcDriver, ignore
from ..tools import Described, kinds, todos, unified
from . import rules

TOOLS = kinds(bash="exec_command shell shell_command", edit="apply_patch", read="view_image")
_QUIET = ("thread/", "turn/", "item/", "account/", "mcpServer/", "serverRequest/", "hook/", "skills/", "app/", "remote")
_SYSTEM_SHELL = re.compile(r"((/usr(/local)?|/opt/homebrew)?/bin/)?(ba|z|da)?sh")
_SANDBOXED = re.compile("Read-only file system|Operation not permitted|Permission denied", re.IGNORECASE)
_STATUS: dict[str, ToolStatus] = {"failed": "failed", "declined": "denied"}


def _command(source: Json) -> Described:
    """The command inside Codex's `bash -lc '…'`."""
    command = string(source, "command")
    try:
        argv = shlex.split(command)
    except ValueError:
        argv = []
    if len(argv) == 3 and _SYSTEM_SHELL.fullmatch(argv[0]) and argv[1] in ("-lc", "-c"):
        command = argv[2]
    return Described(Call("bash", "exec_command", command, cwd=string(source, "cwd")), command, {"command": command})


def _patch(changes: list[Json]) -> Described:
    paths, diffs = [], []
    for change in changes:
        path, body, how = string(change, "path"), string(change, "diff"), string(change, "kind", "type")
        paths += [path, *strings(change, "kind", "move_path")]
        whole = {"add": ("", body), "delete": (body, "")}.get(how)
        diffs.append(unified(path, *whole) if whole else f"--- {path}\n+++ {paths[-1]}\n{body}")
    return Described(Call("edit", "apply_patch", paths=tuple(paths)), ", ".join(paths), {}, "\n".join(diffs))


def _mcp(server: str, tool: str, arguments: Json) -> Described:
    return Described(Call("mcp", f"mcp__{server}__{tool}", f"{server}/{tool}"), f"{server}/{tool}", arguments)


def describe_item(item: Json) -> Described | None:
    match item.get("type"):
        case "commandExecution":
            return _command(item)
        case "fileChange":
            return _patch(objs(item, "changes"))
        case "mcpToolCall":
            return _mcp(string(item, "server"), string(item, "tool"), obj(item, "arguments"))
        case "webSearch":
            return Described(Call("web_search", "web_search"), string(item, "query") or "web search", {})
        case "imageView":
            return Described(Call("read", "view_image"), string(item, "path"), {})
        case "collabAgentToolCall":
            title = ": ".join(filter(None, [string(item, "tool"), string(item, "prompt")]))
            return Described(Call("agent", string(item, "tool")), title, {})
    return None


class CodexDriver(RpcDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._turn_id = ""
        self._items: dict[str, Described] = {}
        self._streamed: set[str] = set()
        self._warned: set[str] = set()
        self._spawned_by: dict[str, str] = {}
        self._totals: dict[str, Json] = {}
        self._last_message = ""

    def open(self) -> None:
        client = {"clientInfo": {"name": "agentshell", "version": "1"}, "capabilities": {"experimentalApi": True}}
        self.call("initialize", client, self._initialized)

    def _initialized(self, reply: Json) -> None:
        self.greeting.version = string(reply, "userAgent").partition("/")[2].partition(" ")[0]
        self.notify("initialized", {})
        if self.probing:
            self.call("account/read", {}, self._account, lambda _: self._account({}))
        else:
            self.call("config/read", {"cwd": self.request.cwd}, self._open_thread)

    def _account(self, reply: Json) -> None:
        if reply:
            self.greeting.signed_in = bool(reply.get("account")) or not reply.get("requiresOpenaiAuth")
        self.call("model/list", {}, self._models, lambda _: self.become_ready())

    def _models(self, reply: Json) -> None:
        self.greeting.models = [string(model, "id") for model in objs(reply, "data")]
        self.become_ready()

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
        method = "thread/fork" if request.fork else "thread/resume" if request.resume else "thread/start"
        self.call(method, params | {"ephemeral": request.ephemeral or None}, self._thread_opened)

    def _thread_opened(self, reply: Json) -> None:
        self.identify(string(reply, "thread", "id"))
        self.saw_model(string(reply, "model"))
        self.become_ready()

    def send_prompt(self, prompt: str) -> None:
        request, self._turn_id, self._items, self._last_message = self.request, "", {}, ""
        params = self._approval | {
            "threadId": self.session_id,
            "input": [{"type": "text", "text": prompt}],
            "cwd": request.cwd,
            "sandboxPolicy": rules.sandbox(request.policy, request.add_dirs),
            "effort": request.effort,
            "outputSchema": request.schema,
        }
        self.call("turn/start", params, self._turn_started)

    def _turn_started(self, reply: Json) -> None:
        if not self._turn_id:
            self._turn_id = string(reply, "turn", "id")
            if self.interrupted:
                self.send_interrupt()

    def send_interrupt(self) -> bool:
        if self._turn_id:
            self.call("turn/interrupt", {"threadId": self.session_id, "turnId": self._turn_id}, failed=ignore)
        return True

    def pass_on_words(self, text: str) -> None:
        steer = {"threadId": self.session_id, "expectedTurnId": self._turn_id}
        self.call("turn/steer", steer | {"input": [{"type": "text", "text": text}]}, failed=ignore)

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
            case "turn/plan/updated" if ours:
                plan = Described(Call("todo", "update_plan"), "To do", {}, todos=todos(objs(params, "plan")))
                self.start_tool("plan", plan)
                self.update_tool("plan", "completed")
            case "turn/completed" if ours:
                self._completed(obj(params, "turn"))
            case "thread/tokenUsage/updated":
                self._tokens(thread, string(params, "turnId"), obj(params, "tokenUsage"))
            case "account/rateLimits/updated":
                windows = {name: obj(params, "rateLimits", name) for name in ("primary", "secondary")}
                limits = [
                    RateLimit(n, amount(w, "usedPercent"), amount(w, "resetsAt")) for n, w in windows.items() if w
                ]
                self.report(rate_limits=limits)
            case "model/rerouted" if ours:
                self.saw_model(string(params, "toModel"))
            case "error":
                if ours and params.get("willRetry"):
                    self.retrying(string(params, "error", "message"))
            case "warning" | "configWarning" | "deprecationNotice":
                if (warning := first_string(params, "message", "summary")) not in self._warned:
                    self._warned.add(warning)
                    self.emit(Notice(warning, "info"))
            case _:
                return method.startswith(_QUIET)
        return True

    def _item(self, item: Json, thread: str, *, done: bool) -> None:
        item_id = string(item, "id")
        if item.get("type") in ("agentMessage", "plan") and done and thread == self.session_id:
            self._last_message = string(item, "text")
            if item_id not in self._streamed:
                self.say(self._last_message, item_id)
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

    def _tokens(self, thread: str, turn: str, usage: Json) -> None:
        """Codex repeats its last figures after a resume and with rate-limit news."""
        total, last = obj(usage, "total"), obj(usage, "last")
        repeated, self._totals[thread] = self._totals.get(thread) == total, total
        ours = thread == self.session_id
        if not repeated and self.active and (turn == self._turn_id or not ours):
            self.spend(count(last, "inputTokens"), count(last, "outputTokens"))
        if ours:
            self.report(context_used=count(last, "totalTokens"), context_size=count(usage, "modelContextWindow"))

    def _completed(self, turn: Json) -> None:
        status = string(turn, "status")
        if status == "interrupted":
            self.end("cancelled", "Codex interrupted the turn.")
        elif status != "completed":
            self.end("failed", string(turn, "error", "message"))
        elif self.request.schema is None:
            self.end("succeeded")
        else:
            try:
                self.end("succeeded", structured_output=json.loads(self._last_message))
            except ValueError:
                self.end("failed", "The answer is not the JSON that the schema asks for.")

    def on_request(self, method: str, params: Json, respond: Callable[[object], None]) -> bool:
        item_id, parent = string(params, "itemId"), self._spawned_by.get(string(params, "threadId"))

        def decide(allowed: bool, text: str) -> None:
            if method.startswith("mcpServer"):
                respond({"action": "accept", "content": {}} if allowed else {"action": "decline"})
            else:
                respond({"decision": "accept" if allowed else "decline"})

        match method:
            case "item/commandExecution/requestApproval":
                self.gate(item_id, _command(params), decide, parent)
            case "item/fileChange/requestApproval":
                self.gate(item_id, self._items.get(item_id) or _patch([]), decide, parent)
            case "mcpServer/elicitation/request" if string(params, "_meta", "codex_approval_kind") == "mcp_tool_call":
                tool = _mcp(string(params, "serverName"), string(params, "_meta", "tool_name"), {})
                running = [(key, item) for key, item in self._items.items() if item.call == tool.call]
                self.gate(*(running[-1] if running else (tool.title, tool)), decide, parent)
            case "item/permissions/requestApproval":
                self.emit(Notice("Codex asked to widen its sandbox, and was refused."))
                respond({"permissions": {}, "scope": "turn"})
            case "item/tool/requestUserInput":
                questions = objs(params, "questions")

                def done(answers: list[str] | None) -> None:
                    pairs = zip(questions, answers or [], strict=False)
                    respond({"answers": {string(each, "id"): {"answers": [answer]} for each, answer in pairs}})

                self.ask_each(
                    [(string(q, "question"), [string(o, "label") for o in objs(q, "options")]) for q in questions], done
                )
            case _:
                return False
        return True
