"""Copilot."""

from collections.abc import Mapping
from pathlib import Path

from ...model.agents import ABILITIES
from ...model.images import ImageLimits
from ...policy.enforcement import rate_gated
from ..adapter import Adapter, Launch, folder_from
from ..mcp import McpSupport, with_transport_option
from .driver import EFFORTS, CopilotDriver
from .sessions import CopilotSessions, read_line


def _home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "COPILOT_HOME", ".copilot")


ADAPTER = Adapter(
    "copilot",
    "Copilot",
    lambda _: Launch(["--headless", "--stdio", "--no-auto-update"]),
    CopilotDriver,
    rate_gated,
    ("model", "effort", "resume", "fork", "ephemeral", "add_dirs", "trust_workspace"),
    efforts=EFFORTS,
    abilities=tuple(ABILITIES),
    image_limits=ImageLimits(3 * 2**20),
    mark_is_at="start",
    executable="copilot",
    bin_variable="COPILOT_BIN",
    tested_version="1.0.102",
    oldest_version="1.0.89",
    framing="length",
    install="npm install -g @github/copilot",
    sign_in="copilot login",
    reopen=("--resume={}",),
    instruction_files=(".github/copilot-instructions.md", ".github/instructions", ".github/skills"),
    settings_files=(
        ".github/copilot",
        ".github/agents",
        ".github/hooks",
        ".github/extensions",
        ".github/mcp.json",
        ".github/lsp.json",
        ".vscode/mcp.json",
    ),
    skills_folder=lambda env: _home(env) / "skills",
    own_sessions=CopilotSessions(lambda env: (_home(env), "session-state/*/events.jsonl"), read_line),
    mcp=McpSupport(
        lambda env: [_home(env) / "mcp-config.json"], add_arguments=with_transport_option, remove_options=()
    ),
)
