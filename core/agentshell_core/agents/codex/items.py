"""Describes the items of a Codex turn as tool calls."""

import re
import shlex

from ...model.calls import Call
from ...model.json_values import Json, obj, objs, string, strings
from ..edits import unified
from ..tools import ToolDescription

_MARK = ": agentshell; "  # hook.py puts this before a command.
_SYSTEM_SHELL = re.compile(r"((/usr(/local)?|/opt/homebrew)?/bin/)?(ba|z|da)?sh")


def describe_command(source: Json) -> ToolDescription:
    """Describe a command, without the `bash -lc '…'` that Codex wraps around it, and without our hook's mark."""
    command = string(source, "command")
    try:
        argv = shlex.split(command)
    except ValueError:
        argv = []
    if len(argv) == 3 and _SYSTEM_SHELL.fullmatch(argv[0]) and argv[1] in ("-lc", "-c"):
        command = argv[2].removeprefix(_MARK)
    return ToolDescription(
        Call("bash", "exec_command", command, cwd=string(source, "cwd")), command, {"command": command}
    )


def describe_patch(changes: list[Json]) -> ToolDescription:
    """Describe a patch that adds, deletes, changes or moves files."""
    paths = []
    diffs = []
    for change in changes:
        path = string(change, "path")
        paths.append(path)
        paths += strings(change, "kind", "move_path")
        # For an added or deleted file this is its whole text, and otherwise the hunks.
        body = string(change, "diff")
        match string(change, "kind", "type"):
            case "add":
                diffs.append(unified(path, "", body))
            case "delete":
                diffs.append(unified(path, body, ""))
            case _:
                diffs.append(f"--- {path}\n+++ {paths[-1]}\n{body}")
    return ToolDescription(Call("edit", "apply_patch", paths=tuple(paths)), ", ".join(paths), {}, "\n".join(diffs))


def describe_mcp(server: str, tool: str, arguments: Json) -> ToolDescription:
    return ToolDescription(Call("mcp", f"mcp__{server}__{tool}", f"{server}/{tool}"), f"{server}/{tool}", arguments)


def describe_mcp_approval(request: Json) -> ToolDescription:
    """Describe the MCP call that Codex asks us to approve."""
    name = string(request, "_meta", "tool_name")
    if not name:
        # Older versions name the tool only in their question.
        in_question = re.search(r'run tool "(.+)"\?$', string(request, "message"))
        if in_question:
            name = in_question[1]
    tool = describe_mcp(string(request, "serverName"), name, {})
    if not name:
        # An empty target tells the rules that a deny with a pattern cannot be checked.
        return tool.with_call(target="")
    return tool


def describe_item(item: Json) -> ToolDescription | None:
    """Describe an item as a tool call, or return None if it is something else."""
    match item.get("type"):
        case "commandExecution":
            return describe_command(item)
        case "fileChange":
            return describe_patch(objs(item, "changes"))
        case "mcpToolCall":
            return describe_mcp(string(item, "server"), string(item, "tool"), obj(item, "arguments"))
        case "webSearch":
            return ToolDescription(Call("web_search", "web_search"), string(item, "query") or "web search", {})
        case "imageView":
            return ToolDescription(Call("read", "view_image"), string(item, "path"), {})
        case "imageGeneration":
            return ToolDescription(Call("other", "image_generation"), "Generate an image", {})
        case "sleep":
            return ToolDescription(Call("note", "sleep"), "Sleep", {})
        case "collabAgentToolCall":
            title = ": ".join(filter(None, [string(item, "tool"), string(item, "prompt")]))
            return ToolDescription(Call("agent", string(item, "tool")), title, {})
    return None
