"""What the main screen says while it has no pane."""

from ...render.rows import Span
from ..base import Page


def welcome(page: Page) -> list[Span]:
    """Say how to open a pane, or how to install an agent if there is none."""
    if page.bench.installed:
        return [
            ("No pane is open.\n\n", "bold"),
            (page.key("prompt.send"), "key!prompt.send"),
            (" chooses agents, and ", ""),
            (page.key("app.sessions"), "key!app.sessions"),
            (" resumes a past session.", ""),
        ]
    spans: list[Span] = [
        ("No coding agent is installed yet.\n\n", "bold"),
        ("Install one, sign in to it, and come back:\n\n", ""),
    ]
    for agent in page.bench.agents:
        if agent.tested_version and not agent.is_installed:
            spans += [(f"  {agent.label:<13}", f"@{agent.name}"), (f"{agent.fix}\n", "")]
    return [
        *spans,
        ("\nOr see how it works first: ", ""),
        ("press Enter for the demo.", "key!app.demo"),
        (" It needs no account.", ""),
    ]
