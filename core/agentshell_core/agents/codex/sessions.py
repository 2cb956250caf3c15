"""Codex's own session store.

A fork or a rewind starts a new file, whose `history_base` says how much of an older file comes before it.
"""

import glob
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, count, dig, first_string, obj, parse, string, strings
from ..own_sessions import (
    HEAD_BYTES,
    FoundSession,
    JsonLinesSessions,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    json_lines,
    tool_call,
    user_prompt,
)
from ..tools import describe, kinds
from .items import describe_command, describe_mcp, describe_patch

_TOOLS = kinds(bash="exec_command shell shell_command", edit="apply_patch", read="view_image", agent="spawn_agent")
_ID_LENGTH = 36
_MAX_FILES = 200


def _finished_call(item: Json) -> Iterator[SessionItem]:
    """With a catalogue model every call is made from a script, and shows only as such an item."""
    match item.get("type"):
        case "CommandExecution":
            tool = describe_command({"command": shlex.join(strings(item, "command"))})
        case "FileChange":
            changes = [
                {"path": path, "kind": change, "diff": first_string(change, "unified_diff", "content")}
                for path, change in obj(item, "changes").items()
            ]
            tool = describe_patch(changes)
        case "McpToolCall":
            tool = describe_mcp(string(item, "server"), string(item, "tool"), obj(item, "arguments"))
        case _:
            return
    output = first_string(item, "aggregated_output", "stdout") or content_text(dig(item, "result", "content"))
    yield tool_call(string(item, "id"), tool)
    yield ToolOutcome(string(item, "id"), output, item.get("status") != "completed" or bool(item.get("exit_code")))


def read_line(line: Json) -> Iterator[SessionItem]:
    item = obj(line, "payload")
    match line.get("type"), item.get("type"):
        case "session_meta", _:
            is_helper = bool(obj(item, "source").keys() & {"subagent", "internal"})
            is_helper |= item.get("thread_source") in ("subagent", "memory_consolidation", "guardian_review")
            yield SessionFacts(string(item, "id"), string(item, "cwd"), is_subagent=is_helper)
        case "turn_context", _:
            yield SessionFacts(model=string(item, "model"))
        case "event_msg", "item_completed":
            yield from _finished_call(obj(item, "item"))
        case "response_item", "message" if item.get("role") == "user":
            yield from user_prompt(content_text(item.get("content")), string(line, "timestamp"))
        case "response_item", "message" if item.get("role") == "assistant":
            yield Text(content_text(item.get("content")))
        case "response_item", "reasoning" if summary := content_text(item.get("summary")):
            yield Thinking(summary)
        case "response_item", "function_call" | "custom_tool_call":
            arguments = parse(string(item, "arguments")) or {"input": string(item, "input")}
            yield tool_call(string(item, "call_id"), describe(_TOOLS, string(item, "name"), arguments))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            output = content_text(item.get("output"))
            yield ToolOutcome(string(item, "call_id"), output, bool(re.search(r"exited with code [1-9]", output[:300])))


def _pieces(path: str) -> tuple[Json, list[tuple[str, int | None]]]:
    """A file's first line, and the files of its whole history, oldest first, each with the length that counts."""
    first = line = next(json_lines(path, end=HEAD_BYTES), {})
    pieces: list[tuple[str, int | None]] = [(path, None)]
    home = glob.escape(str(Path(path).parents[4]))
    while (base := obj(line, "payload", "history_base")) and len(pieces) < _MAX_FILES:
        name = f"rollout-*{glob.escape(string(base, 'thread_id'))}.jsonl"
        found = glob.glob(f"{home}/sessions/*/*/*/{name}") or glob.glob(f"{home}/archived_sessions/{name}")
        if not found:
            break
        pieces.insert(0, (found[0], count(base, "end_byte_offset")))
        line = next(json_lines(found[0], end=HEAD_BYTES), {})
    return first, pieces


def _without_rollbacks(lines: Iterable[Json]) -> list[Json]:
    """Older versions rewind by adding a line that says how many turns to drop."""
    kept: list[Json] = []
    turn_starts: list[int] = []
    for line in lines:
        payload = obj(line, "payload")
        if payload.get("type") == "thread_rolled_back":
            for _ in range(min(count(payload, "num_turns") or 0, len(turn_starts))):
                del kept[turn_starts.pop() :]
        elif payload.get("role") == "user" and any(user_prompt(content_text(payload.get("content")))):
            turn_starts.append(len(kept))
        kept.append(line)
    return kept


class CodexSessions(JsonLinesSessions):
    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        index = json_lines(str(self.where(env)[0] / "session_index.jsonl"))
        names = {string(line, "id"): string(line, "thread_name") for line in index}
        for entry in super().entries(env, naming):
            thread_id = Path(entry.path).stem.partition("_")[0][-_ID_LENGTH:]
            yield entry._replace(name=names.get(thread_id, ""))

    def lines(self, entry: FoundSession, *, head_only: bool, holding: bytes) -> Iterable[Json]:
        first, pieces = _pieces(entry.path)
        has_items = string(first, "payload", "history_mode") == "paginated"

        def history() -> Iterator[Json]:
            yield first
            for path, length in pieces:
                end = min(length or HEAD_BYTES, HEAD_BYTES) if head_only else length
                for line in json_lines(path, end=end, holding=holding):
                    is_script = has_items and string(line, "payload", "name") in ("exec", "wait")
                    if line.get("type") != "session_meta" and not is_script:
                        yield line

        return history() if head_only or holding else _without_rollbacks(history())
