"""OpenCode, over ACP, with a plugin (gate.js) that shows us every call and every model step."""

import re
from typing import Any

from ...model.json_values import Json, amount, count, first_string, obj, plain, string, strings
from ...model.message import as_command
from ..acp.driver import AcpDriver, content_blocks
from ..steers import Steer
from ..tools import ToolDescription, describe, kinds
from ..turn import Ending, Reply

TOOLS = kinds(
    bash="bash",
    edit="edit write multiedit patch apply_patch",
    read="read glob list lsp",
    search="grep",
    web_fetch="webfetch",
    web_search="websearch codesearch",
    mcp="list_mcp_resources list_mcp_resource_templates read_mcp_resource",
    agent="task",
    todo="todowrite",
    note="todoread skill invalid",
)
_MAX_CUTS = 4  # After a cut connection OpenCode calls the model again, without a pause and without an end.


class OpenCodeDriver(AcpDriver):
    begins_only_when_allowed = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._servers: list[str] | None = None  # Known once the plugin has loaded.
        self._gated: dict[str, ToolDescription] = {}
        self._approved: set[str] = set()
        self._steps: set[str] = set()
        self._finish = ""
        self._cuts = 0
        self._steer_messages: dict[str, Steer] = {}  # By the id of the message that OpenCode has stored for each.
        self._unanswered_calls = 0  # Every `session/prompt` of a turn gets its reply at the end.
        self._has_images = False
        self._summaries: set[str] = set()  # The messages that hold a compaction's summary.
        self._maybe_command = ""  # The prompt, if it starts with a slash.

    def become_ready(self) -> None:
        self.greeting.signed_in = bool(self.greeting.models)  # It lists only those that it has credentials for.
        super().become_ready()

    def send_prompt(self, prompt: str) -> None:
        if self._servers is None:
            self.end("failed", "OpenCode did not load agentshell's plugin, so no rule would hold. Is --pure set?")
        else:
            self._gated, self._finish, self._cuts = {}, "", 0
            self._maybe_command = prompt.strip() if prompt.strip().startswith("/") else ""
            self._has_images, self._steer_messages = bool(self.turn.images), {}
            super().send_prompt(prompt)

    def prompt_again(self, text: str) -> None:
        self._unanswered_calls = 1
        super().prompt_again(text)

    def send_steer(self, steer: Steer) -> None:
        def refused(_: str) -> None:
            self.declined(steer)
            self.on_turn_end({"stopReason": "end_turn"})

        self._unanswered_calls += 1
        self._has_images |= bool(steer.message.images)
        params = {"sessionId": self.session_id, "prompt": content_blocks(steer.message.text, steer.message.images)}
        self.call("session/prompt", params, self.on_turn_end, refused)

    def _note_stored_prompt(self, message_id: str, text: str) -> None:
        unstored = [steer for steer in self.turn.steers.in_state("sent") if steer not in self._steer_messages.values()]
        if steer := next((each for each in unstored if each.message.text.strip() == text.strip()), None):
            self._steer_messages[message_id] = steer

    def _took_steers_up_to(self, message_id: str) -> None:
        """A model call answers the newest prompt, and sees those before it too. Ids rise with time."""
        for stored, steer in sorted(self._steer_messages.items(), key=lambda each: each[0]):
            if stored <= message_id:
                self.took(steer)
        self.open_for_steering()

    def _has_command(self, name: str) -> bool:
        return name == "compact" or any(command.name == name for command in self.greeting.commands or ())

    def warn_of_unknown_command(self, name: str) -> None:
        """It may list its commands only after the first prompt, so the warning waits until it has dropped one."""

    def pass_on_words(self, text: str) -> None:
        """They went with the verdict."""

    def on_turn_end(self, reply: Json) -> None:
        """The reply's usage is the last model call's alone, and it calls a broken-off answer `end_turn`."""
        self._unanswered_calls -= 1
        if self._unanswered_calls > 0 and reply.get("stopReason") == "end_turn":
            return
        text, self._maybe_command = self._maybe_command, ""
        goes_on = reply.get("stopReason") == "end_turn" and not self.interrupted
        if goes_on and text and not self._finish and not self._has_command(text.split()[0][1:]):
            if command := as_command(text):
                super().warn_of_unknown_command(command[0])
            self.prompt_again(f"\N{ZERO WIDTH SPACE}{text}")  # It drops an unknown command, and trims any other space.
        elif goes_on and (unanswered := self.turn.steers.in_state("sent")):  # It stored them just as it ended.
            for steer in unanswered:
                self.took(steer)
            self.prompt_again("Answer my last message.")
        elif reply.get("stopReason") == "end_turn" and self._finish in ("length", "unknown", "other", "error"):
            self.end("failed", f"The model's answer broke off before its end (finish reason: {self._finish}).")
        else:
            super().on_turn_end({"stopReason": reply.get("stopReason")})

    def on_cost(self, cost: Json) -> None:
        """Taken from the plugin's steps, which cover subagents too."""

    def _describe(self, name: str, arguments: Json) -> ToolDescription:
        for server in sorted(self._servers or [], key=len, reverse=True):
            prefix = re.sub(r"[^\w-]", "_", server) + "_"
            if name.startswith(prefix) and name not in TOOLS:
                return describe(TOOLS, name, arguments, f"{server}/{name.removeprefix(prefix)}")
        return describe(TOOLS, name, arguments)

    def describe(self, call: Json) -> ToolDescription:
        tool = self._gated.get(string(call, "toolCallId"))
        tool = tool or self._describe(string(call, "firstTitle"), obj(call, "rawInput"))
        return tool._replace(diff=string(call, "rawOutput", "metadata", "diff") or tool.diff)

    def exit_code(self, update: Json) -> int | None:
        return count(obj(update, "rawOutput", "metadata"), "exit")

    def on_permission(self, update: Json, reply: Reply, cli_id: object) -> None:
        """OpenCode's own settings ask about a call that has been through the gate already."""
        if string(update, "toolCallId") in self._approved:
            reply(True, "")
        else:
            self.gate(string(update, "toolCallId"), super().describe(update), reply, cli_id=cli_id)

    def on_notification(self, method: str, params: Json) -> bool:
        if not method.startswith("_agentshell/"):
            if self._summaries and string(params, "update", "messageId") in self._summaries:
                return True
            return super().on_notification(method, params)
        tool_id, parent = string(params, "callID"), string(params, "parent")
        match method.partition("/")[2]:
            case "ready":
                self._servers = strings(params, "mcp")
            case "gate":
                self._gate(tool_id, params, parent)
            case "model" if self.active:
                self.saw_model(string(params, "model"), helper=bool(params.get("helper")))
            case "prompt":
                self._note_stored_prompt(string(params, "id"), string(params, "text"))
            case "answering" if self.active:
                self._took_steers_up_to(string(params, "prompt"))
            case "call" if self._has_images and params.get("seesImages") is False:
                self._has_images = False
                self.warn("In OpenCode's settings this model takes no images, so it has not seen yours.")
            case "retry":
                self.retrying(string(params, "message"), amount(params, "wait"))
            case "summary":
                self._summaries.add(string(params, "id"))
            case "compacted":
                self.compacted()
            case "step" if self.active and string(params, "id") not in self._steps:  # A fork replays old steps.
                self._step(params, parent)
            case "tool" if (status := string(params, "state", "status")) in ("completed", "error"):
                output = first_string(params["state"], "output", "error")
                has_failed = status == "error" or count(obj(params, "state", "metadata"), "exit")
                self.update_tool(tool_id, "failed" if has_failed else "completed", output=output)
        return True

    def _gate(self, tool_id: str, params: Json, parent: str) -> None:
        def reply(allowed: bool, text: str) -> None:
            if allowed:
                self._approved.add(tool_id)
            self.notify("_agentshell/verdict", {"id": plain(params.get("id")), "allow": allowed, "message": text})

        self._gated[tool_id] = self._describe(string(params, "tool"), obj(params, "args"))
        self.gate(tool_id, self._gated[tool_id], reply, parent)

    def _step(self, step: Json, parent: str) -> None:
        self._steps.add(string(step, "id"))
        self._finish = self._finish if parent else string(step, "reason")
        self._cuts = self._cuts + 1 if step.get("reason") == "unknown" else 0
        if self._cuts >= _MAX_CUTS:
            self.conclude(Ending("failed", f"The model's answer broke off {_MAX_CUTS} times in a row.", runaway=True))
        elif self._cuts and not parent:
            self.retrying("")
        tokens = obj(step, "tokens") | obj(step, "tokens", "cache")
        if count(tokens, "input", "read", "write", "output"):
            # A model without a price in OpenCode's catalogue costs 0, which means unknown.
            cost = amount(step, "cost") or None
            self.spend(count(tokens, "input", "read", "write"), count(tokens, "output", "reasoning"), cost)
            self.report(context_used=None if parent else count(tokens, "total"))
