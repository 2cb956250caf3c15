"""How a request becomes OpenCode's command line."""

import json
from pathlib import Path

from ...model.errors import UsageError
from ...model.json_values import parse
from ...model.request import Request
from ..adapter import Launch, settings_file

_GATE = Path(__file__).with_name("gate.js")


def launch(request: Request) -> Launch:
    given = request.env.get("OPENCODE_CONFIG_CONTENT", "").strip()
    config = parse(given)
    if not config and given not in ("", "{}"):
        raise UsageError("OPENCODE_CONFIG_CONTENT must be plain JSON, because agentshell adds its plugin to it.")
    config["plugin"] = [*config.get("plugin", []), _GATE.as_uri()]
    files = {settings_file("opencode.md", request.instructions): request.instructions} if request.instructions else {}
    if files:
        config["instructions"] = [*config.get("instructions", []), *map(str, files)]
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    if request.ephemeral:
        env["OPENCODE_DB"] = ":memory:"
    if request.policy.toolless:
        env["OPENCODE_PERMISSION"] = '{"*":"deny"}'
    elif not request.policy.permits("web_search"):
        env["OPENCODE_PERMISSION"] = json.dumps(
            parse(request.env.get("OPENCODE_PERMISSION", "")) | {"websearch": "deny"}
        )
    return Launch(["acp"], env, files)
