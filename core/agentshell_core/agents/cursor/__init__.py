"""Cursor."""

from collections.abc import Mapping
from pathlib import Path

from ..adapter import Adapter, folder_from
from ..mcp import McpSupport
from .driver import CursorDriver
from .launch import launch, rate


def _home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "", ".cursor")


ADAPTER = Adapter(
    "cursor",
    "Cursor",
    launch,
    CursorDriver,
    rate,
    ("model", "effort", "resume", "add_dirs", "trust_workspace"),
    executable="cursor-agent",
    bin_variable="CURSOR_AGENT_BIN",
    prompt_via="stdin",
    install="see https://cursor.com/cli",
    sign_in="cursor-agent login",
    reopen=("--resume={}",),
    lists_models=True,
    instruction_files=(".cursorrules",),
    settings_files=(".cursor", ".cursorignore"),
    status_arguments=("status",),
    untrusted_marker="Workspace Trust Required",
    skills_folder=lambda env: _home(env) / "skills",
    mcp=McpSupport(lambda env: [_home(env) / "mcp.json"]),
)
