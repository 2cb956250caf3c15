"""What the user can do with a candidate."""

from pathlib import Path
from typing import Literal

from agentshell_core.client.detaching import apply_from
from agentshell_core.model import scoreboard
from agentshell_core.model.by_test import tests_to_take
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.live import NextRound, Pick
from agentshell_core.model.commands.reviewing import Select, SelectWithTests
from agentshell_core.model.commands.work import Apply, Clean, ListWins, Save
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.figures import UNKNOWN
from agentshell_core.model.text import one_line, plural, tilde
from agentshell_core.model.work import Kept

from ..render.rows import Span
from ..render.status import verdict_of
from .base import Page
from .dialogs import Choose, Enter, Read, Write, ask, confirm
from .export import export
from .pickers import pick_file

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


def _preview(page: Page, candidate: Candidate) -> list[Span]:
    """Whose work it is, what the check said of it, and its files."""
    bench, files = page.bench, candidate.changes.details if candidate.changes else []
    spans = [bench.candidate_name(candidate), ("  ", ""), verdict_of(candidate, None)]
    spans += [("  no check has run" * (candidate.check is None), "warning")]
    if candidate.is_selection:
        kin = scoreboard.kinship(bench.comparison, candidate, lambda each: bench.candidate_name(each)[0])
        spans.append((f"\n{kin[0]}" if kin else "", ""))
    if not candidate.good:
        spans.append(("\nIt did not succeed and pass with its tests intact.", "warning"))
    room = max(2, page.app.size.height // 2 - 5)
    for file in files[:room]:
        counts = " binary" if file.added is None else f" +{file.added} -{file.removed}"
        spans += [(f"\n  {file.status:<9}", "muted"), (one_line(file.path, 48), ""), (counts, "muted")]
    return [*spans, (f"\n  and {plural(len(files) - room, 'more file')}" * (len(files) > room), "muted")]


def _with_names(page: Page, message: str) -> str:
    """Replace each candidate's id with its place and name as the diff shows them, which keeps a blind name blind."""
    for place, candidate in enumerate(page.bench.comparison.ranked(), start=1):
        name, _ = page.bench.candidate_name(candidate)
        message = message.replace(candidate.result.id, f"#{place} {name}")
    return message


async def apply_chosen(page: Page, candidate: Candidate) -> None:
    """The parts that the user has chosen become a candidate first. With none, it is this candidate whole."""
    ui, bench = page.ui, page.bench
    if parts := bench.reading.parts:
        bench.reading.drop_choices()
        if bench.comparison.check:
            page.notify("Checking your selection…", timeout=3)
        try:
            bench.reading.candidate = await page.call(Select(bench.task.id, parts))
        except AgentShellError as error:
            bench.reading.restore_choices(parts)
            raise UsageError(_with_names(page, str(error))) from None
        bench.changed()
        if ui.screen is not page:
            ui.notify(f"Your selection is checked. It is under {ui.keymap.label('app.compare')}.")
            return
        candidate = bench.comparison.shown(bench.reading.candidate)
    await apply(page, candidate)


async def apply(page: Page, candidate: Candidate) -> None:
    bench, session = page.bench, _require_work(page, candidate)
    ways = [("Apply it to my files", "apply"), ("Apply it and commit", "commit"), ("Cancel", "")]
    rivals_tests = sum(map(len, tests_to_take(candidate, bench.comparison.rivals(session)).values()))
    if rivals_tests:
        ways.insert(2, (f"Apply it with {plural(rivals_tests, 'test')} by its rivals that it passes", "tests"))
    way = await ask(page, Choose("Apply this?" if candidate.good else "Apply anyway?", ways, _preview(page, candidate)))
    if way == "tests":
        await _apply_with_tests(page, session)
        return
    proposed = one_line(bench.comparison.prompt, 72)
    message = await ask(page, Write("Commit message", proposed)) if way == "commit" else None
    if not way or (way == "commit" and not message):
        return
    latest = bench.comparison.candidates.get(session)
    if latest is None or latest.tree != candidate.tree:
        raise UsageError("This candidate has changed meanwhile. Look at it again.")
    if bench.client.host:
        places = [("To a clone on this machine", "here"), (f"To {bench.cwd} on {bench.client.host}", "there")]
        if (place := await ask(page, Choose("Apply it where?", places))) != "there":
            if place == "here":
                await _apply_to_clone(page, candidate, message)
            return
    kept = await page.call(Apply(session, bench.cwd, message))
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


async def _apply_with_tests(page: Page, session: str) -> None:
    """Make a selection of a candidate's work and its rivals' tests, and offer to apply that once it is checked."""
    ui = page.ui
    bench = page.bench
    page.notify("Checking it with those tests…", timeout=3)
    selection = await page.call(SelectWithTests(session, bench.cwd))
    bench.reading.candidate = selection
    bench.changed()
    if ui.screen is page:
        await apply(page, bench.comparison.shown(selection))
    else:
        ui.notify(f"Your selection is checked. It is under {ui.keymap.label('app.compare')}.")


def _what_changed(kept: Kept, undo_flags: str = "") -> str:
    """Say what an apply did, and how to take that back."""
    state = "not staged"
    if kept.commit:
        state = f"committed as {kept.commit}"
    elif kept.was_committed_before:
        state = "committed before"
    if kept.files:
        names = one_line(", ".join(kept.files), 200)
        lines = [f"{plural(len(kept.files), 'file')} changed in {tilde(kept.root)}, {state}: {names}"]
    elif kept.commit or kept.was_committed_before:
        lines = [f"It was already applied in {tilde(kept.root)}, and is {state}."]
    else:
        lines = [f"It was already applied in {tilde(kept.root)}."]
    lines += [f"! {each}" for each in kept.warnings]
    if kept.commit:
        lines.append(f"To take it back: git revert {kept.commit}")
    elif kept.files:
        lines.append(f"To take it back: agentshell apply --undo{undo_flags}")
    return "\n".join(lines)


async def _apply_to_clone(page: Page, candidate: Candidate, message: str | None) -> None:
    bench = page.bench
    if folder := await ask(page, Enter("Apply to the clone in", absolute("."))):
        kept = await apply_from(bench.client, candidate.result.id, await page.ui.tasks.connect(None), folder, message)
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
