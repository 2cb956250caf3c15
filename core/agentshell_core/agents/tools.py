"""Describes a tool call from its input. The CLIs name the same arguments in a few ways."""

import difflib
import re
from typing import Literal, NamedTuple

import msgspec

from ..model.calls import Call
from ..model.events import Todo
from ..model.json_values import Json, first_string, objs, string, strings
from ..model.result import ToolKind

_PATH_KEYS = (
    "file_path",
    "filePath",
    "notebook_path",
    "path",
    "paths",
    "target_file",
    "dir_path",
    "TargetFile",
    "AbsolutePath",
)
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE)
_STATES: dict[str, Literal["in_progress", "completed"]] = {
    "inprogress": "in_progress",
    "completed": "completed",
    "done": "completed",
}
_MAX_DIFFED = 200_000


ToolTable = dict[str, ToolKind | Literal["search"]]


class ToolDescription(NamedTuple):
    call: Call
    title: str
    input: Json
    diff: str | None = None
    todos: list[Todo] | None = None


def kinds(**names: str) -> ToolTable:
    """A table from tool name to kind, written as kind="Name Name". `search` is a read of whole folders."""
    table = {name: kind for kind, listed in names.items() for name in listed.split()}
    return msgspec.convert(table, ToolTable)


def unified(path: str, old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    if len(old) + len(new) > _MAX_DIFFED:  # difflib is quadratic at worst.
        return "\n".join([f"--- {path}", f"+++ {path}", *(f"-{x}" for x in before), *(f"+{x}" for x in after)])
    return "\n".join(difflib.unified_diff(before, after, path, path, lineterm=""))


def todos(entries: list[Json]) -> list[Todo]:
    return [
        Todo(
            first_string(entry, "content", "step", "subject", "title", "description"),
            _STATES.get(string(entry, "status").replace("_", "").lower(), "pending"),
        )
        for entry in entries
    ]


def _edit_diff(path: str, arguments: Json) -> str | None:
    parts = []
    for edit in objs(arguments, "edits") or [arguments]:
        old = first_string(edit, "old_string", "oldString", "old_str", "oldText")
        new = first_string(edit, "new_string", "newString", "new_str", "newText", "content", "file_text", "new_source")
        parts.append(unified(path, old, new))
    return "\n".join(parts) or None


def describe(table: ToolTable, name: str, arguments: Json, mcp: str = "") -> ToolDescription:
    """`mcp` is `server/tool`, where the CLI has said that this is an MCP tool."""
    if not mcp and name.startswith("mcp__"):
        mcp = name.removeprefix("mcp__").replace("__", "/", 1)
    kind: ToolKind | Literal["search"] = "mcp" if mcp else table.get(name, "other")
    paths = tuple(path for key in _PATH_KEYS for path in strings(arguments, key) if path)
    if kind == "bash":
        command = "\n".join(filter(None, (string(arguments, key) for key in ("command", "cmd", "CommandLine"))))
        cwd = first_string(arguments, "workdir", "cwd", "directory", "dir_path")
        return ToolDescription(Call(kind, name, command, cwd=cwd), command or name, arguments)
    if kind == "edit":
        patch = first_string(arguments, "patchText", "patch", "input")
        paths += tuple(_PATCHED.findall(patch))
        title = ", ".join(paths) or name
        return ToolDescription(Call(kind, name, paths=paths), title, arguments, patch or _edit_diff(title, arguments))
    if kind == "read" or kind == "search":
        title = " in ".join(filter(None, [first_string(arguments, "pattern", "query"), ", ".join(paths)])) or name
        return ToolDescription(Call("read", name, paths=paths or (".",), searches=kind == "search"), title, arguments)
    if kind in ("web_fetch", "web_search", "mcp"):
        target = mcp or first_string(arguments, "url", "query", "server")
        return ToolDescription(Call(kind, name, target), target or name, arguments)
    if kind == "todo":
        return ToolDescription(Call(kind, name), "To do", arguments, todos=todos(objs(arguments, "todos")) or None)
    about = first_string(arguments, "description", "skill", "name", "question")
    return ToolDescription(Call(kind, name), f"{name}: {about}" if about else name, arguments)
