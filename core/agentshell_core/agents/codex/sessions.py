"""Reads Codex's own session store.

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
    """Yield a tool call and its outcome from a completed item.

    A model from Codex's catalogue makes every call from a script, and then the call shows only as such an item.
    """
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
    failed = item.get("status") != "completed" or bool(item.get("exit_code"))
    yield ToolOutcome(string(item, "id"), output, failed)


def _is_helper_session(meta: Json) -> bool:
    """Return whether Codex started this session itself, for a subagent or for its own upkeep."""
    if obj(meta, "source").keys() & {"subagent", "internal"}:
        return True
    return meta.get("thread_source") in ("subagent", "memory_consolidation", "guardian_review")


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line of a session's file adds to the conversation."""
    item = obj(line, "payload")
    match line.get("type"), item.get("type"):
        case "session_meta", _:
            yield SessionFacts(string(item, "id"), string(item, "cwd"), is_subagent=_is_helper_session(item))
        case "turn_context", _:
            yield SessionFacts(model=string(item, "model"))
        case "event_msg", "item_completed":
            yield from _finished_call(obj(item, "item"))
        case "response_item", "message" if item.get("role") == "user":
            yield from user_prompt(content_text(item.get("content")), string(line, "timestamp"))
        case "response_item", "message" if item.get("role") == "assistant":
            yield Text(content_text(item.get("content")))
        case "response_item", "reasoning":
            summary = content_text(item.get("summary"))
            if summary:
                yield Thinking(summary)
        case "response_item", "function_call" | "custom_tool_call":
            arguments = parse(string(item, "arguments")) or {"input": string(item, "input")}
            yield tool_call(string(item, "call_id"), describe(_TOOLS, string(item, "name"), arguments))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            output = content_text(item.get("output"))
            failed = bool(re.search(r"exited with code [1-9]", output[:300]))
            yield ToolOutcome(string(item, "call_id"), output, failed)


def _first_line(path: str) -> Json:
    return next(json_lines(path, end=HEAD_BYTES), {})


def _history_files(path: str, first_line: Json) -> list[tuple[str, int | None]]:
    """Return the files of a session's whole history, oldest first, each with the number of its bytes that count."""
    home = glob.escape(str(Path(path).parents[4]))
    files: list[tuple[str, int | None]] = [(path, None)]
    base = obj(first_line, "payload", "history_base")
    while base and len(files) < _MAX_FILES:
        name = f"rollout-*{glob.escape(string(base, 'thread_id'))}.jsonl"
        found = glob.glob(f"{home}/sessions/*/*/*/{name}") or glob.glob(f"{home}/archived_sessions/{name}")
        if not found:
            break
        files.insert(0, (found[0], count(base, "end_byte_offset")))
        base = obj(_first_line(found[0]), "payload", "history_base")
    return files


def _without_rollbacks(lines: Iterable[Json]) -> list[Json]:
    """Drop the turns that were rewound. Older versions rewind by adding a line that says how many to drop."""
    kept: list[Json] = []
    turn_starts: list[int] = []
    for line in lines:
        payload = obj(line, "payload")
        if payload.get("type") == "thread_rolled_back":
            turns_to_drop = min(count(payload, "num_turns") or 0, len(turn_starts))
            for _ in range(turns_to_drop):
                start = turn_starts.pop()
                del kept[start:]
        elif payload.get("role") == "user" and any(user_prompt(content_text(payload.get("content")))):
            turn_starts.append(len(kept))
        kept.append(line)
    return kept


class CodexSessions(JsonLinesSessions):
    """Joins a session's files into one history, and takes the sessions' names from Codex's index."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        home, _ = self.where(env)
        index = json_lines(str(home / "session_index.jsonl"))
        names = {string(line, "id"): string(line, "thread_name") for line in index}
        for entry in super().entries(env, naming):
            thread_id = Path(entry.path).stem.partition("_")[0][-_ID_LENGTH:]
            yield entry._replace(name=names.get(thread_id, ""))

    def lines(self, entry: FoundSession, *, head_only: bool, holding: bytes) -> Iterable[Json]:
        first_line = _first_line(entry.path)
        files = _history_files(entry.path, first_line)
        # Such a history has an item for each call that a script makes, so the script itself is left out.
        has_items = string(first_line, "payload", "history_mode") == "paginated"

        def history() -> Iterator[Json]:
            yield first_line
            for path, length in files:
                end = min(length or HEAD_BYTES, HEAD_BYTES) if head_only else length
                for line in json_lines(path, end=end, holding=holding):
                    is_script = has_items and string(line, "payload", "name") in ("exec", "wait")
                    if line.get("type") != "session_meta" and not is_script:
                        yield line

        if head_only or holding:
            return history()
        return _without_rollbacks(history())
