"""`agentshell guide` and `completion`."""

from pathlib import Path

import click
from click.shell_completion import get_completion_class

from agentshell_core.model.errors import unknown
from agentshell_core.model.text import fenced

from . import output
from .common import options

PAGES = (
    "tui",
    "turns",
    "tasks",
    "commands",
    "compare",
    "runners",
    "diffs",
    "worktrees",
    "applying",
    "sessions",
    "agents",
    "rules",
    "sandbox",
    "config",
    "library",
    "architecture",
    "adding-an-agent",
    "performance",
)
_PACKAGE = Path(__file__).parents[1]


@click.command("guide")
@click.argument("topic", required=False, shell_complete=lambda _c, _p, start: [p for p in PAGES if p.startswith(start)])
@options("")
def guide_command(topic: str | None) -> int:
    """Print the manual, or one page of it. It needs no network.

    \b
    Example:
      agentshell guide rules
    """
    if topic is not None and topic.strip().lower() not in PAGES:
        raise unknown("topic", topic, PAGES)
    root = _PACKAGE / "manual" if (_PACKAGE / "manual").is_dir() else _PACKAGE.parent  # A wheel, or a checkout.
    names = [topic.strip().lower()] if topic else PAGES
    pages = {name: (root / "docs" / f"{name}.md").read_text("utf-8") for name in names}
    if "config" in pages:
        pages["config"] += (
            f"\n## Every setting\n\n{fenced((root / 'config.example.toml').read_text('utf-8'), 'toml')}\n"
        )
    return output.succeed({"pages": pages}, "\n".join(pages.values()))


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@options("")
@click.pass_context
def completion_command(context: click.Context, shell: str) -> int:
    """Print the completion script for your shell.

    \b
    Example:
      eval "$(agentshell completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(context.find_root().command, {}, "agentshell", "_AGENTSHELL_COMPLETE").source()
    return output.succeed({"script": script}, script)
