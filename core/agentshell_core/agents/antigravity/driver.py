"""Antigravity, one process a turn. Unverified: written from captured streams, never run against the real CLI."""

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
    _said = False

    def receive(self, message: Json) -> bool:
        event = string(message, "event")
        body = obj(message, event)
        if event == "init":
            self.identify(string(message, "conversation_id"))
            self.saw_model(string(body, "model"))
        elif event == "step_update":
            self._step(body)
        elif event == "result":
            self._result(body)
        return event in ("init", "step_update", "result")

    def _step(self, step: Json) -> None:
        step_id, state = f"step-{count(step, 'step_index')}", step.get("state")
        if step.get("step_type") == "agent_response" and string(step, "text_delta"):
            self._said = True
            self.say(step["text_delta"], step_id)
        elif step.get("step_type") == "tool":
            self.start_tool(step_id, describe(TOOLS, string(step, "tool_name"), obj(step, "tool_info", "parameters")))
            error = string(step, "tool_info", "error", "message")
            if state == "ERROR" or error:
                self.update_tool(step_id, "denied" if re.search("(?i)denied", error) else "failed", output=error)
            elif state == "DONE":
                self.update_tool(step_id, "completed", output=string(step, "tool_info", "output"))

    def _result(self, result: Json) -> None:
        self.identify(string(result, "conversation_id"))
        if not self.request.resume:  # Its figures cover the whole conversation, so a later turn's own are not known.
            usage = obj(result, "usage")
            has_input = count(usage, "input_tokens") is not None
            self.report(
                input_tokens=count(usage, "input_tokens", "cache_read_tokens") if has_input else None,
                output_tokens=count(usage, "output_tokens"),  # They include `thinking_tokens`.
            )
        denied = [first_string(each, "display_name", "action") for each in objs(result, "denied_actions")]
        refusal = f"Antigravity's own settings refused: {', '.join(dict.fromkeys(denied))}." if denied else ""
        self.warn(refusal)
        if not self._said:
            self.say(result.get("response"))
        if result.get("status") != "SUCCESS":
            self.end(
                "failed", string(result, "error") or string(result, "error", "message") or string(result, "status")
            )
        elif refusal and not (self._said or result.get("response") or result.get("structured_output")):
            self.end("failed", f"It gave no answer. {refusal}")
        elif self.request.schema is None:
            self.end("succeeded")
        else:
            value = result.get("structured_output") or parse(string(result, "response")) or None
            self.end("succeeded", structured_output=value)
