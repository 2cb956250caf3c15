"""Finds the commands that the user has told Codex to run unasked. Those never reach our gate."""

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
    """Return a note that names a rules file which lets commands skip our gate, if there is one."""
    if request.policy.bans("bash") or request.policy.toolless:
        return None
    cwd = Path(request.cwd)
    project_folders = [folder / ".codex" for folder in (cwd, *cwd.parents)]
    for folder in (home(env), *project_folders):
        for path in sorted(folder.glob("rules/*.rules")):
            if not os.access(path, os.R_OK):
                continue
            rules = path.read_text(errors="replace").split("prefix_rule")[1:]
            if not all(_RESTRICTS.search(rule) for rule in rules):
                return f"commands that {path} allows run without asking"
    return None
