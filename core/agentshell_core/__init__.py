"""Run coding-agent CLIs from Python. See docs/library.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .model.errors import AgentExecutionError, AgentShellError, UsageError
    from .model.events import (
        Answered,
        Asked,
        Finished,
        Notice,
        Prompt,
        Started,
        Steered,
        Text,
        Thinking,
        Tool,
        Usage,
    )
    from .model.mcp import MCPServerSpec
    from .model.result import Result
    from .shell import AgentShell, compare

__all__ = [
    "AgentExecutionError",
    "AgentShell",
    "AgentShellError",
    "Answered",
    "Asked",
    "Finished",
    "MCPServerSpec",
    "Notice",
    "Prompt",
    "Result",
    "Started",
    "Steered",
    "Text",
    "Thinking",
    "Tool",
    "Usage",
    "UsageError",
    "compare",
]
_MODULES = {  # The names that are not here are events.
    "AgentExecutionError": "model.errors",
    "AgentShell": "shell",
    "AgentShellError": "model.errors",
    "MCPServerSpec": "model.mcp",
    "Result": "model.result",
    "UsageError": "model.errors",
    "compare": "shell",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that each command loads only what it needs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES.get(name, 'model.events')}", __name__), name)
