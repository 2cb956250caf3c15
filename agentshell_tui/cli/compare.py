"""`agentshell compare` and `check`."""

import asyncio
from typing import Any

import click

from agentshell_core.checks.ranking import SUMMARY
from agentshell_core.checks.suggestion import suggest_check
from agentshell_core.compare import keep, scoreboard
from agentshell_core.compare.comparison import Candidate, Comparison
from agentshell_core.compare.round import Round, summed
from agentshell_core.compare.storage import find_comparison
from agentshell_core.errors import AgentShellError, UsageError
from agentshell_core.options import directory
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.sessions.opening import open_session
from agentshell_core.sessions.session import Session
from agentshell_core.transcript import Transcript
from agentshell_core.workspace import git

from . import output
from .common import REQUEST, given, open_catalog, options, read_prompt, until_signal
from .progress import Progress


async def _compete(round_: Round, sessions: list[Session], prompt: str, jobs: int, *, isolated: bool) -> None:
    start = await round_.start() if isolated else None
    slots = asyncio.Semaphore(jobs)

    async def compete(session: Session) -> None:
        progress = session.on_event = Progress(f"[{session.label}] ")
        try:
            async with slots:
                try:
                    session.check(prompt)
                    if start:
                        worktree = await round_.isolate(session, start)
                        tasks.create_task(round_.check_base(worktree, session.request.cwd))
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

    async with asyncio.TaskGroup() as tasks:
        for session in sessions:
            tasks.create_task(compete(session))


def _scoreboard(comparison: Comparison) -> str:
    ranked = comparison.ranked()
    rows = [[*scoreboard.row(comparison, each), each.result.id] for each in ranked]
    lines = [output.table([[*scoreboard.HEADER, "Id"], *rows]), "", comparison.why() or SUMMARY, *comparison.caveats()]
    lines += [f"{each.label}: {remark}" for each in ranked for remark in scoreboard.remarks(each)]
    if ranked[0].good and ranked[0].changes and ranked[0].changes.files:
        lines.append(f"Keep the first:  agentshell apply {ranked[0].result.id}")
    if not comparison.ephemeral:
        lines.append(f"Read them all:   agentshell export {comparison.id}")
    return "\n".join(lines)


def _conclude(comparison: Comparison) -> int:
    ranked, data, board = comparison.ranked(), comparison.data(), _scoreboard(comparison)
    can_check = comparison.check is None and any(each.tree for each in ranked)
    data["suggested_check"] = suggestion = suggest_check(comparison.cwd) if can_check else None
    if suggestion:
        board += (
            f"\nNo check has run. To rank them by their tests:  agentshell check {comparison.id} --check '{suggestion}'"
        )
    if any(each.passed for each in ranked):
        return output.succeed(data, board)
    if not any(each.result.status == "succeeded" for each in ranked):
        return output.fail("No agent ran to its end.", data, text=board)
    blind = comparison.sight == "blind"
    return output.fail(
        "The check cannot see the worktrees." if blind else "No candidate passed its check.", data, 3, text=board
    )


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

    They may edit their worktrees and run the check. Other commands that write need --allow or --access full.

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
    return _conclude(comparison)


def _to_check(catalog: Catalog, reference: str, cwd: str) -> tuple[Round, list[str]]:
    """A session that was in no comparison becomes one of its own."""
    store, config = catalog.store, catalog.config
    if not catalog.lookup(reference) and (comparison := find_comparison(store, reference)):
        return Round(store, config, comparison.cwd, None, comparison), list(comparison.candidates)
    choice = keep.choose(catalog, reference, cwd)
    if choice.comparison:
        return Round(store, config, choice.comparison.cwd, None, choice.comparison), [choice.session]
    record = catalog.get(choice.session)
    transcript, round_ = Transcript.of(catalog.events(record)), Round(store, config, record.home or cwd)
    round_.comparison.prompt = record.title
    round_.comparison.candidates[record.id] = Candidate(summed(transcript.results, transcript.response()))
    return round_, [record.id]


@click.command("check")
@click.argument("reference", metavar="ID")
@options("check cwd")
def check_command(reference: str, check: str | None, cwd: str | None) -> int:
    """Check the latest work of a comparison or a candidate again, and rank it.

    With another --check, every candidate of the comparison is checked again.

    \b
    Example:
      agentshell check 3f9a --check "pytest -q"
    """
    catalog = open_catalog()
    round_, sessions = _to_check(catalog, reference, directory(cwd or "."))
    comparison = round_.comparison
    command = (check or "").strip() or comparison.check or catalog.config.check
    if not command:
        suggestion = suggest_check(comparison.cwd)
        raise UsageError("No check is set. Give one with --check" + (f" '{suggestion}'" if suggestion else " CMD"))
    if running := [
        each for each in comparison.candidates if any(r.status == "running" for r in catalog.store.find(each))
    ]:
        raise UsageError(f"Session {running[0]} is still running.")
    if command != comparison.check or comparison.sight == "blind":
        sessions = list(comparison.candidates)
    round_.set_check(command)

    async def check_all() -> None:
        async with asyncio.TaskGroup() as tasks:
            for session in sessions:
                candidate = comparison.candidates[session]
                tasks.create_task(round_.assess(candidate, even_if_failed=True, with_later_edits=True))

    until_signal(check_all())
    return _conclude(comparison)
