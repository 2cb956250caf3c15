"""Qwen Code, over ACP. It gives a call's name, a subagent's parent and each model call's tokens under `_meta`."""

import re

from ...model.json_values import Json, count, dig, obj, objs, string
from ..acp.driver import AcpDriver, content_blocks
from ..jsonrpc import Responder
from ..tools import ToolDescription, describe, kinds
from ..turn import Reply

TOOLS = kinds(
    bash="run_shell_command monitor",
    edit="edit write_file notebook_edit",
    read="read_file glob list_directory zoom_image display_image lsp",
    search="grep_search",
    web_fetch="web_fetch",
    web_search="web_search",
    mcp="read_mcp_resource",
    agent="agent",
    todo="todo_write task_create",
    # `tool_call` only passes a call on, which then asks under its own name.
    note="skill tool_search tool_call list_agents task_stop task_update task_list get_goal update_goal report_findings",
    question="ask_user_question",
    plan="enter_plan_mode exit_plan_mode",
)
UNCLASSIFIED_TOOLS = (
    *("exec", "save_memory", "image_gen", "cron_create", "cron_delete", "loop_wakeup", "create_sub_session"),
    *("team_create", "team_delete", "send_message", "enter_worktree", "exit_worktree", "workflow", "artifact"),
)
# Qwen itself refuses every call of such a subagent that would ask, which is all of them, and reports it as completed.
_BACKGROUND_RULE = "Qwen, whose subagents cannot ask from the background"
_BACKGROUND_ADVICE = "A subagent in the background can use no tool here. Start it with run_in_background: false."
_AROUND_MODEL_NAME = re.compile(r"^\$runtime\|[^|]*\||\([\w-]+\)$")  # As in `$runtime|openai|NAME(openai)`.


class QwenDriver(AcpDriver):
    def model_name(self, model_id: str) -> str:
        return _AROUND_MODEL_NAME.sub("", model_id)

    def wanted_settings(self) -> list[tuple[str, str]]:
        return []

    def send_compaction(self, focus: str) -> None:
        self.send_prompt(f"/compress {focus}".strip())

    def on_turn_end(self, reply: Json) -> None:
        if self.turn.is_compaction and reply.get("stopReason") == "end_turn":
            self.compacted()
        super().on_turn_end(reply)

    def _hand_over_steers(self, respond: Responder) -> None:
        """Qwen asks for them after each batch of calls."""
        held = [] if self.interrupted else self.turn.steers.in_state("held")
        items = [{"content": content_blocks(each.message.text, each.message.images)} for each in held]
        respond({"items": items, "hasQueuedPrompt": False})
        for steer in held:
            self.took(steer)

    def on_notification(self, method: str, params: Json) -> bool:
        meta, kind = obj(params, "update", "_meta"), string(params, "update", "sessionUpdate")
        if self.active and (usage := obj(meta, "usage")):
            self.spend(count(usage, "inputTokens"), count(usage, "outputTokens"))
        if kind in ("agent_message_chunk", "agent_thought_chunk") and meta.get("parentToolCallId"):
            return True  # A subagent's words are no part of the answer.
        if kind == "agent_message_chunk" and meta.get("qwenDiscreteMessage"):
            self.inform(string(params, "update", "content", "text"))
            return True
        return super().on_notification(method, params) or method.startswith(("qwen/", "craft/"))

    def on_refused(self, reason: str) -> None:
        """Qwen drops the whole turn at a refusal. Every other agent is told why and goes on, so Qwen is too."""
        if self.active:
            self.say_after_turn(f"{reason} Go on with the task.")

    def pass_on_words(self, text: str) -> None:
        """They are part of the reason."""

    def on_permission(self, update: Json, reply: Reply, cli_id: object) -> None:
        is_subagent = string(update, "_meta", "toolName") == "agent"
        if is_subagent and not self.parent_of(update) and dig(update, "rawInput", "run_in_background") is not False:
            tool_id = string(update, "toolCallId")
            self.start_tool(tool_id, self.describe(update))
            self.update_tool(tool_id, "denied", rule=_BACKGROUND_RULE)
            reply(False, _BACKGROUND_ADVICE)
        else:
            super().on_permission(update, reply, cli_id)

    def parent_of(self, call: Json) -> str | None:
        return call.setdefault("parent", dig(call, "_meta", "parentToolCallId")) or None

    def describe(self, call: Json) -> ToolDescription:
        name, arguments = string(call, "_meta", "toolName"), obj(call, "rawInput")
        if not name:
            return super().describe(call)
        tool = describe(TOOLS, name, arguments)
        if name == "agent" and (arguments.get("isolation") or arguments.get("working_dir")):
            tool = tool._replace(call=tool.call._replace(kind="other"))
        return tool._replace(diff=super().describe(call).diff or tool.diff)

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        if method == "craft/drainMidTurnQueue":
            self._hand_over_steers(respond)
            return True
        questions = objs(params, "toolCall", "rawInput", "questions")
        if method != "session/request_permission" or not questions:
            return super().on_request(method, params, respond)

        def done(answers: list[str] | None) -> None:
            outcome = {"outcome": "selected", "optionId": "proceed_once"} if answers else {"outcome": "cancelled"}
            respond({"outcome": outcome, "answers": {str(number): each for number, each in enumerate(answers or [])}})

        asked = [(string(q, "question"), [string(option, "label") for option in objs(q, "options")]) for q in questions]
        self.ask_each(asked, done, respond.id)
        return True
