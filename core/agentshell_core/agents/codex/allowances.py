"""The commands that the user has told Codex to run unasked. Those never reach our gate."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ...model.request import Request
from ..adapter import folder_from

_RESTRICTS = re.compile(r"decision\s*=\s*[\"'](prompt|forbidden)")


def home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "CODEX_HOME", ".codex")


def loophole(request: Request, env: Mapping[str, str]) -> str | None:
    if request.policy.bans("bash") or request.policy.toolless:
        return None
    project_folders = (folder / ".codex" for folder in (Path(request.cwd), *Path(request.cwd).parents))
    for folder in (home(env), *project_folders):
        for path in sorted(folder.glob("rules/*.rules")):
            rules = path.read_text(errors="replace").split("prefix_rule")[1:] if os.access(path, os.R_OK) else []
            if not all(map(_RESTRICTS.search, rules)):
                return f"commands that {path} allows run without asking"
    return None
