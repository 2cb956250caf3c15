"""Builds Pi's command line for a request."""

import os
import re
from pathlib import Path

from ...model.json_values import string
from ...model.request import Request
from ..adapter import Launch, flags, folder_from, settings_file
from ..trust.declarations import parse_json
from ..trust.finding import read_file

_GATE = Path(__file__).with_name("gate.js")


def _users_session_folder(request: Request) -> str | None:
    """Return where the user keeps sessions, if an untrusted repository could move them.

    Pi reads the project's `sessionDir` before it looks at `--no-approve`.
    """
    if not request.trust.withholds_settings or request.env.get("PI_CODING_AGENT_SESSION_DIR"):
        return None
    home = folder_from(request.env, "PI_CODING_AGENT_DIR", ".pi/agent")
    users_settings = parse_json(read_file(home / "settings.json") or b"")
    name = re.sub(r"[/\\:]", "-", os.path.realpath(request.cwd).removeprefix("/"))
    return string(users_settings, "sessionDir") or str(home / "sessions" / f"--{name}--")


def launch(request: Request) -> Launch:
    """Return the launch for a request."""
    trust_option = "--approve" if request.trust_workspace else "--no-approve"
    # A fork at an earlier turn opens the old session, and the driver then forks it.
    session_option = "--fork" if request.fork and not request.fork_at else "--session"
    options = {
        "--mode": "rpc",
        trust_option: True,
        "--extension": _GATE,
        "--model": request.model,
        "--thinking": request.effort,
        session_option: request.resume,
        "--session-dir": _users_session_folder(request),
        "--no-session": request.ephemeral,
        "--exclude-tools": None if request.policy.permits("web_search") else "web_search",
        "--no-tools": request.policy.toolless,
    }
    # Our extension adds the instructions. Pi's own option would take the place of the user's APPEND_SYSTEM.md.
    env = {"AGENTSHELL_PI_INSTRUCTIONS": ""}
    files = {}
    if request.instructions:
        instructions_file = settings_file("pi.md", request.instructions)
        files[instructions_file] = request.instructions
        env["AGENTSHELL_PI_INSTRUCTIONS"] = str(instructions_file)
    return Launch(flags(options), env, files)
