"""Describes a tool call from its name and arguments. The CLIs have a few different names for the same argument."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ..model.calls import Call, Replacement, Search
from ..model.events import Todo
from ..model.json_values import Json, first_string, objs, string, strings
from ..model.result import ToolKind
from .edits import diff_of, replacements_in, replacements_in_patch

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
_GLOB_KEYS = ("glob", "include", "include_pattern")
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^\s,])+")  # A space or a comma divides globs, except within braces.
_PATH_IN_PATCH = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE)
_TODO_STATES: dict[str, Literal["in_progress", "completed"]] = {
    "inprogress": "in_progress",
    "completed": "completed",
    "done": "completed",
}


ToolTable = dict[str, ToolKind | Literal["search"]]


class ToolDescription(NamedTuple):
    """A tool call in two forms: `call` is what the rules judge, and the rest is what the user sees."""

    call: Call
    title: str
    input: Json
    diff: str | None = None
    todos: list[Todo] | None = None
    replacements: tuple[Replacement, ...] = ()

    def with_call(self, **changes: Any) -> "ToolDescription":
        """Return a copy in which these fields of `call` are changed."""
        return self._replace(call=self.call._replace(**changes))

    def with_replacements(self, replacements: tuple[Replacement, ...]) -> "ToolDescription":
        """Return a copy that makes these replacements and has their diff. With none, nothing is changed."""
        if not replacements:
            return self
        diff = "\n".join(map(diff_of, replacements))
        return self._replace(diff=diff or None, replacements=replacements)


class Question(NamedTuple):
    """A question for the user. If its options are explained, `descriptions` has a text for each."""

    title: str
    options: list[str]
    descriptions: Sequence[str] = ()


def kinds(**names: str) -> ToolTable:
    """Build a table from tool name to kind, given as kind="Name Name". `search` is a read of whole folders."""
    table = {name: kind for kind, listed in names.items() for name in listed.split()}
    return msgspec.convert(table, ToolTable)


def todos(entries: list[Json]) -> list[Todo]:
    """Convert the entries of any CLI's to-do list."""
    converted = []
    for entry in entries:
        text = first_string(entry, "content", "step", "subject", "title", "description")
        status = string(entry, "status").replace("_", "").lower()
        converted.append(Todo(text, _TODO_STATES.get(status, "pending")))
    return converted


def todo_update(tool_name: str, entries: list[Json]) -> ToolDescription:
    """Describe a new to-do list as a call, for a CLI that reports the list by itself."""
    return ToolDescription(Call("todo", tool_name), "To do", {}, todos=todos(entries))


def labelled_questions(questions: list[Json]) -> list[Question]:
    """Convert the arguments of a CLI's question tool."""
    converted = []
    for question in questions:
        options = objs(question, "options")
        labels = [string(option, "label") for option in options]
        descriptions = [string(option, "description") for option in options]
        converted.append(Question(string(question, "question"), labels, descriptions if any(descriptions) else ()))
    return converted


def describe(table: ToolTable, name: str, arguments: Json, mcp: str = "") -> ToolDescription:
    """Describe a call of the named tool. `mcp` is `server/tool` if the CLI has said that this is an MCP tool."""
    if not mcp and name.startswith("mcp__"):
        mcp = name.removeprefix("mcp__").replace("__", "/", 1)
    if mcp:
        return ToolDescription(Call("mcp", name, mcp), mcp, arguments)

    kind = table.get(name, "other")
    if kind == "bash":
        return _describe_command(name, arguments)
    if kind == "edit":
        return _describe_edit(name, arguments)
    if kind == "read" or kind == "search":
        return _describe_read(name, arguments, searches=kind == "search")
    if kind in ("web_fetch", "web_search", "mcp"):
        target = first_string(arguments, "url", "query", "server")
        return ToolDescription(Call(kind, name, target), target or name, arguments)
    if kind == "todo":
        return ToolDescription(Call(kind, name), "To do", arguments, todos=todos(objs(arguments, "todos")) or None)

    subject = first_string(arguments, "description", "skill", "name", "question")
    title = f"{name}: {subject}" if subject else name
    return ToolDescription(Call(kind, name), title, arguments)


def paths_in(arguments: Json) -> tuple[str, ...]:
    """Return the paths that a tool's arguments name."""
    return tuple(path for key in _PATH_KEYS for path in strings(arguments, key) if path)


def _describe_command(name: str, arguments: Json) -> ToolDescription:
    # If several keys hold a command, the rules must see them all.
    commands = [string(arguments, key) for key in ("command", "cmd", "CommandLine")]
    command = "\n".join(each for each in commands if each)
    cwd = first_string(arguments, "workdir", "cwd", "directory", "dir_path")
    return ToolDescription(Call("bash", name, command, cwd=cwd), command or name, arguments)


def _describe_edit(name: str, arguments: Json) -> ToolDescription:
    patch = first_string(arguments, "patchText", "patch", "input")
    paths = paths_in(arguments) + tuple(_PATH_IN_PATCH.findall(patch))
    title = ", ".join(paths) or name
    call = Call("edit", name, paths=paths)
    if not patch:
        return ToolDescription(call, title, arguments).with_replacements(replacements_in(title, arguments))
    return ToolDescription(call, title, arguments, patch, replacements=replacements_in_patch(patch))


def _describe_read(name: str, arguments: Json, *, searches: bool) -> ToolDescription:
    paths = paths_in(arguments)
    title_parts = [first_string(arguments, "pattern", "query"), ", ".join(paths)]
    title = " in ".join(part for part in title_parts if part) or name
    call = Call("read", name, paths=paths or (".",))
    if searches:
        call = call._replace(searches=True, search=_search_in(arguments))
    else:
        call = call._replace(paths=call.paths + _folders_of_glob(call.paths[0], string(arguments, "pattern")))
    return ToolDescription(call, title, arguments)


def _folders_of_glob(start: str, pattern: str) -> tuple[str, ...]:
    """Return the folder in which a glob such as `/etc/*` or `../*` lists files, if it leads away from `start`."""
    if not pattern.startswith(("/", "~", "..")):
        return ()
    before_wildcard = re.split(r"[*?\[{]", pattern)[0]
    if pattern.startswith(".."):
        return (f"{start}/{before_wildcard}",)
    return (before_wildcard,)


def _search_in(arguments: Json) -> Search:
    """Describe a search tool's call. Every CLI's is ripgrep or `git grep`, and leaves out what git ignores."""
    pattern = string(arguments, "pattern")
    if not pattern:
        return Search()
    if arguments.get("literal") or arguments.get("fixed_strings"):
        pattern = re.escape(pattern)
    globs = [glob for key in _GLOB_KEYS for text in strings(arguments, key) for glob in _GLOB.findall(text)]
    return Search(
        patterns=(pattern,),
        prints_only_names=string(arguments, "output_mode") in ("files_with_matches", "count"),
        skips_ignored=not arguments.get("no_ignore"),
        only=tuple(glob for glob in globs if not glob.startswith("!")),
        excluded=tuple(glob[1:] for glob in globs if glob.startswith("!")),
    )
