"""Describes the items of a Codex turn as tool calls."""

import re
import shlex

from ...model.calls import Call
from ...model.json_values import Json, obj, objs, string, strings
from ..tools import ToolDescription, unified

_SYSTEM_SHELL = re.compile(r"((/usr(/local)?|/opt/homebrew)?/bin/)?(ba|z|da)?sh")


def describe_command(source: Json) -> ToolDescription:
    """The command inside Codex's `bash -lc '…'`."""
    command = string(source, "command")
    try:
        argv = shlex.split(command)
    except ValueError:
        argv = []
    if len(argv) == 3 and _SYSTEM_SHELL.fullmatch(argv[0]) and argv[1] in ("-lc", "-c"):
        command = argv[2]
    return ToolDescription(
        Call("bash", "exec_command", command, cwd=string(source, "cwd")), command, {"command": command}
    )


def describe_patch(changes: list[Json]) -> ToolDescription:
    paths, diffs = [], []
    for change in changes:
        path, body, how = string(change, "path"), string(change, "diff"), string(change, "kind", "type")
        paths += [path, *strings(change, "kind", "move_path")]
        whole = {"add": ("", body), "delete": (body, "")}.get(how)
        diffs.append(unified(path, *whole) if whole else f"--- {path}\n+++ {paths[-1]}\n{body}")
    return ToolDescription(Call("edit", "apply_patch", paths=tuple(paths)), ", ".join(paths), {}, "\n".join(diffs))


def describe_mcp(server: str, tool: str, arguments: Json) -> ToolDescription:
    return ToolDescription(Call("mcp", f"mcp__{server}__{tool}", f"{server}/{tool}"), f"{server}/{tool}", arguments)


def describe_mcp_approval(request: Json) -> ToolDescription:
    """Older versions name the tool only in their question. Without a name, a deny with a pattern cannot be checked."""
    in_question = re.search(r'run tool "(.+)"\?$', string(request, "message"))
    name = string(request, "_meta", "tool_name") or (in_question[1] if in_question else "")
    tool = describe_mcp(string(request, "serverName"), name, {})
    return tool if name else tool._replace(call=tool.call._replace(target=""))


def describe_item(item: Json) -> ToolDescription | None:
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
