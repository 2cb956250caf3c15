"""Sets Codex up to run against a scripted model."""

import shlex

from ...model.json_values import Json
from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    """Name a model that calls its tools directly, and not from JavaScript."""
    config = f"""model = "gpt-5.4"
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
supports_standalone_web_search = true
"""

    def replace(path: str, old: str, new: str) -> Json:
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return call("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")

    return Rehearsal(
        env={},
        files={".codex/config.toml": config},
        bash=lambda command: call("exec_command", cmd=command),
        read=lambda path: call("exec_command", cmd=shlex.join(["cat", path])),
        replace=replace,
        mcp=lambda server, tool: call(tool) | {"namespace": f"mcp__{server}".replace("-", "_")},
    )
