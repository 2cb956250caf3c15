"""`agentshell compare`, `apply`, `clean` and `wins`."""

import asyncio
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from agentshell_core.compare import git, keep, scoreboard, worktrees
from agentshell_core.compare.comparison import RANKING, Comparison, find_comparison, record_pick, wins
from agentshell_core.compare.round import Round
from agentshell_core.errors import AgentShellError, UsageError
from agentshell_core.options import directory
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.sessions.opening import open_session
from agentshell_core.sessions.record import SessionRecord
from agentshell_core.sessions.session import Session
from agentshell_core.text import plural

from . import output
from .common import REQUEST, given, open_catalog, options, read_prompt, until_signal
from .progress import Progress


async def _compete(round_: Round, sessions: list[Session], prompt: str, jobs: int, *, isolated: bool) -> None:
    start = await round_.start() if isolated else None
    for note in start.notes if start else []:
        output.note(f"note: {note}")
    slots = asyncio.Semaphore(jobs)

    async def compete(session: Session) -> None:
        progress = session.on_event = Progress(f"[{session.label}] ")
        try:
            async with slots:
                try:
                    session.check(prompt)
                    if start:
                        await round_.isolate(session, start)
                except AgentShellError as error:
                    session.refuse(str(error))
                else:
                    progress.note(f"started in {session.request.cwd}")
                    await session.turn(prompt)
                await session.rest()
                if check := (await round_.score(session)).check:
                    progress.note(f"check {check.word}")
        finally:
            await session.close()

    async def check_base() -> None:
        async with slots:
            await round_.check_base()

    async with asyncio.TaskGroup() as tasks:
        for session in sessions:
            tasks.create_task(compete(session))
        if isolated:
            tasks.create_task(check_base())


def _scoreboard(comparison: Comparison) -> str:
    ranked = comparison.ranked()
    rows = [[*scoreboard.row(place, each), each.result.id] for place, each in enumerate(ranked, 1)]
    lines = [output.table([[*scoreboard.HEADER, "Id"], *rows]), "", RANKING, *comparison.caveats()]
    lines += [f"{each.label}: {remark}" for each in ranked for remark in scoreboard.remarks(each)]
    if ranked[0].good and ranked[0].changes and ranked[0].changes.files:
        lines.append(f"Keep the first:  agentshell apply {ranked[0].result.id}")
    return "\n".join([*lines, f"Read them all:   agentshell export {comparison.id}"])


@click.command("compare")
@click.argument("prompt", required=False)
@options(f"agents check cwd prompt_file base {REQUEST}")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="How many agents run at once. Default: all.")
@click.option("--shared", is_flag=True, help="No worktrees: all agents work in your own directory.")
def compare_command(
    prompt: str | None,
    agents: tuple[str, ...],
    check: str | None,
    cwd: str | None,
    prompt_file: str | None,
    base: str | None,
    jobs: int | None,
    shared: bool,
    **rest: Any,
) -> int:
    """Give agents the same prompt, in one git worktree each, and rank them.

    They may edit their worktrees. Commands that write need --allow or --access full.

    \b
    Example:
      agentshell compare -a claude -a codex --check "pytest -q" "Fix the failing test"
    """
    catalog, folder = open_catalog(), directory(cwd or ".")
    specs = catalog.config.expand(agents or catalog.config.default_agents)
    if not specs:
        raise UsageError("Name the agents to compare, as in: -a claude -a codex")
    text = read_prompt(prompt, prompt_file)
    sessions = [open_session(catalog, spec, folder, given(rest), "edit") for spec in specs]
    isolated = not shared and git.root_of(folder) is not None
    if not isolated and (check or base):
        raise UsageError("--check and --base need worktrees, and so a git repository and no --shared.")
    if not isolated and not shared and sessions[0].request.policy.may_edit:
        raise UsageError(
            f"{folder} is not in a git repository, so the agents would edit the same files. "
            "Compare answers with --access inspect, or confirm shared editing with --shared."
        )
    round_ = Round(catalog.store, catalog.config, folder, base)
    comparison = round_.comparison
    comparison.check = (comparison.check if check is None else check.strip() or None) if isolated else None
    for position, session in enumerate(sessions):
        try:
            session.check(text)
        except UsageError:
            raise
        except AgentShellError:
            pass  # A CLI that is missing fails alone.
        session.record.position = position
        round_.enter(session, text)
    try:
        until_signal(_compete(round_, sessions, text, jobs or len(sessions) + 1, isolated=isolated))
    except output.Signalled as signalled:
        paths = [each.record.worktree for each in sessions if each.record.worktree]
        where = f" The work so far is in: {', '.join(paths)}" if paths else ""
        return output.fail(f"Interrupted.{where}", comparison.data(), signalled.code)
    ranked = comparison.ranked()
    data, board = comparison.data(), _scoreboard(comparison)
    if ranked[0].good:
        return output.succeed(data, board)
    if ranked[0].result.status != "succeeded":
        return output.fail("No agent ran to its end.", data, text=board)
    return output.fail("No candidate passed its check.", data, 3, text=board)


