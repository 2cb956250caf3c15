"""This module has the commands `agentshell diff`, `apply` and `wins`."""

from pathlib import Path

import click

from agentshell_core.client.client import Client
from agentshell_core.model.commands.reviewing import SelectFiles, SelectWithTests
from agentshell_core.model.commands.work import Apply, CopyOverwritten, ListWins, ReadDiff, Save, UndoApply
from agentshell_core.model.comparison import SELECTION
from agentshell_core.model.errors import Conflict, UsageError
from agentshell_core.model.figures import UNKNOWN
from agentshell_core.model.text import plural
from agentshell_core.model.work import DeliveryReport

from . import output
from .calling import call, host_client, with_client
from .common import folder_on, options


def _succeed(data: dict[str, object], lines: list[str], warnings: list[str]) -> int:
    """Print a command's result with its warnings, and return the exit code."""
    text = "\n".join([*lines, *(f"warning: {warning}" for warning in warnings)])
    return output.succeed(data | {"warnings": warnings}, text)


def _undo(cwd: str, recovered: dict[str, str], host: str | None) -> int:
    """Take the last apply back. `recovered` has a note for each repository whose apply was just found cut short."""
    for root, note in recovered.items():
        if host is None and Path(cwd).resolve().is_relative_to(root):  # The last apply was the one that was cut short.
            return _succeed({"files": []}, [], [note])
    undone = call(UndoApply(cwd), host=host)
    lines = [f"Took the last apply back in {plural(len(undone.files), 'file')} in {undone.root}.", *undone.files]
    if not undone.files:
        lines = [f"Nothing was changed, since your files in {undone.root} no longer hold the last apply."]
    return _succeed({"files": undone.files}, lines, undone.warnings)


def _apply_from(host: str, reference: str, cwd: str, message: str | None) -> DeliveryReport:
    """Fetch a candidate's work from another machine, and apply it to the clone at `cwd`."""
    from agentshell_core.client.detaching import apply_from  # An apply on one machine starts faster without it.

    async def fetch_and_apply(here: Client) -> DeliveryReport:
        async with host_client(host) as remote:
            return await apply_from(remote, reference, here, cwd, message)

    return with_client(fetch_and_apply)


def _recover(cwd: str, folder: str, host: str | None) -> int:
    """Copy all that applies have overwritten into a new folder."""
    files = call(CopyOverwritten(cwd, folder), host=host)
    lines = [f"Wrote {plural(len(files), 'file')} into {folder}.", *files]
    return _succeed({"folder": folder, "files": files}, lines, [])


def _data_of(report: DeliveryReport) -> dict[str, object]:
    """Return the JSON of an apply. Saving has the same keys, and fills in the branch and the patch."""
    return {
        "id": report.session,
        "snapshot": report.snapshot,
        "files": report.files,
        "branch": None,
        "commit": report.commit,
        "patch": None,
    }


def _whose_changes(report: DeliveryReport, article: str = "the") -> str:
    if report.agent == SELECTION:
        return f"{article} selected changes"
    return f"{report.agent}'s changes"


def _report_saved(report: DeliveryReport, branch: str | None, patch: Path | None) -> int:
    data = _data_of(report)
    lines = []
    if branch:
        data["branch"] = branch
        lines.append(f"Saved {_whose_changes(report)} as the branch {branch}.")
    if patch:
        data["patch"] = str(patch)
        lines.append(f"Saved {_whose_changes(report)} as {patch}.")
    return _succeed(data, lines, report.warnings)


def _report_applied(report: DeliveryReport, *, wanted_commit: bool) -> int:
    """Print what was applied. It is a failure if a commit was wanted and none was made."""
    lines = [
        f"Applied {_whose_changes(report)} to {plural(len(report.files), 'file')} in {report.root}.",
        *report.files,
    ]
    if not report.files and report.warnings:  # One may say that the user has rewritten some of the work.
        lines = [f"Nothing more of {_whose_changes(report)} is to be applied in {report.root}."]
    elif not report.files:
        lines = [f"{_whose_changes(report, article='The')} are already applied in {report.root}."]
    if report.commit:
        lines.append(f"Committed as {report.commit}.")
    elif report.was_committed_before:
        lines.append("They are already committed.")
    elif wanted_commit:
        data = _data_of(report) | {"warnings": report.warnings}
        return output.fail(" ".join(report.warnings), data, text="\n".join(lines))
    return _succeed(_data_of(report), lines, report.warnings)


