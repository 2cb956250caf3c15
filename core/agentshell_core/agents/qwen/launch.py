"""How a request becomes Qwen Code's command line."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from ...model import jsonc
from ...model.errors import UsageError
from ...model.json_values import Json, obj, strings
from ...model.request import Request
from ...system.files import read_text
from ..adapter import Launch, flags, folder_from, settings_file
from .driver import TOOLS, UNCLASSIFIED_TOOLS
from .rules import has_helpers

_VARIABLE = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_START_HELPERS = ("agent", "workflow", "team_create", "create_sub_session")
_MEMORY_HELPERS = ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill")
_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


def home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "QWEN_HOME", ".qwen")


def _settings(request: Request, system_file: Path) -> Json:
    """By itself Qwen never asks about reading, nor about what its settings allow. Its `ask` list has no wildcard.

    The list goes into a copy of the machine's own settings, whose place ours take.
    """
    try:
        settings = jsonc.loads(read_text(system_file)) if system_file.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{system_file} is not valid JSON: {error}") from None
    policy, permissions = request.policy, obj(settings, "permissions")
    acting = [name for name, kind in TOOLS.items() if kind not in ("note", "todo", "question")]
    removed = [] if policy.permits("web_search") else ["web_search"]
    if policy.toolless:
        removed = [*TOOLS, *UNCLASSIFIED_TOOLS, "cron_list", "record_artifact"]
    if not has_helpers(policy):
        removed += _START_HELPERS
        settings["memory"] = obj(settings, "memory") | dict.fromkeys(_MEMORY_HELPERS, False)
    ask = [*strings(permissions, "ask"), *acting, *UNCLASSIFIED_TOOLS, "mcp__*"]
    return settings | {"permissions": permissions | {"ask": ask, "deny": strings(permissions, "deny") + removed}}


def launch(request: Request) -> Launch:
    system_file = Path(request.env.get(_VARIABLE) or f"{_FOLDER}/settings.json")
    text = json.dumps(_settings(request, system_file))
    ours = settings_file("qwen.json", text)
    defaults = request.env.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH") or system_file.with_name("system-defaults.json")
    options = {"--acp": True, "--approval-mode": "default", "--model": request.model, "--add-dir": request.add_dirs}
    options["--append-system-prompt"] = request.instructions
    return Launch(flags(options), {_VARIABLE: str(ours), "QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults)}, {ours: text})
