"""Builds Codex's command line for a request. Most settings are not in it: the driver sends them."""

import json

from ...model.request import Request
from ...system.files import project_root
from ..adapter import Launch
from ..trust.finding import folders_in_reach, main_checkout
from . import allowances
from .hook_messages import ALLOWING_FILE_VARIABLE
from .strict_schema import strict


def _trust_setting(cwd: str, level: str) -> str:
    """Return the setting that gives a level of trust to each folder whose `.codex` Codex may load."""
    folders = [cwd, *map(str, folders_in_reach(cwd)), main_checkout(project_root(cwd))]
    keys = [json.dumps(folder, ensure_ascii=False) for folder in dict.fromkeys(folders)]
    entries = ",".join(f'{key}={{trust_level="{level}"}}' for key in keys)
    return f"projects={{{entries}}}"


def launch(request: Request) -> Launch:
    """Return the launch for a request."""
    if request.schema is not None and not request.best_effort:
        strict(request.schema)  # It raises if Codex cannot take it.
    allowing_file = allowances.allowing_file(request)
    args = ["app-server", "-c", allowances.hook_setting(request, marks_commands=bool(allowing_file))]
    if request.trust_workspace:
        args += ["-c", _trust_setting(request.cwd, "trusted")]
    elif request.trust.withholds_settings:
        # The user may have trusted the folder in Codex itself, which does not notice when the files change.
        args += ["-c", _trust_setting(request.cwd, "untrusted")]
    return Launch(args, {ALLOWING_FILE_VARIABLE: allowing_file})
