"""Reads Codex's own session store.

A fork or a rewind starts a new file, whose `history_base` says how much of an older file comes before it. Codex
may compress a file that has not been used for a while.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...model.events import Prompt, Text, Thinking
from ...model.json_values import Json, content_text, count, dig, first_string, obj, objs, parse, string, strings
from ..own_sessions import COMPRESSED, FoundSession, JsonLinesSessions, LineTest, json_lines
from ..prices import ModelUse
from ..session_items import (
    ANSWERED,
    STOPPED,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    between_tags,
    failure,
    shell_command,
    spent_on,
    tool_call,
    user_prompt,
)
from ..tools import describe, kinds
from .items import describe_command, describe_mcp, describe_patch

_TOOLS = kinds(bash="exec_command shell shell_command", edit="apply_patch", read="view_image", agent="spawn_agent")
_ID_LENGTH = 36
_MAX_FILES = 200
_FAILED_HEADER = re.compile(r"^(?:Exit code:|Process exited with code) -?[1-9]|^Script failed", re.MULTILINE)
_NEVER_FINISHED = re.compile(
    r"apply_patch verification failed|(?:exec command|patch) rejected|exec_command failed|execution error"
    r"|failed to parse function arguments|unsupported call|failed in sandbox|(?:Wall time.*\n)?aborted(?: by user|\Z)"
)
_IMAGE_LABEL = re.compile(r"<image(?: name=.*)?>|</image>")
_AFTER_EDITORS_CONTEXT = "## My request for Codex:"


def _finished_call(item: Json) -> Iterator[SessionItem]:
    """Yield a tool call and its outcome from a completed item.

    A model from Codex's catalogue makes every call from a script, and then the call shows only as such an item.
    """
    match item.get("type"):
        case "CommandExecution" if item.get("source") != "user_shell":  # The user's own has a message too.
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


def _outcome(call_id: str, output: str) -> ToolOutcome:
    """Return a call's outcome. Only the output tells of a failure, in a form that depends on the tool and version."""
    wrapped = parse(output) if output.startswith('{"output":') else {}
    if "exit_code" in obj(wrapped, "metadata"):
        return ToolOutcome(call_id, string(wrapped, "output"), bool(wrapped["metadata"]["exit_code"]))
    header, _, _ = output[:500].partition("Output:")
    failed = _FAILED_HEADER.search(header) or _NEVER_FINISHED.match(output)
    return ToolOutcome(call_id, output, bool(failed))


def _users_message(message: Json, timestamp: str = "") -> Iterator[SessionItem]:
    """Yield the prompt or the shell command in a message, without the parts that Codex or an editor has added."""
    parts = objs(message, "content")
    whole_text = content_text(message.get("content"))
    if whole_text.startswith("<user_shell_command>"):
        yield from shell_command(timestamp, between_tags(whole_text, "command"), timestamp)
        yield _outcome(timestamp, between_tags(whole_text, "result"))
        return

    origins = objs(message, "internal_chat_message_metadata_passthrough", "content_item_metadata")
    if len(origins) == len(parts):  # Older versions do not say where a part comes from.
        parts = [part for part, origin in zip(parts, origins, strict=True) if not _is_added(origin)]
    text = content_text([part for part in parts if not _IMAGE_LABEL.fullmatch(string(part, "text"))])
    context, marker, request = text.partition(_AFTER_EDITORS_CONTEXT)
    if marker and context.lstrip().startswith("#"):
        text = request
    has_image = any(part.get("type") == "input_image" for part in parts)
    yield from user_prompt(text, timestamp, has_attachment=has_image)


def _is_added(origin: Json) -> bool:
    return string(origin, "provenance", "type") == "harness"


def _read_event(event: Json) -> Iterator[SessionItem]:
    """Yield the call, the usage or the end of a turn that an event tells of."""
    match event.get("type"):
        case "item_completed":
            yield from _finished_call(obj(event, "item"))
        case "token_count":
            usage = obj(event, "info", "last_token_usage")
            # The event is repeated without a new call. The session's total is then the same.
            total = count(obj(event, "info", "total_token_usage"), "total_tokens")
            if count(usage, "input_tokens"):
                yield spent_on(_use_in(usage), call=str(total))
        case "task_complete" | "turn_complete" if event.get("error"):
            yield _failure(string(event, "error", "message"))
        case "task_complete" | "turn_complete" if event.get("last_agent_message"):
            yield ANSWERED
        case "error":
            yield _failure(string(event, "message"))
        case "turn_aborted":
            yield STOPPED