@click.command("diff")
@click.argument("reference", metavar="ID")
@click.option("--against", metavar="ID", help="Another candidate, instead of the base.")
@click.option("--last-turn", is_flag=True, help="Only what its last turn changed.")
@options("cwd host")
def diff_command(reference: str, against: str | None, last_turn: bool, cwd: str | None, host: str | None) -> int:
    """Print a candidate's changes, to read. A comparison's id means its winner.

    \b
    Example:
      agentshell diff 3f9a --host box
    """
    if against and last_turn:
        raise UsageError("Give --against or --last-turn, not both.")
    session, patch = call(ReadDiff(reference, folder_on(host, cwd), against, last_turn), host=host)
    return output.succeed({"id": session, "patch": patch}, patch.removesuffix("\n"))


@click.command("apply")
@click.argument("reference", metavar="ID", required=False)
@click.option("--only", multiple=True, type=click.Path(), help="Just this file or folder, checked by itself first.")
@click.option("--with-tests", is_flag=True, help="Also take its rivals' tests that it passes, checked first.")
@click.option("--discard-mine", is_flag=True, help="Also remove your uncommitted work where the candidate did.")
@click.option("--commit", "message", metavar="MESSAGE", help="Also commit it, and nothing else of yours.")
@click.option("--branch", metavar="NAME", help="Save it as a new branch instead.")
@click.option("--patch", type=click.Path(path_type=Path), metavar="FILE", help="Save it as a patch instead.")
@click.option("--force", is_flag=True, help="Overwrite the patch file.")
@click.option("--undo", is_flag=True, help="Take this repository's last apply back.")
@click.option("--recover", type=click.Path(), metavar="FOLDER", help="Copy all that applies overwrote to a new folder.")
@click.option("--there", is_flag=True, help="With --host: act in that machine's repository, not in your clone here.")
@options("cwd host")
@click.pass_obj
def apply_command(
    recovered: dict[str, str],
    reference: str | None,
    only: tuple[str, ...],
    with_tests: bool,
    discard_mine: bool,
    message: str | None,
    branch: str | None,
    patch: Path | None,
    force: bool,
    undo: bool,
    recover: str | None,
    there: bool,
    cwd: str | None,
    host: str | None,
) -> int:
    """Bring a candidate's changes into your files. A comparison's id means its winner.

    If your files have moved on, the changes are merged. On a conflict or a failure nothing changes.

    \b
    Example:
      agentshell apply 3f9a
    """
    saves = branch is not None or patch is not None
    commits = message is not None
    if there and host is None:
        raise UsageError("--there needs --host.")
    purposes = [reference is not None, undo, recover is not None]
    has_options_for_a_candidate = saves or only or with_tests or commits
    if sum(purposes) != 1 or (reference is None and has_options_for_a_candidate):
        raise UsageError("Give either the ID of a candidate or a comparison, or --undo or --recover alone.")
    if discard_mine and (reference is None or saves or (host is not None and not there)):
        raise UsageError("--discard-mine is for applying a candidate to the files that it started from.")
    if only and with_tests:
        raise UsageError("Give --only or --with-tests, not both.")
    if saves and commits:
        raise UsageError("--commit is for changes that are applied. Leave it out to save a branch or a patch.")
    if host is not None and saves and not there:
        raise UsageError("A branch or a patch is saved on the machine that has the work. To do that, add --there.")

    # The work is on `host`. The repository that changes is there too with --there, and otherwise on this machine.
    repository_host = host if there else None
    folder = folder_on(repository_host, cwd)
    try:
        if recover is not None:
            return _recover(folder, folder_on(repository_host, recover), repository_host)
        if reference is None:
            return _undo(folder, recovered, repository_host)
        if host is not None and not there:
            reference = _narrowed(reference, ".", only, with_tests, host)
            return _report_applied(_apply_from(host, reference, folder, message), wanted_commit=commits)

        reference = _narrowed(reference, folder, only, with_tests, host)
        if saves:
            return _save(reference, folder, branch, patch, force, host)
        report = call(Apply(reference, folder, message, discard_mine), host=host)
        return _report_applied(report, wanted_commit=commits)
    except Conflict as conflict:
        return output.fail(str(conflict), {"id": conflict.session, "conflicts": conflict.files})


def _narrowed(reference: str, cwd: str, only: tuple[str, ...], with_tests: bool, host: str | None) -> str:
    """Return the id of what is to be applied. For --only and --with-tests, that is a new and checked selection."""
    if only:
        return call(SelectFiles(reference, cwd, list(only)), host=host)
    if with_tests:
        return call(SelectWithTests(reference, cwd), host=host)
    return reference


def _save(reference: str, cwd: str, branch: str | None, patch: Path | None, overwrite: bool, host: str | None) -> int:
    """Save a candidate's changes as a branch, a patch or both."""
    patch_path = None
    if patch:
        patch_path = folder_on(host, str(patch))
    report = call(Save(reference, cwd, branch, patch_path, overwrite), host=host)
    return _report_saved(report, branch, patch)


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
