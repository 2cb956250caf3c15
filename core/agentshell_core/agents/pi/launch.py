"""How a request becomes Pi's command line."""

from pathlib import Path

from ...model.request import Request
from ..adapter import Launch, flags, settings_file

_GATE = Path(__file__).with_name("gate.js")


def launch(request: Request) -> Launch:
    options = {
        "--mode": "rpc",
        "--approve" if request.trust_workspace else "--no-approve": True,
        "--extension": _GATE,
        "--model": request.model,
        "--thinking": request.effort,
        "--fork" if request.fork and not request.fork_at else "--session": request.resume,
        "--no-session": request.ephemeral,
        "--exclude-tools": None if request.policy.permits("web_search") else "web_search",
        "--no-tools": request.policy.toolless,
    }
    # Its own option for instructions would take the place of the user's APPEND_SYSTEM.md.
    files = {settings_file("pi.md", request.instructions): request.instructions} if request.instructions else {}
    return Launch(flags(options), {"AGENTSHELL_PI_INSTRUCTIONS": str(next(iter(files), ""))}, files)
