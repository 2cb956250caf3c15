"""Keeping a candidate's work: applying it to the user's files, or saving it as a branch or a patch."""

from functools import partial
from pathlib import Path
from typing import Literal

from agentshell_core.client.detaching import apply_from
from agentshell_core.model import scoreboard
from agentshell_core.model.by_test import tests_to_take
from agentshell_core.model.caller import absolute
from agentshell_core.model.commands.landing import DescribeWork
from agentshell_core.model.commands.live import NextRound
from agentshell_core.model.commands.reviewing import Select, SelectWithTests
from agentshell_core.model.commands.work import Apply, Save
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.landing import CommitChoice, WorkToLand
from agentshell_core.model.text import one_line, plural, some, tilde
from agentshell_core.model.work import DeliveryReport

from ...render.rows import Span
from ...render.status import verdict_of
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, InfoDialog, LineDialog, ask
from ...workbench import Workbench
from . import delivering
from .candidates import why_still_working
from .commit_messages import ask_for_message
from .pickers import pick_file
from .terminal_git import run_git_work

_WayToApply = Literal["apply", "commit", "with tests", "discard mine"]
_NextStep = Literal["stay", "winner", "round"]


def why_nothing_to_keep(page: Page, candidate: Candidate) -> str | None:
    if candidate.result.workspace.worktree is None:
        return "This agent worked in your own files, so there is nothing to bring home."
    still_working = why_still_working(page, candidate)
    if still_working is None and candidate.changes is not None and not candidate.has_changes:
        name, _ = page.bench.candidate_name(candidate)
        return f"{name} changed no file, so there is nothing to keep."
    return still_working


def why_nothing_to_apply(page: Page, candidate: Candidate) -> str | None:
    if page.bench.reading.parts:  # The chosen parts are applied, whichever candidate is current.
        return None
    return why_nothing_to_keep(page, candidate)


async def apply(page: Page, candidate: Candidate) -> None:
    """Apply the parts that the user has chosen, as a checked candidate of their own. With none, apply this one."""
    bench = page.bench
    parts = bench.reading.parts
    if not parts:
        await _apply_whole(page, candidate)
        return
    bench.reading.drop_choices()
    words = "Checking your selection…" if bench.comparison.check else "Putting your selection together…"
    try:
        with page.ui.progress(words):
            selection_id = await page.call(Select(bench.task.id, parts))
    except AgentShellError as error:
        bench.reading.restore_choices(parts)
        raise UsageError(_with_names(page, str(error))) from None
    await _offer_selection(page, bench, selection_id)


def _with_names(page: Page, message: str) -> str:
    """Replace each candidate's id with its number and name as the diff shows them, which keeps a blind name blind."""
    for candidate in page.bench.candidates:
        name, _ = page.bench.numbered_name(candidate)
        message = message.replace(candidate.result.id, name)
    return message


async def _offer_selection(page: Page, bench: Workbench, selection_id: str) -> None:
    """Offer to apply a selection whose check has ended, or say where it is if the user has left the screen."""
    ui = page.ui
    bench.reading.candidate = selection_id
    bench.changed()
    if ui.screen is page:
        await _apply_whole(page, bench.comparison.shown(selection_id))
    else:
        ui.notify(f"Your selection is checked. It is under {ui.keymap.label('app.compare')}.")


async def _apply_whole(page: Page, candidate: Candidate) -> None:
    bench = page.bench
    candidate_id = candidate.result.id
    work = await page.call(DescribeWork(candidate_id, bench.cwd))
    way = await _ask_how_to_apply(page, candidate, work)
    if way is None:
        return
    if way == "with tests":
        with page.ui.progress("Checking it with those tests…"):
            selection_id = await page.call(SelectWithTests(candidate_id, bench.cwd))
        await _offer_selection(page, bench, selection_id)
        return
    command: Apply | None = Apply(candidate_id, bench.cwd, discard_mine=way == "discard mine", tree=candidate.tree)
    if way == "commit":
        command = await ask_how_to_land(page, candidate, work)
    if command:
        await _carry_out(page, candidate, command)


async def land(page: Page, candidate: Candidate) -> None:
    """Apply and commit a whole candidate, with one dialog."""
    if page.bench.reading.parts:
        raise UsageError(f"This lands a whole candidate. {page.key('diff.apply')} takes the parts that you chose.")
    work = await page.call(DescribeWork(candidate.result.id, page.bench.cwd))
    command = await ask_how_to_land(page, candidate, work)
    if command:
        await _carry_out(page, candidate, command)


