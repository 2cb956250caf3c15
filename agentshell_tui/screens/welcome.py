"""What the main screen says while it has no pane."""

from agentshell_core import planning
from agentshell_core.agents.registry import CLIS

from ..render.rows import Span
from .base import Page


def has_agents(page: Page) -> bool:
    return bool(planning.installed(page.ui.bench.catalog.config.all_agents()))


def welcome(page: Page) -> list[Span]:
    if has_agents(page):
        return [
            ("No pane is open.\n\n", "bold"),
            (page.key("app.agents"), "key!app.agents"),
            (" adds an agent, and ", ""),
            (page.key("app.sessions"), "key!app.sessions"),
            (" resumes a past session.", ""),
        ]
    spans: list[Span] = [
        ("No coding agent is installed yet.\n\n", "bold"),
        ("Install one, sign in to it, and come back:\n\n", ""),
    ]
    for name, adapter in CLIS.items():
        if adapter.tested_version:
            spans += [(f"  {adapter.label:<13}", f"@{name}"), (f"{adapter.install}\n", "")]
    return [
        *spans,
        ("\nOr see how it works first: ", ""),
        ("press Enter for the demo.", "key!app.demo"),
        (" It needs no account.", ""),
    ]
