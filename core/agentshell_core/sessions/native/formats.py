"""The JSON Lines formats of Claude Code, Codex, Copilot and Pi, each read one line at a time."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...agents import claude, codex, copilot, pi
from ...agents.tools import Described, describe
from ...events import Event, Prompt, Text, Thinking, Tool
from ...loose import Json, content_text, dig, first_string, obj, objs, parse, plain, string

_INJECTED = re.compile(
    r"<(system[-_]reminder|environment_context|user_instructions|INSTRUCTIONS|local-command-\w+|command-\w+|ide_\w+"
    r"|task-notification|current_datetime|turn_aborted|skill|subagent_notification)\b[^>]*>.*?</\1>"
    r"|\A# AGENTS\.md instructions[^\n]*|\A\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)


class Facts(NamedTuple):
    session_id: str = ""
    cwd: str = ""
    model: str = ""
    is_subagent: bool = False


class Outcome(NamedTuple):
    """Of a tool call that an earlier line described."""

    id: str
    output: str
    failed: bool = False


Item = Facts | Event | Outcome


def prompt(text: str) -> Iterator[Item]:
    """The user's own words, without the context that a CLI injects."""
    if words := _INJECTED.sub("", text).strip():
        yield Prompt(words)


def call(tool_id: str, tool: Described) -> Tool:
    kind, name = tool.call.kind, tool.call.name
    return Tool(tool_id, kind, name, tool.title, "running", input=plain(tool.input), diff=tool.diff, todos=tool.todos)


def _parts(parts: list[Json], tools: dict[str, str]) -> Iterator[Item]:
    for part in parts:
        if thought := string(part, "thinking"):
            yield Thinking(thought)
        elif text := string(part, "text"):
            yield Text(text)
        elif part.get("type") in ("tool_use", "toolCall"):
            arguments = obj(part, "input") or obj(part, "arguments")
            yield call(string(part, "id"), describe(tools, string(part, "name"), arguments))


def read_claude(line: Json) -> Iterator[Item]:
    if line.get("isSidechain") or line.get("isMeta") or line.get("isCompactSummary"):
        return
    message = obj(line, "message")
    yield Facts(cwd=string(line, "cwd"), model=string(message, "model").replace("<synthetic>", ""))
    if line.get("type") == "assistant":
        yield from _parts(objs(message, "content"), claude.TOOLS)
    elif line.get("type") == "user":
        for part in objs(message, "content"):
            if part.get("type") == "tool_result":
                yield Outcome(
                    string(part, "tool_use_id"), content_text(part.get("content")), bool(part.get("is_error"))
                )
        yield from prompt(content_text(message.get("content")))


def read_codex(line: Json) -> Iterator[Item]:
    item = obj(line, "payload")
    match line.get("type"), item.get("type"):
        case "session_meta", _:
            yield Facts(string(item, "id"), string(item, "cwd"), is_subagent="subagent" in obj(item, "source"))
        case "turn_context", _:
            yield Facts(model=string(item, "model"))
        case "response_item", "message" if item.get("role") == "user":
            yield from prompt(content_text(item.get("content")))
        case "response_item", "message" if item.get("role") == "assistant":
            yield Text(content_text(item.get("content")))
        case "response_item", "reasoning" if summary := content_text(item.get("summary")):
            yield Thinking(summary)
        case "response_item", "function_call" | "custom_tool_call":
            arguments = parse(string(item, "arguments")) or {"input": string(item, "input")}
            yield call(string(item, "call_id"), describe(codex.TOOLS, string(item, "name"), arguments))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            output = content_text(item.get("output"))
            yield Outcome(string(item, "call_id"), output, bool(re.search(r"exited with code [1-9]", output[:300])))


def read_copilot(line: Json) -> Iterator[Item]:
    data = obj(line, "data")
    match None if line.get("agentId") else line.get("type"):
        case "session.start":
            yield Facts(string(data, "sessionId"), string(data, "context", "cwd"), string(data, "selectedModel"))
        case "user.message":
            yield from prompt(string(data, "content"))
        case "assistant.message":
            yield Facts(model=string(data, "model"))
            yield from _parts([{"thinking": data.get("reasoningText")}, {"text": data.get("content")}], {})
        case "tool.execution_start":
            yield call(
                string(data, "toolCallId"), copilot.describe_call(string(data, "toolName"), data.get("arguments"))
            )
        case "tool.execution_complete":
            output = first_string(data.get("result") or data.get("error"), "content", "message")
            yield Outcome(string(data, "toolCallId"), output, not data.get("success"))


def read_pi(line: Json) -> Iterator[Item]:
    message = obj(line, "message")
    match line.get("type"), message.get("role"):
        case "session", _:
            yield Facts(string(line, "id"), string(line, "cwd"))
        case "model_change", _:
            yield Facts(model=f"{string(line, 'provider')}/{string(line, 'modelId')}")
        case "message", "user":
            yield from prompt(content_text(message.get("content")))
        case "message", "assistant":
            yield from _parts(objs(message, "content"), pi.TOOLS)
        case "message", "toolResult":
            yield Outcome(
                string(message, "toolCallId"), content_text(dig(message, "content")), bool(message.get("isError"))
            )


class Format(NamedTuple):
    read: Callable[[Json], Iterator[Item]]
    home_variable: str
    home: str
    pattern: str


FORMATS = {
    "claude": Format(read_claude, "CLAUDE_CONFIG_DIR", ".claude", "projects/*/*.jsonl"),
    "codex": Format(read_codex, "CODEX_HOME", ".codex", "sessions/*/*/*/rollout-*.jsonl"),
    "copilot": Format(read_copilot, "COPILOT_HOME", ".copilot", "session-state/*/events.jsonl"),
    "pi": Format(read_pi, "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/*/*.jsonl"),
}
