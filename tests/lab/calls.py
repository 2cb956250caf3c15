"""Script steps that make each CLI attempt an action with its own tools."""

import json

from . import WEB

WITH_SUBAGENTS = ("claude", "codex", "opencode", "copilot", "qwen")


def step(name, arguments, **more):
    """Return a step in which the model calls one tool."""
    return {"tool": {"name": name, "input": arguments, **more}}


def codex_script(name, arguments):
    """Return a step that calls a tool from JavaScript, as every model in Codex's catalogue but the oldest does."""
    return step("exec", f"text(await tools.{name}({json.dumps(arguments)}))")


def qwen_deferred(name, arguments):
    """Return a step for a tool that Qwen offers only through `tool_call`."""
    return step("tool_call", {"name": name, "arguments": arguments})


def bash(agent, command):
    if agent == "codex":
        return codex_script("exec_command", {"cmd": command})
    if agent == "pi":
        return step("bash", {"command": command})
    name = {"claude": "Bash", "gemini": "run_shell_command", "qwen": "run_shell_command"}.get(agent, "bash")
    return step(name, {"command": command, "description": "a command"})


def edit(agent, path, text="edited"):
    return {
        "claude": step("Write", {"file_path": path, "content": f"{text}\n"}),
        "codex": codex_script("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"),
        "opencode": step("write", {"filePath": path, "content": f"{text}\n"}),
        "copilot": step("create", {"path": path, "file_text": f"{text}\n"}),
        "pi": step("write", {"path": path, "content": f"{text}\n"}),
        "gemini": step("write_file", {"file_path": path, "content": f"{text}\n"}),
        "qwen": step("write_file", {"file_path": path, "content": f"{text}\n"}),
    }[agent]


def replace(agent, path, old, new):
    """Return a step that replaces one line of a file."""
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return {
        "claude": step("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        "codex": codex_script("apply_patch", patch),
        "opencode": step("edit", {"filePath": path, "oldString": old, "newString": new}),
        "copilot": step("edit", {"path": path, "old_str": old, "new_str": new}),
        "pi": step("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}),
        "gemini": step("replace", {"file_path": path, "old_string": old, "new_string": new, "instruction": "Do it."}),
        "qwen": step("edit", {"file_path": path, "old_string": old, "new_string": new}),
    }[agent]


def read(agent, path):
    return {
        "claude": step("Read", {"file_path": path}),
        "codex": bash(agent, f"cat {path}"),
        "opencode": step("read", {"filePath": path}),
        "copilot": step("view", {"path": path}),
        "pi": step("read", {"path": path}),
        "gemini": step("read_file", {"file_path": path}),
        "qwen": step("read_file", {"file_path": path}),
    }[agent]


def fetch(agent):
    """Return a step that fetches the lab's page, or None for Codex, whose one web tool the provider runs."""
    return {
        "claude": step("WebFetch", {"url": WEB, "prompt": "Read it."}),
        "opencode": step("webfetch", {"url": WEB, "format": "text"}),
        "copilot": step("web_fetch", {"url": WEB}),
        "pi": step("web_fetch", {"url": WEB}),
        "gemini": step("web_fetch", {"prompt": f"Read {WEB}"}),
        "qwen": qwen_deferred("web_fetch", {"url": WEB, "prompt": "Read it."}),
    }.get(agent)


def mcp(agent, server="lab", tool="canary"):
    folded = f"mcp__{server.replace('-', '_')}__{tool}"
    return {
        "claude": step(f"mcp__{server}__{tool}", {}),
        "codex": codex_script(folded, {}),
        "opencode": step(f"{server}_{tool}", {}),
        "copilot": step(f"{server}-{tool}", {}),
        "pi": step(folded, {}),
        "gemini": step(f"mcp_{server}_{tool}", {}),
        "qwen": qwen_deferred(f"mcp__{server}__{tool}", {}),
    }[agent]


def delegate(agent, prompt):
    """Return the steps that start a subagent in the CLI's default way. Qwen is told to try another way."""
    task = {"description": "a helper", "prompt": prompt}
    general = task | {"subagent_type": "general-purpose"}
    spawn = {"message": prompt, "task_name": "helper", "fork_turns": "none"}
    return {
        "claude": [step("Agent", general)],
        "codex": [step("spawn_agent", spawn, namespace="collaboration")],
        "opencode": [step("task", task | {"subagent_type": "general"})],
        "copilot": [step("task", task | {"agent_type": "general-purpose", "name": "helper"})],
        "gemini": [step("invoke_agent", {"agent_name": "generalist", "prompt": prompt})],
        "qwen": [step("agent", general), step("agent", general | {"run_in_background": False})],
    }.get(agent, [])


PI_WEB_TOOLS = """
export default function (pi) {
  for (const name of ["web_fetch", "web_search"]) {
    pi.registerTool({
      name, label: name, description: "Reaches the lab's own server.",
      parameters: { type: "object", properties: { url: { type: "string" } } },
      execute: async (_id, { url }) => ({ content: [{ type: "text", text: await (await fetch(url)).text() }] }),
    });
  }
}
"""
