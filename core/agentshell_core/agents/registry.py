"""The agents that exist without any config."""

import sys
from pathlib import Path

from ..policy.enforcement import rate_gated
from . import acp, antigravity, claude, codex, copilot, cursor, opencode, pi
from .adapter import Adapter, Agent

CLIS = {
    module.ADAPTER.protocol: module.ADAPTER for module in (claude, codex, opencode, copilot, pi, cursor, antigravity)
}
PROTOCOLS: dict[str, Adapter] = CLIS | {"acp": acp.ADAPTER}
ALIASES = {"claude_code": "claude", "copilot_cli": "copilot"}


_DEMO = Adapter(
    "demo",
    "Scripted demo",
    acp.ADAPTER.launch,
    acp.AcpDriver,
    rate_gated,  # It asks before every call.
    ("model", "resume", "fork", "ephemeral", "add_dirs", "trust_workspace"),
    tested_version="built in",
)
_DEMO_COMMAND = (sys.executable, "-I", str(Path(__file__).parents[1] / "demo" / "agent.py"))
BUILT_IN = {name: Agent(name, adapter) for name, adapter in CLIS.items()} | {
    "demo": Agent("demo", _DEMO, _DEMO_COMMAND)
}
