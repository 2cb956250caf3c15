"""`agentshell diff`, `apply` and `wins`."""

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


def _report(data: dict[str, object], lines: list[str], warnings: list[str]) -> int:
    text = "\n".join([*lines, *(f"warning: {warning}" for warning in warnings)])
    return output.succeed(data | {"warnings": warnings}, text)


def _undo(cwd: str, recovered: dict[str, str], host: str | None) -> int:
    for root, note in recovered.items():
        if host is None and Path(cwd).resolve().is_relative_to(root):  # The last apply was the one that was cut short.
            return _report({"files": []}, [], [note])
    undone = call(UndoApply(cwd), host=host)
    lines = [f"Took the last apply back in {plural(len(undone.files), 'file')} in {undone.root}.", *undone.files]
    if not undone.files:
        lines = [f"Nothing was changed, since your files in {undone.root} no longer hold the last apply."]
    return _report({"files": undone.files}, lines, undone.warnings)


def _apply_from(host: str, reference: str, cwd: str, message: str | None) -> DeliveryReport:
    from agentshell_core.client.detaching import apply_from

    async def fetch_and_apply(here: Client) -> DeliveryReport:
        async with host_client(host) as remote:
            return await apply_from(remote, reference, here, cwd, message)

    return with_client(fetch_and_apply)


def _recover(cwd: str, folder: str, host: str | None) -> int:
    files = call(CopyOverwritten(cwd, folder), host=host)
    lines = [f"Wrote {plural(len(files), 'file')} into {folder}.", *files]
    return _report({"folder": folder, "files": files}, lines, [])


def _data_of(kept: DeliveryReport) -> dict[str, object]:
    return {
        "id": kept.session,
        "snapshot": kept.snapshot,
        "files": kept.files,
        "branch": None,
        "commit": kept.commit,
        "patch": None,
    }


def _whose_changes(kept: DeliveryReport, article: str = "the") -> str:
    if kept.agent == SELECTION:
        return f"{article} selected changes"
    return f"{kept.agent}'s changes"


def _report_saved(kept: DeliveryReport, branch: str | None, patch: Path | None) -> int:
    data = _data_of(kept)
    lines = []
    if branch:
        data["branch"] = branch
        lines.append(f"Saved {_whose_changes(kept)} as the branch {branch}.")
    if patch:
        data["patch"] = str(patch)
        lines.append(f"Saved {_whose_changes(kept)} as {patch}.")
    return _report(data, lines, kept.warnings)


def _report_applied(kept: DeliveryReport, *, wanted_commit: bool) -> int:
    lines = [f"Applied {_whose_changes(kept)} to {plural(len(kept.files), 'file')} in {kept.root}.", *kept.files]
    if not kept.files and kept.warnings:  # One may say that the user has rewritten some of the work.
        lines = [f"Nothing more of {_whose_changes(kept)} is to be applied in {kept.root}."]
    elif not kept.files:
        lines = [f"{_whose_changes(kept, article='The')} are already applied in {kept.root}."]
    if kept.commit:
        lines.append(f"Committed as {kept.commit}.")
    elif kept.was_committed_before:
        lines.append("They are already committed.")
    elif wanted_commit:
        data = _data_of(kept) | {"warnings": kept.warnings}
        return output.fail(" ".join(kept.warnings), data, text="\n".join(lines))
    return _report(_data_of(kept), lines, kept.warnings)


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
    if there and host is None:
        raise UsageError("--there needs --host.")
    purposes = [reference is not None, undo, recover is not None]
    has_options_for_a_candidate = saves or only or with_tests or message is not None
    if sum(purposes) != 1 or (reference is None and has_options_for_a_candidate):
        raise UsageError("Give either the ID of a candidate or a comparison, or --undo or --recover alone.")
    if discard_mine and (reference is None or saves or (host is not None and not there)):
        raise UsageError("--discard-mine is for applying a candidate to the files that it started from.")
    if only and with_tests:
        raise UsageError("Give --only or --with-tests, not both.")
    if saves and message is not None:
        raise UsageError("--commit is for changes that are applied. Leave it out to save a branch or a patch.")
    if host is not None and saves and not there:
        raise UsageError("A branch or a patch is saved on the machine that has the work. To do that, add --there.")
    acting_host = host if there else None
    folder = folder_on(acting_host, cwd)
    try:
        if recover is not None:
            return _recover(folder, folder_on(acting_host, recover), acting_host)
        if reference is None:
            return _undo(folder, recovered, acting_host)
        folder_of_the_work = "." if host and not there else folder
        if only:
            reference = call(SelectFiles(reference, folder_of_the_work, list(only)), host=host)
        if with_tests:
            reference = call(SelectWithTests(reference, folder_of_the_work), host=host)
        if saves:
            path = folder_on(acting_host, str(patch)) if patch else None
            return _report_saved(call(Save(reference, folder, branch, path, force), host=acting_host), branch, patch)
        if host is not None and not there:
            kept = _apply_from(host, reference, folder, message)
        else:
            kept = call(Apply(reference, folder, message, discard_mine), host=acting_host)
        return _report_applied(kept, wanted_commit=message is not None)
    except Conflict as conflict:
        return output.fail(str(conflict), {"id": conflict.session, "conflicts": conflict.files})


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
