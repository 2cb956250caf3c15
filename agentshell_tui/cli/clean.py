"""This module has the command `agentshell clean`."""

import math

import click

from agentshell_core.model.commands.work import Clean
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import plural
from agentshell_core.model.work import Cleaned

from . import output
from .calling import call
from .common import folder_on, options


@click.command("clean")
@click.argument("references", metavar="[ID]...", nargs=-1)
@click.option("--all", "everywhere", is_flag=True, help="Every project's worktrees, not only this one's.")
@click.option("--force", is_flag=True, help="Also drop the snapshots, and the records by which turns are undone.")
@click.option("--older-than", "days", type=click.FloatRange(min=0), metavar="DAYS", help="Only what was idle so long.")
@options("cwd host")
def clean_command(
    references: tuple[str, ...], everywhere: bool, force: bool, days: float | None, cwd: str | None, host: str | None
) -> int:
    """Remove the worktrees that are not in use. Their work is kept, and a resume rebuilds them.

    \b
    Example:
      agentshell clean --force --older-than 30
    """
    if days is not None and not math.isfinite(days):
        raise UsageError("--older-than takes a number of days.")
    folder = None
    if not everywhere:
        folder = folder_on(host, cwd)
    outcomes = call(Clean(folder, list(references), force=force, older_than_days=days or 0), host=host)
    removed = [each for each in outcomes if not each.reason]
    kept = [each for each in outcomes if each.reason]
    return output.succeed({"removed": removed, "kept": kept}, _summary(removed, kept, force=force))


def _summary(removed: list[Cleaned], kept: list[Cleaned], *, force: bool) -> str:
    """Say how many worktrees went, and why each of the others stays."""
    if force:
        lines = [f"Removed {plural(len(removed), 'worktree')} for good."]
    elif removed:
        lines = [f"Removed {plural(len(removed), 'worktree')}. The work can still be applied or resumed."]
    else:
        lines = ["Removed 0 worktrees."]
    for worktree in removed:
        if worktree.has_own_files:
            lines.append(f"The ignored files that were written there stay in {worktree.path}.")
    for worktree in kept:
        lines.append(f"Kept {worktree.path}: {worktree.reason}.")
    if any(worktree.discardable for worktree in kept):
        lines.append("To discard that work, give --force.")
    return "\n".join(lines)
