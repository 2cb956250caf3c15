"""Cursor, one process a turn. Unverified: written from captured streams, never run against the real CLI."""

from ..errors import UsageError
from ..loose import Json, content_text, count, dig, first_string, obj, string
from ..policy.enforcement import Strength
from ..policy.rules import Policy, Rule
from ..request import Request
from .adapter import Adapter, Launch, flags
from .driver import Driver
from .tools import describe, kinds

TOOLS = kinds(
    bash="shell",
    edit="edit write delete",
    read="read ls glob",
    search="grep semSearch",
    web_fetch="webFetch",
    web_search="webSearch",
    todo="updateTodos",
)
_MODES = {"answer": "ask", "inspect": "plan"}


def launch(request: Request) -> Launch:
    model, access = request.model, request.policy.access
    if request.effort:
        if model in (None, "auto"):
            raise UsageError("Cursor sets effort on a named model: give --model too.")
        model = f"{model}[effort={request.effort}]"
    options = {
        "--print": True,
        "--output-format": "stream-json",
        "--workspace": request.cwd,
        "--add-dir": request.add_dirs,
        "--trust": request.trust_workspace,
        "--mode": _MODES.get(access),
        "--sandbox": None if access == "full" else "enabled",
        "--force": access == "full",
        "--model": model,
    }
    return Launch(flags(options) + ([f"--resume={request.resume}"] if request.resume else []))


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    mode = _MODES.get(policy.access)
    if rule is None:
        if policy.access == "full":
            return Strength("partial", "unverified: --force runs every call that Cursor's own settings do not deny")
        if mode:
            return Strength("partial", f"unverified: relies on Cursor's {mode} mode, which can still read")
        if policy.access == "ask":
            return Strength("unenforced", "Cursor cannot ask: its own settings decide what runs")
        return Strength("partial", "unverified: Cursor cannot ask, so its sandbox and own settings decide")
    if verb == "deny" and rule.kind == "edit" and mode:
        return Strength("partial", f"unverified: relies on Cursor's {mode} mode")
    return Strength("unenforced", "Cursor has no per-run rules: they live in .cursor/cli.json")


class CursorDriver(Driver):
    _blocks = 0

    def receive(self, message: Json) -> bool:
        match message.get("type"):
            case "system":
                self._init(message)
            case "thinking":
                self.think(string(message, "text"))
            case "assistant":
                self._blocks += 1
                self.say(content_text(dig(message, "message", "content")), self._blocks)
            case "tool_call":
                self._tool(string(message, "call_id"), obj(message, "tool_call"), message.get("subtype") == "completed")
            case "result":
                self._result(message)
            case other:
                return other == "user"
        return True

    def _init(self, message: Json) -> None:
        session_id, wanted = string(message, "session_id"), self.request.resume
        if wanted and session_id and session_id != wanted:
            self.lose_session("Cursor started a new session instead.")
        else:
            self.identify(session_id)
        if string(message, "model").lower() != "auto":
            self.saw_model(string(message, "model"))

    def _tool(self, tool_id: str, holder: Json, done: bool) -> None:
        key = next((key for key in holder if key.endswith("ToolCall")), "")
        arguments, result = obj(holder, key, "args"), obj(holder, key, "result")
        mcp = (string(arguments, "name") or "mcp") if key == "mcpToolCall" else ""
        if arguments or not done:
            self.start_tool(tool_id, describe(TOOLS, string(key).removesuffix("ToolCall"), arguments, mcp))
        if done:
            outcome = next(iter(result.values()), None)
            failed = bool(result.keys() & {"error", "failure"}) or bool(dig(outcome, "exitCode"))
            self.update_tool(
                tool_id,
                "denied" if result.keys() & {"rejected", "permissionDenied"} else "failed" if failed else "completed",
                output=first_string(outcome, "stdout", "content", "stderr", "message", "error", "reason"),
                diff=string(outcome, "diffString") or None,
            )

    def _result(self, message: Json) -> None:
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
            if not self._blocks:
                self.say(message.get("result"))
            self.end("succeeded")


ADAPTER = Adapter(
    "cursor",
    "Cursor",
    launch,
    CursorDriver,
    rate,
    ("model", "effort", "resume", "add_dirs", "trust_workspace"),
    executable="cursor-agent",
    bin_variable="CURSOR_AGENT_BIN",
    prompt_via="stdin",
    install="see https://cursor.com/cli",
    sign_in="cursor-agent login",
    project_settings=(".cursor", ".cursorrules", ".cursorignore"),
    reopen=("--resume={}",),
    lists_models=True,
)
