"""What the user can do with a candidate."""

import asyncio

from msgspec.structs import replace

from agentshell_core.compare import keep, report, review
from agentshell_core.compare.comparison import Candidate
from agentshell_core.compare.storage import wins
from agentshell_core.errors import UsageError
from agentshell_core.text import one_line, plural
from agentshell_core.workspace import applying, git, saving

from ..render.rows import Span
from .base import Page
from .dialogs import Choose, Enter, Read, ask, confirm
from .export import export
from .pickers import pick_agent, pick_file


async def _choice(page: Page, candidate: Candidate) -> keep.Choice:
    bench = page.ui.bench
    seat = bench.seat_of(candidate.result.id)
    if candidate.result.workspace.worktree is None:
        raise UsageError("This agent worked in your own files, so there is nothing to bring home.")
    if seat and seat.busy:
        raise UsageError(f"{seat.name} is still working.")
    return await asyncio.to_thread(
        keep.choose_candidate, bench.catalog.store, bench.round.comparison, candidate.result.id, bench.cwd
    )


async def pick(page: Page, candidate: Candidate) -> None:
    page.ui.bench.pick(candidate.result.id)
    page.notify(f"You picked {candidate.label}.")


async def apply(page: Page, candidate: Candidate) -> None:
    bench, choice = page.ui.bench, await _choice(page, candidate)
    candidate = choice.candidate or candidate
    if not candidate.good and not await confirm(
        page, "Apply anyway?", "This candidate did not succeed and pass.", "Apply it"
    ):
        return
    files, notes, _ = await asyncio.to_thread(keep.apply, bench.catalog.store, choice)
    bench.set_blind(False)
    winner = bench.seat_of(candidate.result.id)
    choices = [("Stay here: follow-ups go on in the worktrees", "stay")]
    if not bench.busy:
        choices += [(f"Go on with {candidate.label} in my own files, and close the other panes", "winner")] * bool(
            winner
        )
        choices += [("Start a new round for all panes, from my files as they are now", "round")]
    body = (
        f"{plural(len(files), 'file')} changed in {choice.snapshot.root}, not staged: {one_line(', '.join(files), 200)}"
    )
    body = "\n".join([body, *(f"! {note}" for note in notes), "`agentshell apply --undo` takes it back."])
    if (next_step := await ask(page, Choose(f"✓ Applied {candidate.label}", choices, body))) in ("winner", "round"):
        bench.next_round(winner if next_step == "winner" else None)
        page.ui.go_home()


async def branch(page: Page, candidate: Candidate) -> None:
    snapshot, bench = (await _choice(page, candidate)).snapshot, page.ui.bench
    if name := await ask(page, Enter("Save as the branch", f"agentshell/{candidate.result.id[:6]}")):
        await asyncio.to_thread(
            saving.save_branch, page.ui.folder, snapshot, name, one_line(bench.round.comparison.prompt, 72)
        )
        page.notify(" ".join([f"Saved the branch {name}.", *applying.not_held_note(snapshot)]))


async def patch(page: Page, candidate: Candidate) -> None:
    snapshot = (await _choice(page, candidate)).snapshot
    if path := await pick_file(page, "Save the patch as", f"{candidate.result.id[:6]}.patch"):
        await asyncio.to_thread(saving.save_patch, page.ui.folder, snapshot, path, overwrite=True)
        page.notify(" ".join([f"Wrote {path}.", *applying.not_held_note(snapshot)]))


async def cross_review(page: Page, candidate: Candidate) -> None:
    """The review runs in a pane of its own, so that the user can ask more."""
    bench = page.ui.bench
    folder, diff = await asyncio.to_thread(review.session_diff, bench.catalog, bench.catalog.get(candidate.result.id))
    prompt = review.review_prompt(diff)
    if spec := await pick_agent(page, "Who reviews it?", "The reviewer can read the worktree, and change nothing."):
        session = bench.new_session(spec, folder)
        review.make_reviewer(session, f"Review of {candidate.label}")
        seat = bench.add(session)
        seat.fresh, seat.competes, seat.targeted = False, False, False
        page.ui.go_home()
        page.ui.main.select(seat)
        bench.send(prompt, [seat])
        await asyncio.wait([seat.task] if seat.task else [])
        if seat in bench.seats and session.transcript.results:
            result, findings = review.read_findings(
                replace(session.transcript.results[-1], response=session.transcript.response())
            )
            await ask(page, Read("Review", _findings(findings, result.reason)))


def _findings(findings: list[review.Finding] | None, reason: str | None) -> list[Span]:
    if findings is None:
        return [("✗ The review failed, so nothing is known about this diff.\n", "error bold"), (reason or "", "")]
    spans: list[Span] = []
    for each in findings:
        severity = (f"{each.severity or '–':<9}", "error bold" if each.severity in ("critical", "high") else "warning")
        spans += [severity, (f"{each.file or '–'}:{each.line or '–'}\n", "bold"), (f"{each.message}\n\n", "")]
    return spans or [("✓ The reviewer reported no findings.", "success")]


async def export_comparison(page: Page) -> None:
    bench = page.ui.bench
    comparison = bench.round.comparison
    await export(page, await asyncio.to_thread(report.sessions_of, bench.catalog, comparison), comparison)


async def show_wins(page: Page) -> None:
    spans: list[Span] = []
    for row in await asyncio.to_thread(wins, page.ui.bench.catalog.store):
        bar = "█" * round(row.wins / row.entered * 12)
        spans += [
            (f"{row.agent:<13}", f"@{row.agent}"),
            (f"{one_line(row.model or '–', 28):<30}", ""),
            (f"{row.wins:>3} of {row.entered:<4}", "bold"),
            (f"{bar}\n", "success"),
        ]
    await ask(
        page, Read("Your picks", spans or [("None yet. Pick or apply a candidate, and it counts here.", "muted")])
    )


async def clean(page: Page) -> None:
    bench = page.ui.bench
    root = await asyncio.to_thread(git.root_of, bench.cwd) or bench.cwd
    outcomes = await asyncio.to_thread(keep.clean, bench.catalog.store, root)
    if unapplied := [each.path for each in outcomes if each.discardable]:
        body = f"There is work in {plural(len(unapplied), 'worktree')} that was never applied or saved."
        if await confirm(page, "Discard it?", body, "Discard that work"):
            outcomes = [each for each in outcomes if each.path not in unapplied]
            outcomes += await asyncio.to_thread(keep.clean, bench.catalog.store, root, only=unapplied, force=True)
    kept = sum(bool(each.reason) for each in outcomes)
    page.notify(f"Removed {plural(len(outcomes) - kept, 'worktree')}, and kept {kept}.")
