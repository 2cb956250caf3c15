"""`agentshell apply`, `clean` and `wins`."""

from pathlib import Path

import click

from agentshell_core.compare import keep
from agentshell_core.compare.storage import find_comparison, wins
from agentshell_core.errors import UsageError
from agentshell_core.options import directory
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.text import one_line, plural
from agentshell_core.workspace import applying, git, saving, snapshots
from agentshell_core.workspace.edits import Conflict

from . import output
from .common import open_catalog, options


def _report(data: dict[str, object], lines: list[str], warnings: list[str]) -> int:
    return output.succeed(data | {"warnings": warnings}, "\n".join([*lines, *(f"warning: {w}" for w in warnings)]))


def _undo(catalog: Catalog, cwd: str) -> int:
    root = git.require_root(cwd)
    if any(root in note for note in output.recovered):
        return _report({"files": []}, [], output.recovered)
    try:
        outcome = keep.undo(catalog.store, root)
    except Conflict as conflict:
        return output.fail(str(conflict), {"conflicts": conflict.files})
    lines = [f"Took the last apply back in {plural(len(outcome.files), 'file')} in {root}.", *outcome.files]
    return _report({"files": outcome.files}, lines, outcome.notes)


@click.command("apply")
@click.argument("reference", metavar="ID", required=False)
@click.option("--branch", metavar="NAME", help="Save it as a new branch instead.")
@click.option("--patch", type=click.Path(path_type=Path), metavar="FILE", help="Save it as a patch instead.")
@click.option("--force", is_flag=True, help="Overwrite the patch file.")
@click.option("--undo", is_flag=True, help="Take this repository's last apply back.")
@options("cwd")
def apply_command(
    reference: str | None, branch: str | None, patch: Path | None, force: bool, undo: bool, cwd: str | None
) -> int:
    """Bring a candidate's changes into your files. A comparison's id means its winner.

    If your files have moved on, the changes are merged. On a conflict or a failure nothing changes.

    \b
    Example:
      agentshell apply 3f9a
    """
    catalog, folder = open_catalog(), directory(cwd or ".")
    if undo and (reference, branch, patch) == (None, None, None):
        return _undo(catalog, folder)
    if undo or reference is None:
        raise UsageError("Give either the ID of a candidate or a comparison, or --undo alone.")
    choice, data_folder = keep.choose(catalog, reference, folder), catalog.store.folder
    snapshot, said = choice.snapshot, []
    files: list[str] = []
    if branch is not None:
        saving.save_branch(data_folder, snapshot, branch, one_line(choice.title, 80) or f"Changes by {choice.agent}")
        said.append(f"Saved {choice.agent}'s changes as the branch {branch}.")
    if patch is not None:
        saving.save_patch(data_folder, snapshot, patch, overwrite=force)
        said.append(f"Saved {choice.agent}'s changes as {patch}.")
    if said:
        warnings = applying.not_held_note(snapshot) + keep.cautions(choice)
    else:
        try:
            files, warnings, _ = keep.apply(catalog.store, choice)
        except Conflict as conflict:
            return output.fail(str(conflict), {"id": choice.session, "conflicts": conflict.files})
        said = [f"Applied {choice.agent}'s changes to {plural(len(files), 'file')} in {snapshot.root}.", *files]
    data = {"id": choice.session, "files": files, "branch": branch, "patch": patch and str(patch)}
    return _report(data | {"snapshot": snapshot.tree}, said, warnings)


def _worktrees_of(catalog: Catalog, reference: str) -> list[str | None]:
    if comparison := find_comparison(catalog.store, reference):
        return [each.result.workspace.worktree for each in comparison.candidates.values()]
    ephemeral = None if catalog.lookup(reference) else snapshots.find_ephemeral(catalog.store.folder, reference)
    return [ephemeral.path if ephemeral else catalog.get(reference).worktree]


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
    catalog = open_catalog()
    paths = {path for reference in references for path in _worktrees_of(catalog, reference) if path}
    root = None if everywhere or references else git.root_of(directory(cwd or "."))
    if root is None and force and not (everywhere or references):
        raise UsageError("This is not a git repository. To clean every project by force, give --all.")
    outcomes = keep.clean(catalog.store, root, only=paths if references else None, force=force)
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
    table = wins(open_catalog().store)
    rows = [[each.agent, each.model or "–", str(each.wins), str(each.entered)] for each in table]
    text = output.table([["Agent", "Model", "Won", "Of"], *rows]) if rows else "No picks yet. Compare, then apply one."
    return output.succeed({"wins": table}, text)
