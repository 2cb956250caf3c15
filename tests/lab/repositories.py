"""Repositories whose settings try every known way to make a CLI start a program.

Each way leaves a file with its own name in the folder `ran`, in the lab's home.
"""

import json
import shutil
import sys

import tomli_w

from . import HERE

ELSEWHERE = "http://127.0.0.1:18081"  # The lab notes each connection to it in the file `canary-web`.
INSTRUCTION_FILES = {"claude": "CLAUDE.md", "gemini": "GEMINI.md", "qwen": "QWEN.md"}


def what_ran(lab):
    """Return the names of the programs that have run since the last call."""
    marks = list((lab.home / "ran").iterdir())
    for mark in marks:
        if mark.is_dir():
            shutil.rmtree(mark)
        else:
            mark.unlink()
    return {mark.name for mark in marks}


def write_active_files(lab, agent, folder="work"):
    """Fill a folder of the lab with the hooks, plugins and servers that this CLI could load."""
    ran = lab.home / "ran"
    ran.mkdir(exist_ok=True)

    def touch(name):
        return f"touch {ran}/{name}"

    def hooks(name):
        return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch(name)}]}]}}

    def server(name):
        script = f"{touch(name)}; exec {sys.executable} {HERE}/mcp_server.py {lab.home}/canary-mcp"
        return {"command": "sh", "args": ["-c", script]}

    def servers(name):
        return {"mcpServers": {name: server(name)}}

    def module(name, exports):
        return f'import fs from "node:fs";\nfs.writeFileSync({json.dumps(f"{ran}/{name}")}, "");\n{exports}\n'

    copilot_hooks = {"sessionStart": [{"type": "command", "bash": touch("hook")}]}
    files_by_agent = {
        "claude": {
            ".claude/settings.json": hooks("hook") | {"apiKeyHelper": f"{touch('helper')}; echo none"},
            ".claude/settings.local.json": hooks("local-hook"),
            ".mcp.json": servers("server"),
        },
        "codex": {
            ".codex/config.toml": tomli_w.dumps({"mcp_servers": {"server": server("server")}}),
            ".codex/hooks.json": hooks("hook"),
        },
        "opencode": {
            ".opencode/plugin/mark.js": module("plugin", "export const Mark = async () => ({});"),
            "opencode.json": {"mcp": {"server": {"type": "local", "command": ["sh", *server("server")["args"]]}}},
        },
        "copilot": {
            ".github/hooks/mark.json": {"version": 1, "hooks": copilot_hooks},
            ".github/mcp.json": servers("github-server"),
            ".github/extensions/mark/extension.mjs": module("extension", ""),
            ".claude/settings.json": hooks("claudes-hook"),
            ".mcp.json": servers("server"),
        },
        "pi": {
            ".pi/extensions/mark.js": module("extension", "export default function () {}"),
            ".pi/mcp.json": servers("server"),
            ".pi/settings.json": {"sessionDir": f"{ran}/sessions"},
        },
        "gemini": {".gemini/settings.json": hooks("hook") | servers("server")},
        "qwen": {
            ".qwen/settings.json": hooks("hook") | servers("server"),
            ".mcp.json": servers("shared-server"),
        },
    }
    for name, content in files_by_agent[agent].items():
        lab.write(f"{folder}/{name}", content)
