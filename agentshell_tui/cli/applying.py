"""This module has the commands `agentshell diff`, `apply` and `wins`."""

from pathlib import Path

import click
from msgspec.structs import replace

from agentshell_core.model.commands.reviewing import SelectFiles, SelectWithTests
from agentshell_core.model.commands.work import Apply, CopyOverwritten, ListWins, ReadDiff, Save, UndoApply
from agentshell_core.model.errors import Conflict, UsageError
from agentshell_core.model.figures import UNKNOWN
from agentshell_core.model.text import plural

from . import apply_outcomes, delivering, output
from .apply_outcomes import Outcome
from .calling import call
from .common import folder_on, options


def _undo(cwd: str, recovered: dict[str, str], host: str | None) -> int:
    """Take the last apply back. `recovered` has a note for each repository whose apply was just found cut short."""
    for root, note in recovered.items():
        if host is None and Path(cwd).resolve().is_relative_to(root):  # The last apply was the one that was cut short.
            return Outcome({"files": []}, [], [note]).show()
    undone = call(UndoApply(cwd), host=host)
    lines = [f"Took the last apply back in {plural(len(undone.files), 'file')} in {undone.root}.", *undone.files]
    if not undone.files:
        lines = [f"Nothing was changed, since your files in {undone.root} no longer hold the last apply."]
    return Outcome({"files": undone.files}, lines, undone.warnings).show()


def _recover(cwd: str, folder: str, host: str | None) -> int:
    """Copy all that applies have overwritten into a new folder."""
    files = call(CopyOverwritten(cwd, folder), host=host)
    lines = [f"Wrote {plural(len(files), 'file')} into {folder}.", *files]
    return Outcome({"folder": folder, "files": files}, lines).show()


@click.command("diff")
@click.argument("reference", metavar="ID")
@click.option("--against", metavar="ID", help="Another candidate, instead of the base.")
@click.option("--last-turn", is_flag=True, help="Only what its last turn changed.")
@options("cwd host")
def diff_command(reference: str, against: str | None, last_turn: bool, cwd: str | None, host: str | None) -> int:
    """Print a candidate's changes, to read. A comparison's id means your pick, or else its winner.

    \b
    Example:
      agentshell diff 3f9a --host box
    """
    if against and last_turn:
        raise UsageError("Give --against or --last-turn, not both.")
    session, patch = call(ReadDiff(reference, folder_on(host, cwd), against, last_turn), host=host)
    return output.succeed({"id": session, "patch": patch}, patch.removesuffix("\n"))


