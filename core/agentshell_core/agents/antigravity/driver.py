"""The driver for Antigravity, which runs one process for each turn.

It is unverified: it was written from captured streams, and has never run against the real CLI.
"""

import re

from ...model.json_values import Json, count, first_string, obj, objs, parse, string
from ..driver import Driver
from ..tools import describe, kinds

TOOLS = kinds(
    bash="run_command",
    edit="write_to_file replace_file_content multi_replace_file_content",
    read="view_file list_dir find_by_name",
    search="grep_search",
    web_fetch="read_url_content",
    web_search="search_web",
)


class AntigravityDriver(Driver):
    """Turns Antigravity's JSON lines into events. It sends nothing, since Antigravity cannot be answered."""

    _has_streamed_text = False

    def receive(self, message: Json) -> bool:
        event = string(message, "event")
        body = obj(message, event)
        if event == "init":
            self.identify(string(message, "conversation_id"))
            self.saw_model(string(body, "model"))
        elif event == "step_update":
            self._on_step(body)
        elif event == "result":
            self._on_result(body)
        return event in ("init", "step_update", "result")

    def _on_step(self, step: Json) -> None:
        step_id = f"step-{count(step, 'step_index')}"
        state = step.get("state")
        if step.get("step_type") == "agent_response" and string(step, "text_delta"):
            self._has_streamed_text = True
            self.say(step["text_delta"], step_id)
        elif step.get("step_type") == "tool":
            self.start_tool(step_id, describe(TOOLS, string(step, "tool_name"), obj(step, "tool_info", "parameters")))
            error = string(step, "tool_info", "error", "message")
            if re.search("(?i)denied", error):
                self.update_tool(step_id, "denied", output=error)
            elif state == "ERROR" or error:
                self.update_tool(step_id, "failed", output=error)
            elif state == "DONE":
                self.update_tool(step_id, "completed", output=string(step, "tool_info", "output"))

    def _on_result(self, result: Json) -> None:
        self.identify(string(result, "conversation_id"))
        # Its figures cover the whole conversation, so a later turn's own are not known.
        if not self.request.resume:
            self._report_tokens(obj(result, "usage"))

        refusal = ""
        denied = [first_string(each, "display_name", "action") for each in objs(result, "denied_actions")]
        if denied:
            refusal = f"Antigravity's own settings refused: {', '.join(dict.fromkeys(denied))}."
            self.warn(refusal)
        if not self._has_streamed_text:
            self.say(result.get("response"))

        has_answered = self._has_streamed_text or result.get("response") or result.get("structured_output")
        if result.get("status") != "SUCCESS":
            reason = string(result, "error") or string(result, "error", "message") or string(result, "status")
            self.end("failed", reason)
        elif refusal and not has_answered:
            self.end("failed", f"It gave no answer. {refusal}")
        elif self.request.schema is None:
            self.end("succeeded")
        else:
            value = result.get("structured_output") or parse(string(result, "response")) or None
            self.end("succeeded", structured_output=value)

    def _report_tokens(self, usage: Json) -> None:
        input_tokens = None
        if count(usage, "input_tokens") is not None:
            input_tokens = count(usage, "input_tokens", "cache_read_tokens")
        # Its output tokens include `thinking_tokens`.
        self.report(input_tokens=input_tokens, output_tokens=count(usage, "output_tokens"))
