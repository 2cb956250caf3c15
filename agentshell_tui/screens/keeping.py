"""What the user can do with a candidate."""

from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from agentshell_core.client.detaching import apply_from
from agentshell_core.model import review
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.live import AddSession, NextRound, Pick, Send
from agentshell_core.model.commands.work import Apply, Clean, DiffToReview, ListWins, Save
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.errors import UsageError
from agentshell_core.model.figures import UNKNOWN
from agentshell_core.model.text import one_line, plural
from agentshell_core.model.work import Kept

from ..render.rows import Span
from .base import Page
from .dialogs import Choose, Enter, Read, ask, confirm
from .export import export
from .pickers import pick_agent, pick_file

_NextStep = Literal["stay", "winner", "round"]


def _require_work(page: Page, candidate: Candidate) -> str:
    """The id of its session."""
    session = page.bench.session(candidate.result.id)
    if candidate.result.workspace.worktree is None:
        raise UsageError("This agent worked in your own files, so there is nothing to bring home.")
    if session and session.is_busy:
        raise UsageError(f"{page.bench.name_of(session)} is still working.")
    return candidate.result.id


async def pick(page: Page, candidate: Candidate) -> None:
    page.bench.set_blind(False)
    await page.call(Pick(page.bench.task.id, candidate.result.id))
    page.notify(f"You picked {candidate.label}.")


async def apply(page: Page, candidate: Candidate) -> None:
    bench, session = page.bench, _require_work(page, candidate)
    warning = "This candidate did not succeed and pass with its tests intact."
    if not (candidate.good or await confirm(page, "Apply anyway?", warning, "Apply it")):
        return
    if bench.client.host:
        places = [("To a clone on this machine", "here"), (f"To {bench.cwd} on {bench.client.host}", "there")]
        if (place := await ask(page, Choose("Apply it where?", places))) != "there":
            if place == "here":
                await _apply_to_clone(page, candidate)
            return
    kept = await page.call(Apply(session, bench.cwd))
    bench.set_blind(False)
    choices: list[tuple[str, _NextStep]] = [("Stay here: follow-ups go on in the worktrees", "stay")]
    if not bench.is_busy:
        if bench.session(session):
            choices.append((f"Go on with {candidate.label} in my own files, and close the other panes", "winner"))
        choices.append(("Start a new round for all panes, from my files as they are now", "round"))
    body = _what_changed(kept, f" --there --host {bench.client.host} --cwd {kept.root}" if bench.client.host else "")
    if (next_step := await ask(page, Choose(f"✓ Applied {candidate.label}", choices, body))) in ("winner", "round"):
        await page.call(NextRound(bench.task.id, session if next_step == "winner" else None))
        page.ui.go_home()


def _what_changed(kept: Kept, undo_flags: str = "") -> str:
    changed = f"{plural(len(kept.files), 'file')} changed in {kept.root}, not staged"
    lines = [f"{changed}: {one_line(', '.join(kept.files), 200)}", *(f"! {each}" for each in kept.warnings)]
    return "\n".join([*lines, f"To take it back: agentshell apply --undo{undo_flags}"])


async def _apply_to_clone(page: Page, candidate: Candidate) -> None:
    bench = page.bench
    if folder := await ask(page, Enter("Apply to the clone in", absolute("."))):
        kept = await apply_from(bench.client, candidate.result.id, await page.ui.tasks.connect(None), folder)
        bench.set_blind(False)
        await ask(page, Read(f"✓ Applied {candidate.label}", [(_what_changed(kept), "")]))


async def branch(page: Page, candidate: Candidate) -> None:
    session = _require_work(page, candidate)
    if name := await ask(page, Enter("Save as the branch", f"agentshell/{session[:6]}")):
        kept = await page.call(Save(session, page.bench.cwd, branch=name))
        page.notify(" ".join([f"Saved the branch {name}.", *kept.warnings]))