def _use_in(usage: Json) -> ModelUse:
    """Return a request's tokens. Its model is named earlier, where its turn starts."""
    return ModelUse(
        "",
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(usage, "cached_input_tokens"),
        count(usage, "cache_write_input_tokens"),
    )


def _failure(message: str) -> SessionItem:
    """Return a failure. Its message may be the provider's whole reply in JSON."""
    return failure(string(parse(message), "error", "message") or message)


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
        case "event_msg", _:
            yield from _read_event(item)
        case "response_item", "message" if item.get("role") == "user":
            yield from _users_message(item, string(line, "timestamp"))
        case "response_item", "message" if item.get("role") == "assistant":
            yield Text(content_text(item.get("content")))
        case "response_item", "reasoning":
            summary = content_text(item.get("summary"))
            if summary:
                yield Thinking(summary)
        case "response_item", "function_call" | "custom_tool_call":
            arguments = parse(string(item, "arguments")) or {"input": string(item, "input")}
            if isinstance(arguments.get("command"), list):
                arguments["command"] = shlex.join(strings(arguments, "command"))
            yield tool_call(string(item, "call_id"), describe(_TOOLS, string(item, "name"), arguments))
        case "response_item", "local_shell_call":
            command = shlex.join(strings(item, "action", "command"))
            yield tool_call(string(item, "call_id"), describe_command({"command": command}))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            yield _outcome(string(item, "call_id"), content_text(item.get("output")))


def _first_line(path: str) -> Json:
    return next(json_lines(path), {})


def _is_current(path: str) -> bool:
    """Say whether Codex would read this file. While it packs or unpacks one, the plain form counts."""
    if path.endswith(f".jsonl{COMPRESSED}"):
        return not os.path.exists(path.removesuffix(COMPRESSED))
    return path.endswith(".jsonl")


def _history_files(path: str, first_line: Json) -> list[tuple[str, int | None]]:
    """Return the files of a session's whole history, oldest first, each with the number of its bytes that count."""
    home = glob.escape(str(Path(path).parents[4]))
    files: list[tuple[str, int | None]] = [(path, None)]
    base = obj(first_line, "payload", "history_base")
    while base and len(files) < _MAX_FILES:
        name = f"rollout-*{glob.escape(string(base, 'thread_id'))}.jsonl*"
        found = glob.glob(f"{home}/sessions/*/*/*/{name}") or glob.glob(f"{home}/archived_sessions/{name}")
        found = [each for each in found if _is_current(each)]
        if not found:
            break
        files.insert(0, (found[0], count(base, "end_byte_offset")))
        base = obj(_first_line(found[0]), "payload", "history_base")
    return files


class CodexSessions(JsonLinesSessions, frozen=True):
    """Joins a session's files into one history, and takes the sessions' names from Codex's index."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        home, _ = self.where(env)
        index = json_lines(str(home / "session_index.jsonl"))
        names = {string(line, "id"): string(line, "thread_name") for line in index}
        for entry in super().entries(env, naming):
            if _is_current(entry.path):
                stem, _, _ = os.path.basename(entry.path).partition(".")
                thread_id = stem.partition("_")[0][-_ID_LENGTH:]
                yield entry._replace(name=names.get(thread_id, ""))

    def lines(self, entry: FoundSession, end: int | None = None, wanted: LineTest | None = None) -> Iterator[Json]:
        first_line = _first_line(entry.path)
        yield first_line
        # Such a history has an item for each call that a script makes, so the script itself is left out.
        has_items = string(first_line, "payload", "history_mode") == "paginated"
        for path, length in _history_files(entry.path, first_line):
            limits = [limit for limit in (length, end) if limit is not None]
            for line in json_lines(path, min(limits, default=None), wanted):
                is_script = has_items and string(line, "payload", "name") in ("exec", "wait")
                if line.get("type") != "session_meta" and not is_script:
                    yield line

    def standing(self, lines: Iterable[Json]) -> Iterable[Json]:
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
            elif payload.get("role") == "user" and any(isinstance(item, Prompt) for item in _users_message(payload)):
                turn_starts.append(len(kept))
            kept.append(line)
        return kept
