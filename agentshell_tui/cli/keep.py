"""`agentshell apply`, `clean` and `wins`."""

from pathlib import Path

import click

from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.work import Apply, Clean, ListWins, Save, UndoApply
from agentshell_core.model.errors import Conflict, UsageError
from agentshell_core.model.figures import UNKNOWN
from agentshell_core.model.text import plural

from . import output
from .calling import call
from .common import options


def _report(data: dict[str, object], lines: list[str], warnings: list[str]) -> int:
    text = "\n".join([*lines, *(f"warning: {warning}" for warning in warnings)])
    return output.succeed(data | {"warnings": warnings}, text)


def _undo(cwd: str, recovered: dict[str, str]) -> int:
    for root, note in recovered.items():
        if Path(cwd).resolve().is_relative_to(root):  # The last apply was the one that was cut short.
            return _report({"files": []}, [], [note])
    undone = call(UndoApply(cwd))
    lines = [f"Took the last apply back in {plural(len(undone.files), 'file')} in {undone.root}.", *undone.files]
    return _report({"files": undone.files}, lines, undone.warnings)


def _keep(reference: str, cwd: str, branch: str | None, patch: Path | None, force: bool) -> int:
    if branch is None and patch is None:
        kept = call(Apply(reference, cwd))
        lines = [f"Applied {kept.agent}'s changes to {plural(len(kept.files), 'file')} in {kept.root}.", *kept.files]
    else:
        kept = call(Save(reference, cwd, branch, absolute(patch) if patch else None, force))
        places = [f"the branch {branch}" if branch else None, patch]
        lines = [f"Saved {kept.agent}'s changes as {place}." for place in places if place]
    data = {"id": kept.session, "snapshot": kept.snapshot, "files": kept.files, "branch": branch}
    return _report({**data, "patch": str(patch) if patch else None}, lines, kept.warnings)


@click.command("apply")
@click.argument("reference", metavar="ID", required=False)
@click.option("--branch", metavar="NAME", help="Save it as a new branch instead.")
@click.option("--patch", type=click.Path(path_type=Path), metavar="FILE", help="Save it as a patch instead.")
@click.option("--force", is_flag=True, help="Overwrite the patch file.")
@click.option("--undo", is_flag=True, help="Take this repository's last apply back.")
@options("cwd")
@click.pass_obj
def apply_command(
    recovered: dict[str, str],
    reference: str | None,
    branch: str | None,
    patch: Path | None,
    force: bool,
    undo: bool,
    cwd: str | None,
) -> int:
    """Bring a candidate's changes into your files. A comparison's id means its winner.

    If your files have moved on, the changes are merged. On a conflict or a failure nothing changes.

    \b
    Example:
      agentshell apply 3f9a
    """
    try:
        if undo and (reference, branch, patch) == (None, None, None):
            return _undo(absolute(cwd or "."), recovered)
        if undo or reference is None:
            raise UsageError("Give either the ID of a candidate or a comparison, or --undo alone.")
        return _keep(reference, absolute(cwd or "."), branch, patch, force)
    except Conflict as conflict:
        return output.fail(str(conflict), {"id": conflict.session, "conflicts": conflict.files})


@click.command("clean")
@click.argument("references", metavar="[ID]...", nargs=-1)
@click.option("--all", "everywhere", is_flag=True, help="Every project's worktrees, not only this one's.")
@click.option("--force", is_flag=True, help="Also remove work that was never applied or saved.")
@options("cwd")
def clean_command(references: tuple[str, ...], everywhere: bool, force: bool, cwd: str | None) -> int:
    """Remove finished worktrees. Unapplied work and running agents are left alone.

    \b
    Example:
      agentshell clean --force
    """
    outcomes = call(Clean(None if everywhere else absolute(cwd or "."), list(references), force=force))
    removed, kept = [each for each in outcomes if not each.reason], [each for each in outcomes if each.reason]
    lines = [f"Removed {plural(len(removed), 'worktree')}.", *(f"Kept {each.path}: {each.reason}." for each in kept)]
    if any(each.discardable for each in kept):
        lines.append("To discard that work, give --force.")
    return output.succeed({"removed": removed, "kept": kept}, "\n".join(lines))


@click.command("wins")
@options("")
def wins_command() -> int:
    """Show how often you picked each agent and model.

    \b
    Example:
      agentshell wins
    """
    table = call(ListWins())
    rows = [[each.agent, each.model or UNKNOWN, str(each.wins), str(each.entered)] for each in table]
    text = output.table([["Agent", "Model", "Won", "Of"], *rows]) if rows else "No picks yet. Compare, then apply one."
    return output.succeed({"wins": table}, text)
