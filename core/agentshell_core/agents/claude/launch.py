"""How a request becomes Claude Code's command line."""

from ...model.json_values import Json
from ...model.request import Request
from ...model.rules import Policy
from ..adapter import Launch, flags
from .driver import TOOLS


def _own_read_rule(pattern: str | None) -> str:
    """In Claude's lists `//x` is absolute."""
    if pattern is None:
        return "Read(//**)"
    return f"Read(/{pattern})" if pattern.startswith("/") else f"Read({pattern})"


def _settings(policy: Policy) -> Json | None:
    """For what is no tool call, and so never reaches our hook.

    That is a skill's inline commands, and the `@path` mentions in skills and instruction files.
    """
    if policy.access == "full" and not policy.denies:
        return None
    has_holes = any(rule.kind in ("read", "tool") for rule in policy.exceptions)  # Claude's lists have none.
    denies = policy.required if has_holes else policy.denies
    unreadable = [_own_read_rule(rule.pattern) for rule in denies if rule.kind == "read"]
    return {"disableSkillShellExecution": True} | ({"permissions": {"deny": unreadable}} if unreadable else {})


def launch(request: Request) -> Launch:
    policy = request.policy
    removed = [name for name, kind in TOOLS.items() if kind == "web_search" and not policy.permits(kind)]
    options = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--verbose": True,
        "--include-partial-messages": True,
        "--permission-prompt-tool": "stdio",
        "--permission-mode": "default",
        "--settings": _settings(policy),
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
    return Launch(["-p", *flags(options)], {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"})
