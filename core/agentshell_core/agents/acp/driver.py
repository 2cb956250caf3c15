"""Any agent that speaks the Agent Client Protocol. We offer it no file or terminal services."""

from typing import Any

from ...model.calls import Call, Decision
from ...model.images import Image
from ...model.json_values import Json, amount, content_text, count, dig, obj, objs, string
from ...model.result import ToolStatus
from ...model.rules import KINDS
from ...model.text import one_line
from ..elicitation import Elicitation, elicit
from ..jsonrpc import Responder
from ..tools import ToolDescription, describe, kinds, todos, unified
from ..turn import Ending, Reply
from .handshake import AcpHandshake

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
_QUIET = {"user_message_chunk", "current_mode_update", "session_info_update"}
_QUIET |= {"compaction_summary_chunk", "cursor_update", "plan_removed", "plan_update", "prompt_suggestions_update"}
_QUIET |= {"session_message", "session_message_chunk", "subagent_update"}
_STOPS = {
    "max_tokens": "The answer was cut off at the model's token limit.",
    "max_turn_requests": "The agent reached its limit of model calls.",
    "refusal": "The model refused to go on.",
}


def _diff(call: Json) -> str | None:
    diffs = [part for part in objs(call, "content") if part.get("type") == "diff"]
    return "\n".join(unified(string(d, "path"), string(d, "oldText"), string(d, "newText")) for d in diffs) or None


def content_blocks(text: str, images: tuple[Image, ...]) -> list[Json]:
    pictures = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in images]
    return [{"type": "text", "text": text}, *pictures]


