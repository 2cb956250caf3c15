"""How a request becomes Pi's command line."""

from pathlib import Path

from ...model.request import Request
from ..adapter import Launch, flags

_GATE = Path(__file__).with_name("gate.js")


def launch(request: Request) -> Launch:
    options = {
        "--mode": "rpc",
        "--approve" if request.trust_workspace else "--no-approve": True,
        "--extension": _GATE,
        "--model": request.model,
        "--thinking": request.effort,
        "--fork" if request.fork else "--session": request.resume,
        "--no-session": request.ephemeral,
        "--exclude-tools": None if request.policy.permits("web_search") else "web_search",
        "--no-tools": request.policy.toolless,
    }
    return Launch(flags(options))
