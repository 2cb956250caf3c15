"""Gemini CLI, over ACP. Its calls carry no arguments, so what they do is read from their titles and places."""

import re
from typing import Any

from ...model.calls import Call
from ...model.json_values import Json, content_text, count, dig, objs, string
from ..acp.driver import AcpDriver
from ..tools import ToolDescription, kinds

TOOLS = kinds(
    bash="run_shell_command",
    edit="write_file replace",
    read="read_file list_directory glob",
    search="grep_search read_many_files",
    web_fetch="web_fetch",
    web_search="google_web_search",
    mcp="list_mcp_resources read_mcp_resource",
    agent="invoke_agent",
    todo="write_todos",
    note="update_topic activate_skill list_background_processes read_background_output get_internal_docs",
    plan="enter_plan_mode exit_plan_mode",
)
_NAMED_BY_THEIR_FILE = ("write_file", "replace", "read_file")
_DIRECTORY = re.compile(r"\[in (.+?)\](?: \(| \[|$)", re.DOTALL)
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d+)s\.\.\.", re.DOTALL)
_NO_SUBJECT = "****\n"  # Each chunk is a whole thought, which starts with its subject in bold.
_URL = re.compile(r"https?://[^\s\"]+")


class GeminiDriver(AcpDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._has_finished_a_call = False  # Since it last said or did anything.
        self._may_be_command = False

    def model_name(self, model_id: str) -> str:
        return "" if model_id.startswith("auto") else model_id

    def wanted_settings(self) -> list[tuple[str, str]]:
        return []

    def prompt_again(self, text: str) -> None:
        self._has_finished_a_call, self._may_be_command = False, text.lstrip().startswith(("/", "$"))
        super().prompt_again(text)

    def pass_on_words(self, text: str) -> None:
        self.say_after_turn(text)

    def count_tokens(self, usage: Json) -> None:
        """Its input includes what was cached."""
        if count(usage, "totalTokens"):
            self.spend(count(usage, "inputTokens"), count(usage, "outputTokens", "thoughtTokens"))

    def on_turn_end(self, reply: Json) -> None:
        """It also says `end_turn` when the model's answer was blocked, empty or malformed."""
        used = [self.model_name(string(each, "model")) for each in objs(reply, "_meta", "quota", "model_usage")]
        self.saw_model(next(filter(None, used), ""))
        ran_a_command = self._may_be_command and not count(reply.get("usage"), "totalTokens")
        if reply.get("stopReason") == "end_turn" and not (self._has_finished_a_call or ran_a_command):
            self.count_tokens(reply.get("usage", {}))
            self.end("failed", "The model's answer was blocked, or broke off before its end.")
        else:
            super().on_turn_end(reply)

    def on_notification(self, method: str, params: Json) -> bool:
        kind, text = string(params, "update", "sessionUpdate"), string(params, "update", "content", "text")
        if kind == "agent_message_chunk" and text.startswith("[MODE_UPDATE] "):
            return True
        if kind == "agent_thought_chunk" and self.active:
            if retry := _RETRY.fullmatch(text):
                self.retrying(retry[1], float(retry[2]) * 1000)
            elif dig(params, "update", "_meta", "retry"):
                self.retrying("")
            else:
                self.think(text.removeprefix(_NO_SUBJECT) + "\n")
            return True
        if self.interrupted and string(params, "update", "status") == "completed":
            return True  # It says that of a command that it has cancelled.
        if kind in ("usage_update", "agent_message_chunk", "tool_call", "tool_call_update"):
            self._has_finished_a_call = kind == "usage_update"
        return super().on_notification(method, params)

    def describe(self, call: Json) -> ToolDescription:
        usual, title = super().describe(call), string(call, "title")
        name = string(call, "toolCallId").partition("__")[0]
        if server := string(call, "_meta", "gemini-cli", "mcp", "server_name"):
            target = f"{server}/{string(call, '_meta', 'gemini-cli', 'mcp', 'tool_name')}"
            return usual._replace(call=Call("mcp", name, target), title=target)
        kind = TOOLS.get(name, "mcp" if name.startswith("mcp_") else "other")
        if kind == "bash":
            if "explanation" not in call:  # Later updates replace it with the output.
                call["explanation"] = content_text([part.get("content") for part in objs(call, "content")])
            directory = _DIRECTORY.match(call["explanation"])
            return usual._replace(call=Call(kind, name, title, cwd=directory[1] if directory else ""), title=title)
        if kind == "search":  # It does not say where, but cannot leave its workspace.
            return usual._replace(call=Call("read", name, paths=(".", *self.request.add_dirs), searches=True))
        if kind == "web_fetch":
            urls = _URL.findall(title)
            is_whole = len(urls) == 1 and not title.endswith('..."')
            return usual._replace(call=Call(kind, name, urls[0] if is_whole else ""))
        paths = usual.call.paths or (() if name == "read_file" else (".",) if kind == "read" else ())
        if name in _NAMED_BY_THEIR_FILE:
            title = ", ".join(paths)
        return usual._replace(call=Call(kind, name, paths=paths), title=title or name)
