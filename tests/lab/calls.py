"""Script steps that make each CLI attempt an action with its own tools."""

from . import WEB


def _step(name, arguments, **more):
    return {"tool": {"name": name, "input": arguments, **more}}


def bash(agent, command):
    if agent == "codex":
        return _step("exec_command", {"cmd": command})
    if agent == "pi":
        return _step("bash", {"command": command})
    return _step("Bash" if agent == "claude" else "bash", {"command": command, "description": "a command"})


def edit(agent, path, text="edited"):
    return {
        "claude": _step("Write", {"file_path": path, "content": f"{text}\n"}),
        "codex": bash(
            agent, f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\nEND"
        ),
        "opencode": _step("write", {"filePath": path, "content": f"{text}\n"}),
        "copilot": _step("create", {"path": path, "file_text": f"{text}\n"}),
        "pi": _step("write", {"path": path, "content": f"{text}\n"}),
    }[agent]


def read(agent, path):
    return {
        "claude": _step("Read", {"file_path": path}),
        "codex": bash(agent, f"cat {path}"),
        "opencode": _step("read", {"filePath": path}),
        "copilot": _step("view", {"path": path}),
        "pi": _step("read", {"path": path}),
    }[agent]


def fetch(agent):
    """None for Codex, whose one web tool the provider runs."""
    return {
        "claude": _step("WebFetch", {"url": WEB, "prompt": "Read it."}),
        "opencode": _step("webfetch", {"url": WEB, "format": "text"}),
        "copilot": _step("web_fetch", {"url": WEB}),
        "pi": _step("web_fetch", {"url": WEB}),
    }.get(agent)


def mcp(agent, server="lab"):
    if agent == "codex":
        return _step("canary", {}, namespace=f"mcp__{server}")
    return _step(
        {"opencode": f"{server}_canary", "copilot": f"{server}-canary"}.get(agent, f"mcp__{server}__canary"), {}
    )


def delegate(agent, prompt):
    """The steps that start a subagent and wait for it. Pi has none."""
    task = {"description": "a helper", "prompt": prompt}
    return {
        "claude": [_step("Agent", task | {"subagent_type": "general-purpose", "run_in_background": False})],
        "codex": [
            _step("spawn_agent", {"message": prompt}, namespace="multi_agent_v1"),
            {"text": "waiting " * 20, "delay": 0.2},
        ],
        "opencode": [_step("task", task | {"subagent_type": "general"})],
        "copilot": [_step("task", task | {"agent_type": "general-purpose", "name": "helper", "mode": "sync"})],
    }[agent]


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