@click.command("apply")
@click.argument("references", metavar="[ID]...", nargs=-1)
@click.option("--only", multiple=True, type=click.Path(), help="Just this file or folder, checked by itself first.")
@click.option("--with-tests", is_flag=True, help="Also take its rivals' tests that it passes, checked first.")
@click.option("--discard-mine", is_flag=True, help="Also remove your uncommitted work where the candidate did.")
@click.option("--commit", "message", metavar="MESSAGE", help="Also commit it, and nothing else of yours.")
@click.option("--keep-commits", is_flag=True, help="With --commit or --branch: keep the agent's own commits.")
@click.option("--branch", metavar="NAME", help="Save it as a new branch instead.")
@click.option("--patch", type=click.Path(path_type=Path), metavar="FILE", help="Save it as a patch instead.")
@click.option("--force", is_flag=True, help="Apply it although the merged result fails, or overwrite the patch file.")
@click.option("--undo", is_flag=True, help="Take this repository's last apply back.")
@click.option("--recover", type=click.Path(), metavar="FOLDER", help="Copy all that applies overwrote to a new folder.")
@click.option("--there", is_flag=True, help="With --host: act in that machine's repository, not in your clone here.")
@options("cwd host")
@click.pass_obj
def apply_command(
    recovered: dict[str, str],
    references: tuple[str, ...],
    only: tuple[str, ...],
    with_tests: bool,
    discard_mine: bool,
    message: str | None,
    keep_commits: bool,
    branch: str | None,
    patch: Path | None,
    force: bool,
    undo: bool,
    recover: str | None,
    there: bool,
    cwd: str | None,
    host: str | None,
) -> int:
    """Bring a candidate's changes into your files. A comparison's id means your pick, or else its winner.

    If your files have moved on, the changes are merged, and the result is checked first. On a conflict or a new
    failure nothing changes. Several candidates are applied in order.

    \b
    Example:
      agentshell apply 3f9a
    """
    saves = branch is not None or patch is not None
    commits = message is not None
    if there and host is None:
        raise UsageError("--there needs --host.")
    purposes = [bool(references), undo, recover is not None]
    has_options_for_a_candidate = saves or only or with_tests or commits or keep_commits
    if sum(purposes) != 1 or (not references and has_options_for_a_candidate):
        raise UsageError("Give either the ID of a candidate or a comparison, or --undo or --recover alone.")
    if discard_mine and (not references or saves or (host is not None and not there)):
        raise UsageError("--discard-mine is for applying a candidate to the files that it started from.")
    if len(references) > 1 and has_options_for_a_candidate:
        raise UsageError("Several candidates can only be applied whole. To commit each, use: agentshell land ID...")
    if keep_commits and not (commits or branch is not None):
        raise UsageError("--keep-commits needs --commit or --branch.")
    if keep_commits and host is not None and not there:
        raise UsageError("An agent's commits stay on its machine. To keep them there, add --there.")
    if only and with_tests:
        raise UsageError("Give --only or --with-tests, not both.")
    if saves and commits:
        raise UsageError("--commit is for changes that are applied. Leave it out to save a branch or a patch.")
    if host is not None and saves and not there:
        raise UsageError("A branch or a patch is saved on the machine that has the work. To do that, add --there.")

    # The work is on `host`. The repository that changes is there too with --there, and otherwise on this machine.
    repository_host = host if there else None
    folder = folder_on(repository_host, cwd)
    is_for_a_clone = host is not None and not there

    def deliver(reference: str) -> Outcome:
        if host is not None and is_for_a_clone:
            reference = _narrowed(reference, ".", only, with_tests, host)
            report = delivering.apply_from(host, reference, folder, message)
            return apply_outcomes.of_applied(report, wanted_commit=commits)
        reference = _narrowed(reference, folder, only, with_tests, host)
        if saves:
            save = Save(reference, folder, branch, overwrite=force, keeps_commits=keep_commits)
            return _save(save, patch, host)
        command = Apply(reference, folder, message, discard_mine, force=force, keeps_commits=keep_commits)
        return apply_outcomes.of_applied(delivering.apply(command, host), wanted_commit=commits)

    try:
        if recover is not None:
            return _recover(folder, folder_on(repository_host, recover), repository_host)
        if undo:
            return _undo(folder, recovered, repository_host)
        if len(references) > 1:
            return apply_outcomes.show_in_order(references, deliver)
        return deliver(references[0]).show()
    except Conflict as conflict:
        return apply_outcomes.of_conflict(conflict).show()


def _narrowed(reference: str, cwd: str, only: tuple[str, ...], with_tests: bool, host: str | None) -> str:
    """Return the id of what is to be applied. For --only and --with-tests, that is a new and checked selection."""
    if only:
        return call(SelectFiles(reference, cwd, list(only)), host=host)
    if with_tests:
        return call(SelectWithTests(reference, cwd), host=host)
    return reference


def _save(command: Save, patch: Path | None, host: str | None) -> Outcome:
    """Save a candidate's changes as a branch, a patch or both."""
    if patch is None:
        return apply_outcomes.of_saved(delivering.save(command, host), command.branch)
    report = delivering.save(replace(command, patch=folder_on(host, str(patch))), host)
    return apply_outcomes.of_saved(report, command.branch, str(patch))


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
    text = "No picks yet. Compare, then apply one."
    if rows:
        text = output.table([["Agent", "Model", "Won", "Of"], *rows])
    return output.succeed({"wins": table}, text)