def _candidate(catalog: Catalog, reference: str) -> SessionRecord:
    record, comparison = catalog.lookup(reference), find_comparison(catalog.store, reference)
    if record and comparison:
        raise UsageError(f"{reference!r} fits both session {record.id} and comparison {comparison.id}.")
    if comparison is None:
        return record or catalog.get(reference)
    best = comparison.ranked()[0]
    if not (comparison.picked or best.good):
        raise UsageError("No candidate of this comparison succeeded and passed. To apply one anyway, give its own id.")
    winner = comparison.candidates.get(comparison.picked or "", best).result
    return replace(catalog.get(winner.id), worktree=winner.workspace.worktree, comparison=comparison.id)


@click.command("apply")
@click.argument("reference", metavar="ID")
@click.option("--branch", metavar="NAME", help="Save it as a new branch instead.")
@click.option("--patch", type=click.Path(path_type=Path), metavar="FILE", help="Save it as a patch instead.")
@click.option("--force", is_flag=True, help="Overwrite the patch file.")
@options("")
def apply_command(reference: str, branch: str | None, patch: Path | None, force: bool) -> int:
    """Bring a candidate's changes into your files. A comparison's id means its winner.

    If your files have moved on, the changes are merged. On a conflict nothing changes.

    \b
    Example:
      agentshell apply 3f9a
    """
    catalog = open_catalog()
    record = _candidate(catalog, reference)
    if record.worktree is None:
        raise UsageError(f"Session {record.id} has no worktree: it worked in {record.cwd} itself.")
    if record.status == "running":
        raise UsageError(f"Session {record.id} is still running.")
    worktree, files, said = worktrees.load(record.worktree), [], []
    if branch is not None:
        keep.save_branch(worktree, branch, record.title)
        said.append(f"Saved {record.agent}'s changes as the branch {branch}.")
    if patch is not None:
        keep.save_patch(worktree, patch, overwrite=force)
        said.append(f"Saved {record.agent}'s changes as {patch}.")
    if not said:
        try:
            files = keep.apply(worktree)
        except keep.Conflict as conflict:
            return output.fail(str(conflict), {"id": record.id, "conflicts": conflict.files})
        said = [f"Applied {record.agent}'s changes to {plural(len(files), 'file')} in {worktree.root}.", *files]
    if record.comparison and (comparison := find_comparison(catalog.store, record.comparison)):
        record_pick(catalog.store, comparison, record.id)
    data = {"id": record.id, "files": files, "branch": branch, "patch": patch and str(patch)}
    return output.succeed(data, "\n".join(said))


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
    catalog, paths = open_catalog(), set()
    for reference in references:
        comparison = find_comparison(catalog.store, reference)
        found = [each.result.workspace for each in comparison.ranked()] if comparison else [catalog.get(reference)]
        paths |= {each.worktree for each in found if each.worktree}
    root = None if everywhere or references else git.root_of(directory(cwd or "."))
    if root is None and force and not (everywhere or references):
        raise UsageError("This is not a git repository. To clean every project by force, give --all.")
    outcomes = keep.clean(catalog.store, root, only=paths if references else None, force=force)
    removed, kept = [each for each in outcomes if not each.reason], [each for each in outcomes if each.reason]
    lines = [f"Removed {plural(len(removed), 'worktree')}.", *(f"Kept {each.path}: {each.reason}." for each in kept)]
    if any(each.reason == keep.UNAPPLIED for each in kept):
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