class AcpDriver(AcpHandshake):
    begins_only_when_allowed = True  # So a command that was `in_progress` has run, even if it then failed.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._known: dict[str, Json] = {}
        self._cost_before: float | None = None if self.request.resume else 0.0
        self._cost: float | None = None
        self._unsent_words: list[str] = []
        self._has_warned = False

    def send_prompt(self, prompt: str) -> None:
        self._known, self._unsent_words, self._has_warned = {}, [], False
        self._cost_before = self._cost_before if self._cost is None else self._cost
        self.prompt_again(prompt)

    def prompt_again(self, text: str) -> None:
        if self.turn.images and not self.takes_images:
            self.end("failed", "This agent says that it takes no images.")
            return
        params = {"sessionId": self.session_id, "prompt": content_blocks(text, self.take_images())}
        self.call("session/prompt", params, self.on_turn_end)

    def pass_on_words(self, text: str) -> None:
        self.inform("ACP has no room for a reason, so the agent was not told yours. Send it as a prompt.")

    def say_after_turn(self, text: str) -> None:
        """It is sent when the agent ends its turn, which then goes on."""
        self._unsent_words.append(text)

    def send_interrupt(self) -> bool:
        self.notify("session/cancel", {"sessionId": self.session_id})
        return True

    def on_turn_end(self, reply: Json) -> None:
        self.count_tokens(obj(reply, "usage"))
        match string(reply, "stopReason"):
            case "end_turn" if self._unsent_words and not self.interrupted:
                words, self._unsent_words, self.turn.speaking_in = "\n".join(self._unsent_words), [], None
                self.prompt_again(words)
            case "end_turn":
                self.end("succeeded")
            case "cancelled":
                self.end("cancelled", "The agent cancelled the turn.")
            case "":
                self.end("unparsed", "The agent ended the turn without saying how.")
            case other:
                self.end("failed", _STOPS.get(other, f"The agent stopped: {other}."))

    def count_tokens(self, usage: Json) -> None:
        inputs = count(usage, "inputTokens", "cachedReadTokens", "cachedWriteTokens")
        self.spend(inputs, count(usage, "outputTokens", "thoughtTokens"))

    def on_notification(self, method: str, params: Json) -> bool:
        update = params.get("update")
        if method != "session/update" or not isinstance(update, dict):
            return method.startswith(("_", "$", "auth/", "elicitation/"))
        kind = string(update, "sessionUpdate")
        if kind == "agent_message_chunk" and self.active:
            self.say(dig(update, "content", "text"), update.get("messageId") or "")
        elif kind == "usage_update":
            self.report(context_used=count(update, "used"), context_size=count(update, "size") or None)
            self.on_cost(obj(update, "cost"))
        elif kind == "available_commands_update":
            self.note_commands(objs(update, "availableCommands"))
        elif not self.active:
            pass  # `session/load` replays the old conversation.
        elif kind == "agent_thought_chunk":
            self.think(string(update, "content", "text"))
        elif kind in ("tool_call", "tool_call_update"):
            self._tool(update)
        elif kind == "plan":
            self.start_tool(
                "plan", ToolDescription(Call("todo", "plan"), "To do", {}, todos=todos(objs(update, "entries")))
            )
            self.update_tool("plan", "completed")
        elif kind == "config_option_update":
            self.note_options(update)
        elif kind == "notice":
            tell = self.inform if update.get("severity") == "info" else self.warn
            tell(f"{string(update, 'title')} {string(update, 'description')}")
        elif kind == "compaction_update":
            if update.get("status") in ("completed", "failed"):
                self.compacted(
                    "" if update["status"] == "completed" else string(update, "error") or "It gave no reason."
                )
        else:
            return kind in _QUIET
        return True

    def on_cost(self, cost: Json) -> None:
        """ACP reports the session's running total."""
        if cost.get("currency") == "USD" and (total := amount(cost, "amount")) is not None:
            self._cost = total
            if self.active and self._cost_before is not None and total >= self._cost_before:
                self.report(cost=round(total - self._cost_before, 10))

    def describe(self, call: Json) -> ToolDescription:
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
            self.start_tool(tool_id, tool, self.parent_of(call))
        output = content_text([part.get("content") for part in objs(update, "content")]) or string(update, "rawOutput")
        if (status := _STATUS.get(string(update, "status"))) or output:
            self.update_tool(tool_id, "failed" if self.exit_code(update) else status, output=output or None)
        call["began"] = call.get("began") or (update.get("status") == "in_progress" and self.begins_only_when_allowed)
        has_run = status == "completed" or (status == "failed" and call["began"] and tool.call.kind == "bash")
        if has_run and tool_id not in self.turn.gated and tool.call.kind in KINDS:
            self.turn.gated.add(tool_id)
            self.judge(tool.call, lambda decision: self._ran_unasked(tool, decision))

    def _ran_unasked(self, tool: ToolDescription, decision: Decision) -> None:
        """The agent decides when to ask, so all that is left to do is to keep it from going on."""
        what = f"{tool.call.kind} ({one_line(tool.title)})"
        if decision.verdict == "deny" and self.active:
            self.send_interrupt()
            reason = f"Stopped: the agent ran {what} without asking, which is refused by {decision.rule}."
            self.conclude(Ending("failed", reason, runaway=True))
        elif decision.verdict == "ask" and not self._has_warned:
            self._has_warned = True
            self.warn(f"The agent ran {what} without asking you.")

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        if method == "elicitation/create":
            form = obj(params, "requestedSchema")
            elicit(
                self,
                Elicitation("The agent", string(params, "message"), form, string(params, "url")),
                respond,
                respond.id,
            )
            return True
        if method != "session/request_permission":
            return False
        options = {string(option, "kind"): string(option, "optionId") for option in objs(params, "options")}

        def reply(allowed: bool, text: str) -> None:
            if not allowed:
                self.on_refused(text)
            chosen = options.get("allow_once" if allowed else "reject_once")
            if allowed and chosen is None and (chosen := options.get("allow_always")) is not None:
                self.warn("The agent can only be allowed this always, so it may not ask about such calls again.")
            picked = chosen is not None and not self.interrupted
            respond({"outcome": {"outcome": "selected", "optionId": chosen} if picked else {"outcome": "cancelled"}})

        self.on_permission(obj(params, "toolCall"), reply, respond.id)
        return True

    def on_refused(self, reason: str) -> None:
        """For an agent that needs more than the reply, which has no room for a reason."""

    def on_permission(self, update: Json, reply: Reply, cli_id: object) -> None:
        tool_id, call = self._merge(update)
        tool = call["shown"] = self.describe(call)
        if tool.call.kind == "plan" and tool.call.name != "enter_plan_mode":
            plan = content_text([part.get("content") for part in objs(call, "content")])
            self.ask(reply, "plan", tool.title, cli_id, detail=plan or string(call, "rawInput", "plan"))
        else:
            self.gate(tool_id, tool, reply, self.parent_of(call), cli_id)

    def exit_code(self, update: Json) -> int | None:
        """For an agent that calls a command `completed` whatever its exit code."""
        return None

    def parent_of(self, call: Json) -> str | None:
        """The call that started the subagent which makes this one. ACP itself does not say."""
        return None
