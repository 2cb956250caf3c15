"""Closes the two ways in which Codex acts without asking us.

A command that one of the user's rule files allows runs unasked, and outside Codex's sandbox. And Codex opens any
image unasked. So it gets a hook of ours, hook.py, which makes each command one that no rule allows, and keeps it to the
workspace's images. The rules that forbid a command still hold.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...model.request import Request
from ...system.files import project_root
from ..adapter import folder_from

HOOK_SCRIPT = str(Path(__file__).with_name("hook.py"))
_RESTRICTS = re.compile(r"decision\s*=\s*[\"'](prompt|forbidden)")
_ALLOWS_ANY_SCRIPT = re.compile(r"""\[\s*["'](\S*/)?(ba|z|da)?sh["']\s*(,\s*["']-l?c["']\s*)?,?\s*\]""")


def home(env: Mapping[str, str]) -> Path:
    return folder_from(env, "CODEX_HOME", ".codex")


def _allowing_rules(request: Request, env: Mapping[str, str]) -> Iterator[tuple[Path, str]]:
    """Yield the text of each rule that lets a command run unasked, after the path of its file."""
    if request.policy.bans("bash") or request.policy.toolless:
        return
    cwd = Path(request.cwd)
    project_folders = [folder / ".codex" for folder in (cwd, *cwd.parents)]
    for folder in (home(env), Path("/etc/codex"), *project_folders):
        for path in sorted(folder.glob("rules/*.rules")):
            if not path.is_file() or not os.access(path, os.R_OK):
                continue
            for rule in path.read_text(errors="replace").split("prefix_rule")[1:]:
                if not _RESTRICTS.search(rule):
                    yield path, rule


def allowing_file(request: Request) -> str:
    """Return the path of a rule file that allows some command, or nothing if there is none."""
    for path, _ in _allowing_rules(request, request.env):
        return str(path)
    return ""


def loophole(request: Request, env: Mapping[str, str]) -> str | None:
    """Return a note if a rule allows the shell itself with any script. Our hook cannot make such a line ask."""
    for path, rule in _allowing_rules(request, env):
        if _ALLOWS_ANY_SCRIPT.search(rule):
            return f"{path} allows any shell script, which then runs without asking"
    return None


def hook_setting(request: Request, *, marks_commands: bool) -> str:
    """Return the value of Codex's `-c` option that installs our hook."""
    image_folders = ["/"]
    if request.policy.access != "full":
        image_folders = [project_root(request.cwd), *map(os.path.realpath, request.add_dirs)]
    matcher = "view_image"
    if marks_commands:
        matcher += "|Bash"
    command = json.dumps(shlex.join([sys.executable, "-I", "-S", HOOK_SCRIPT, *image_folders]), ensure_ascii=False)
    return f'hooks.PreToolUse=[{{matcher="{matcher}",hooks=[{{type="command",command={command}}}]}}]'