async def patch(page: Page, candidate: Candidate) -> None:
    session = _require_work(page, candidate)
    host, name = page.bench.client.host, f"{session[:6]}.patch"
    if host:
        path: str | Path | None = await ask(page, Enter(f"Save the patch on {host} as", f"{page.bench.cwd}/{name}"))
    else:
        path = await pick_file(page, "Save the patch as", name)
    if path:
        kept = await page.call(Save(session, page.bench.cwd, patch=str(path), overwrite=host is None))
        page.notify(" ".join([f"Wrote {path}.", *kept.warnings]))


async def cross_review(page: Page, candidate: Candidate) -> None:
    """The review runs in a pane of its own, so that the user can ask more."""
    bench = page.bench
    folder, diff = await page.call(DiffToReview(bench.cwd, session=candidate.result.id))
    prompt = review.review_prompt(diff)
    spec = await pick_agent(page, "Who reviews it?", "The reviewer can read the worktree, and change nothing.")
    if not spec:
        return
    session_id = await page.call(AddSession(bench.task.id, spec, "reviewer", folder, f"Review of {candidate.label}"))
    reviewer = bench.client.view.sessions[session_id]
    bench.set_targeted(session_id, False)
    bench.select(session_id)
    page.ui.go_home()
    await page.call(Send([session_id], prompt))
    await bench.client.until(lambda: not reviewer.is_busy)
    if bench.session(session_id) and (results := reviewer.transcript.results):
        result, findings = review.read_findings(replace(results[-1], response=reviewer.transcript.response()))
        await ask(page, Read("Review", _findings(findings, result.reason)))


def _findings(findings: list[review.Finding] | None, reason: str | None) -> list[Span]:
    if findings is None:
        return [("✗ The review failed, so nothing is known about this diff.\n", "error bold"), (reason or "", "")]
    spans: list[Span] = []
    for each in findings:
        style = "error bold" if each.severity in ("critical", "high") else "warning"
        place = f"{each.file or UNKNOWN}:{each.line or UNKNOWN}"
        spans += [(f"{each.severity or UNKNOWN:<9}", style), (f"{place}\n", "bold"), (f"{each.message}\n\n", "")]
    return spans or [("✓ The reviewer reported no findings.", "success")]


async def export_comparison(page: Page) -> None:
    """An ephemeral one exists only in the open panes."""
    bench, comparison = page.bench, page.bench.comparison
    still_open = [session for session in comparison.candidates if bench.session(session)]
    await export(page, still_open if comparison.ephemeral else [comparison.id], comparison.id)


async def show_wins(page: Page) -> None:
    spans: list[Span] = []
    for row in await page.call(ListWins()):
        bar = "█" * round(row.wins / row.entered * 12)
        spans += [
            (f"{row.agent:<13}", f"@{row.agent}"),
            (f"{one_line(row.model or UNKNOWN, 28):<30}", ""),
            (f"{row.wins:>3} of {row.entered:<4}", "bold"),
            (f"{bar}\n", "success"),
        ]
    nothing: list[Span] = [("None yet. Pick or apply a candidate, and it counts here.", "muted")]
    await ask(page, Read("Your picks", spans or nothing))


async def clean(page: Page) -> None:
    bench = page.bench
    outcomes = await page.call(Clean(bench.cwd)) if bench.task.state.in_git else []
    if unapplied := [each.path for each in outcomes if each.discardable]:
        body = f"There is work in {plural(len(unapplied), 'worktree')} that was never applied or saved."
        if await confirm(page, "Discard it?", body, "Discard that work"):
            outcomes = [each for each in outcomes if not each.discardable]
            outcomes += await page.call(Clean(bench.cwd, paths=unapplied, force=True))
    kept = sum(bool(each.reason) for each in outcomes)
    page.notify(f"Removed {plural(len(outcomes) - kept, 'worktree')}, and kept {kept}.")
