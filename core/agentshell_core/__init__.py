"""Run coding-agent CLIs from Python. See docs/library.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .errors import AgentExecutionError, AgentShellError, UsageError
    from .events import Answered, Asked, Event, Finished, Notice, Prompt, Started, Text, Thinking, Tool, Usage
    from .health.mcp import MCPServerSpec
    from .health.probes import Health
    from .result import Result
    from .shell import AgentShell

__all__ = [
    "AgentExecutionError",
    "AgentShell",
    "AgentShellError",
    "Answered",
    "Asked",
    "Event",
    "Finished",
    "Health",
    "MCPServerSpec",
    "Notice",
    "Prompt",
    "Result",
    "Started",
    "Text",
    "Thinking",
    "Tool",
    "Usage",
    "UsageError",
]
_MODULES = {"AgentShell": "shell", "Health": "health.probes", "MCPServerSpec": "health.mcp", "Result": "result"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that each command loads only what it needs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _MODULES.get(name, "errors" if name.endswith("Error") else "events")
        return getattr(import_module(f".{module}", __name__), name)