async def ask_how_to_land(page: Page, candidate: Candidate, work: WorkToLand) -> Apply | None:
    """Show what would be committed, and ask for the message. Return the command that does it, if the user agrees."""
    bench = page.bench
    title = f"Commit on {work.present_branch or 'no branch'}"
    if not work.is_fit:
        title += " anyway?"
    body = _preview(page, candidate, work, room=page.app.size.height // 4 - 3)
    earlier = bench.reading.commit_messages.get(work.session)
    choice = await ask_for_message(page, bench.client, work, body, title=title, earlier=earlier, is_blind=bench.blind)
    if choice is None:
        return None
    bench.reading.commit_messages[work.session] = choice.message
    return Apply(work.session, bench.cwd, choice.message, keeps_commits=choice.keeps_commits, tree=candidate.tree)


async def _carry_out(page: Page, candidate: Candidate, command: Apply) -> None:
    bench = page.bench
    host = bench.client.host
    if host:
        places = [("To a clone on this machine", "here"), (f"To {bench.cwd} on {host}", "there")]
        place = await ask(page, ChoiceDialog("Apply it where?", places))
        if place == "here":
            await _apply_to_clone(page, candidate, command)
        if place != "there":
            return
    kept = await delivering.deliver(page, command)
    if kept is None:
        return
    if not delivering.lacks_commit(kept):
        bench.reading.commit_messages.clear()
    bench.set_blind(False)
    await _ask_what_next(page, bench, candidate, kept)


async def _ask_how_to_apply(page: Page, candidate: Candidate, work: WorkToLand) -> _WayToApply | None:
    ways: list[tuple[str, _WayToApply | None]] = [("Apply it to my files", "apply"), ("Apply it and commit", "commit")]
    if work.spared:
        ways.append(("Apply it, and discard my uncommitted work as it did", "discard mine"))
    rivals = page.bench.comparison.rivals(candidate.result.id)
    test_count = sum(len(tests) for tests in tests_to_take(candidate, rivals).values())
    if test_count:
        ways.append((f"Apply it with {plural(test_count, 'test')} by its rivals that it passes", "with tests"))
    ways.append(("Cancel", None))
    title = "Apply this?" if candidate.good else "Apply anyway?"
    preview = _preview(page, candidate, work, room=page.app.size.height // 2 - 5)
    return await ask(page, ChoiceDialog(title, ways, preview))


def _what_stands_against(candidate: Candidate) -> str:
    """Say why a candidate is not fit to apply."""
    merits = candidate.merits
    if candidate.result.status != "succeeded":
        return "Its turn did not run to its end, so the work may be half done."
    if candidate.check is None or candidate.check.passed is None:
        return "The check has given no verdict on it."
    if merits.weakened:
        return "It weakened the check."
    if merits.broke:
        return f"It broke {plural(len(merits.broke), 'test')}." if candidate.check.tests else "It broke the check."
    return "It fails the check."


def _preview(page: Page, candidate: Candidate, work: WorkToLand, *, room: int) -> list[Span]:
    """Say whose work it is, what the check said of it, and which files it changes, in about `room` lines."""
    bench = page.bench
    spans = [bench.candidate_name(candidate), ("  ", ""), verdict_of(candidate, None)]
    if candidate.check is None:
        spans.append(("  no check has run", "warning"))
    if candidate.is_selection:
        origins = scoreboard.kinship(bench.comparison, candidate, lambda each: bench.candidate_name(each)[0])
        if origins:
            spans.append((f"\n{origins[0]}", ""))
    if bench.comparison.judges_choice == candidate.result.id:
        spans.append(("\nIt is a judge's choice. That is an opinion, and no test proves it the best.", ""))
    if not candidate.good:
        spans.append((f"\n{_what_stands_against(candidate)}", "warning"))
    elif candidate.check and not candidate.merits.passes and candidate.merits.old_failures:
        spans.append((f"\nIt leaves {plural(len(candidate.merits.old_failures), 'test')} failing, as before.", ""))
    if work.spared:
        spans.append((f"\nIt discarded your uncommitted work in {some(work.spared, 3)}. That stays.", "warning"))

    files = candidate.changes.details if candidate.changes else []
    room = max(2, room)
    for file in files[:room]:
        counts = " binary" if file.added is None else f" +{file.added} -{file.removed}"
        spans += [(f"\n  {file.status:<9}", "muted"), (one_line(file.path, 48), ""), (counts, "muted")]
    if len(files) > room:
        spans.append((f"\n  and {plural(len(files) - room, 'more file')}", "muted"))
    return spans


async def _ask_what_next(page: Page, bench: Workbench, applied: Candidate, kept: DeliveryReport) -> None:
    """Show what an apply did, and let the user go on with the winner or start a new round."""
    winner_id = applied.result.id
    choices: list[tuple[str, _NextStep]] = [("Stay here: follow-ups go on in the worktrees", "stay")]
    if not bench.is_busy:
        if bench.session(winner_id):
            choices.append((f"Go on with {applied.label} in my own files, and close the other panes", "winner"))
        choices.append(("Start a new round for all panes, from my files as they are now", "round"))
    undo_flags = ""
    if bench.client.host:
        undo_flags = f" --there --host {bench.client.host} --cwd {kept.root}"
    next_step = await ask(page, ChoiceDialog(f"✓ Applied {applied.label}", choices, what_changed(kept, undo_flags)))
    if next_step in ("winner", "round"):
        staying = winner_id if next_step == "winner" else None
        await page.call(NextRound(bench.task.id, staying))
        page.ui.go_home()


def what_changed(kept: DeliveryReport, undo_flags: str = "") -> str:
    """Say what an apply did, and how to take that back."""
    state = "not staged"
    if kept.commit:
        state = f"committed as {', '.join(kept.commits)}"
    elif kept.was_committed_before:
        state = "committed before"
    if kept.files:
        names = one_line(", ".join(kept.files), 200)
        lines = [f"{plural(len(kept.files), 'file')} changed in {tilde(kept.root)}, {state}: {names}"]
    elif kept.commit or kept.was_committed_before:
        lines = [f"It was already applied in {tilde(kept.root)}, and is {state}."]
    else:
        lines = [f"It was already applied in {tilde(kept.root)}."]
    if kept.merged_check and kept.merged_check.check.passed:
        lines.append("The merged result passes the check.")
    lines += [f"! {warning}" for warning in kept.warnings]
    if kept.commit:
        lines.append(f"To take it back: git revert {' '.join(reversed(kept.commits))}")
    elif kept.files:
        lines.append(f"To take it back: agentshell apply --undo{undo_flags}")
    return "\n".join(lines)


async def _apply_to_clone(page: Page, candidate: Candidate, command: Apply) -> None:
    """Apply a candidate from another machine to a clone on this one."""
    bench = page.bench
    if command.keeps_commits or command.discard_mine:
        raise UsageError(f"Only on {bench.client.host} can its commits be kept, or your work there be discarded.")
    folder = await ask(page, LineDialog("Apply to the clone in", absolute(".")))
    if not folder:
        return
    this_machine = await page.ui.tasks.connect(None)
    message = command.commit_message
    packed, kept = await apply_from(bench.client, candidate.result.id, this_machine, folder, message)
    if message is not None:
        from agentshell_core.client import committing  # It loads our git code, which would slow a screen's opening.

        commit = partial(committing.commit_packed, page.ui.startup.data, kept, packed, message)
        kept = await run_git_work(page.ui, kept.root, commit, delivering.lacks_commit)
    bench.set_blind(False)
    await ask(page, InfoDialog(f"✓ Applied {candidate.label}", [(what_changed(kept), "")]))


async def save_as_branch(page: Page, candidate: Candidate) -> None:
    candidate_id = candidate.result.id
    bench = page.bench
    name = await ask(page, LineDialog("Save as the branch", bench.comparison.branch))
    if not name:
        return
    work = await page.call(DescribeWork(candidate_id, bench.cwd))
    choice = await ask_for_message(page, bench.client, work, title=f"Commit on {name}")
    if choice:
        kept = await _save_branch(page, work, name, choice)
        page.notify(" ".join([f"Saved the branch {name}.", *kept.warnings]))


async def _save_branch(page: Page, work: WorkToLand, name: str, choice: CommitChoice) -> DeliveryReport:
    if page.bench.client.host:
        return await page.call(
            Save(work.session, work.root, name, message=choice.message, keeps_commits=choice.keeps_commits)
        )
    from agentshell_core.client import committing  # It loads our git code, which would slow a screen's opening.

    save = partial(committing.save_branch, page.ui.startup.data, work, name, choice)
    return await run_git_work(page.ui, work.root, save)


async def save_as_patch(page: Page, candidate: Candidate) -> None:
    candidate_id = candidate.result.id
    host = page.bench.client.host
    name = f"{candidate_id[:6]}.patch"
    path: str | Path | None
    if host:
        path = await ask(page, LineDialog(f"Save the patch on {host} as", f"{page.bench.cwd}/{name}"))
    else:
        path = await pick_file(page, "Save the patch as", name)
    if path:
        # Only on this machine has the user been asked about a file that exists.
        kept = await page.call(Save(candidate_id, page.bench.cwd, patch=str(path), overwrite=host is None))
        page.notify(" ".join([f"Wrote {path}.", *kept.warnings]))
