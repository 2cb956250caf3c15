"""How a request becomes Claude Code's command line."""

from ...model.request import Request
from ..adapter import Launch, flags
from .driver import TOOLS


def launch(request: Request) -> Launch:
    policy = request.policy
    removed = [name for name, kind in TOOLS.items() if kind == "web_search" and not policy.permits(kind)]
    options = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--verbose": True,
        "--include-partial-messages": True,
        "--permission-prompt-tool": "stdio",
        "--permission-mode": "manual",
        # A skill's inline commands are no tool calls, so the hook would never see them.
        "--settings": None if policy.access == "full" and not policy.denies else {"disableSkillShellExecution": True},
        "--model": request.model,
        "--effort": request.effort,
        "--resume": request.resume,
        "--fork-session": request.fork,
        "--no-session-persistence": request.ephemeral,
        "--add-dir": request.add_dirs,
        "--json-schema": request.schema,
        "--max-budget-usd": request.budget,
        "--tools": "" if policy.toolless else None,
        "--disallowedTools": ",".join(removed) or None,
        "--strict-mcp-config": policy.toolless,
    }
    return Launch(["-p", *flags(options)])
