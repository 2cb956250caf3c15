"""Builds Pi's command line for a request."""

from pathlib import Path

from ...model.request import Request
from ..adapter import Launch, flags, settings_file

_GATE = Path(__file__).with_name("gate.js")


def launch(request: Request) -> Launch:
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
