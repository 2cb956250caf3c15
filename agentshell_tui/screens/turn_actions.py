"""What the user can do about turns: plan first, add images, undo, and go on with another agent."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from agentshell_core.model.commands.live import CloseSession, Configure, ResumeSessions, Undo
from agentshell_core.model.errors import UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.text import one_line
from agentshell_core.model.undoing import Undoing, no_record_in_words, turn_numbers
from agentshell_core.model.views import SessionView

from .. import terminal
from ..image_marks import pasted_images
from ..render.rows import Span
from .base import Page
from .dialogs import Choose, ask, confirm
from .pickers import pick_agent

_FILES_SHOWN = 6
_DOUBTFUL_SHOWN = 3
_Answer = Literal["undo", "hand over", "choose files"]


async def set_planning(page: Page, wanted: bool | None) -> None:
    """For the targeted panes. None switches it."""
    targets = page.bench.targets
    plans = not any(each.request.plan for each in targets) if wanted is None else wanted
    for session in targets:
        await page.call(Configure(session.id, plan=plans))


async def choose_images(folder: str, typed: str) -> list[str]:
    """The files that the user has named, or else the clipboard's."""
    if not typed:
        return [await asyncio.to_thread(terminal.save_clipboard_image)]
    if paths := pasted_images(typed, folder):
        return paths
    raise UsageError(f"{one_line(typed)} is not a PNG, JPEG, GIF or WebP file.")


async def choose_earlier_prompt(page: Page, sent: list[str]) -> str | None:
    if not sent:
        raise UsageError("You have sent no prompt yet.")
    return await ask(
        page, Choose("Earlier prompts", [(one_line(each, 2000), each) for each in sent[::-1]], filters=True)
    )


async def hand_over(page: Page, session: SessionView, given: str = "") -> None:
    """The other agent gets this pane's place, its files and its transcript. This session stays in the list."""
    bench, transcript = page.bench, session.transcript
    if not transcript.turns or bench.is_ephemeral or session.is_busy:
        raise UsageError("A session is handed over between turns, once it has had one. An ephemeral one never is.")
    if not (spec := given or await pick_agent(page, "Go on with which agent?")):
        return
    is_same_agent = spec.partition(":")[0].strip().lower() == session.agent.name
    (new,) = await page.call(ResumeSessions(bench.task.id, session.id, Options(fork=is_same_agent), spec))
    await page.call(CloseSession(session.id))
    bench.select(new, alone=True)
    last = transcript.result_of(transcript.turns)
    if last and last.is_rate_limited:
        page.ui.take_back(bench, [transcript.prompt_of(transcript.turns).text])


async def _choose_undo(page: Page, session: SessionView) -> Undo | None:
    transcript = session.transcript
    choices: list[tuple[list[Span], Undo]] = [
        ([(f"{turn:>3}  ", "muted"), (one_line(transcript.prompt_of(turn).text), "")], Undo(session.id, turn))
        for turn in reversed(transcript.standing)
    ]
    last_undo = transcript.undo_to_take_back()
    if last_undo:
        label = f"Take the last undo back, which brings back {turn_numbers(last_undo.undone)}"
        choices.insert(bool(choices), ([(label, "")], Undo(session.id, redo=True)))
    if len(choices) > 1:
        return await ask(page, Choose("Go back to before which turn?", choices))
    return choices[0][1] if choices else Undo(session.id)


def _first_lines(lines: list[str], limit: int) -> str:
    shown = [one_line(line, 200) for line in lines[:limit]]
    if len(lines) > limit:
        shown.append(f"and {len(lines) - limit} more")
    return "".join(f"{line}\n" for line in shown)


def _preview(undoing: Undoing) -> list[Span]:
    return [
        (_first_lines(undoing.file_lines(), _FILES_SHOWN), "bold"),
        (_first_lines(undoing.doubt_lines(), _DOUBTFUL_SHOWN), "warning"),
        ("\n".join(undoing.remarks()), "muted"),
    ]


async def _choose_files(page: Page, doubtful: dict[str, str], chosen: tuple[str, ...]) -> tuple[str, ...]:
    """Let the user tick the doubtful files that are to go back too, until they are done."""
    paths = list(doubtful)
    ticked = set(chosen)
    done = 0
    everything = 1
    row = done
    while True:
        rows: list[list[Span]] = [[("Done", "bold")], [("Tick all, or none", "")]]
        for path, reason in doubtful.items():
            box = "[x] " if path in ticked else "[ ] "
            rows.append([(box + one_line(path, 200), ""), (f"  {reason}", "muted")])
        body = "These may be your own changes, or the agent's. Enter ticks a file, and then it goes back too."
        choices = [(spans, number) for number, spans in enumerate(rows)]
        answer = await ask(page, Choose("Which files go back too?", choices, body, start=row or everything + 1))
        if answer is None or answer == done:
            return tuple(path for path in paths if path in ticked)
        row = answer
        if answer == everything:
            ticked = set() if ticked == set(paths) else set(paths)
        else:
            ticked ^= {paths[answer - everything - 1]}


async def _agree_on_undo(page: Page, session: SessionView, command: Undo) -> tuple[Undo, _Answer | None]:
    """Show the preview. Return the command with the files that the user chose, and what they want done."""
    preview = await page.call(replace(command, dry_run=True))
    if command.redo:
        title = f"Bring {turn_numbers(preview.restored)} back?"
        is_wanted = await ask(page, Choose(title, [("Bring it back", True), ("Cancel", False)], _preview(preview)))
        return command, "undo" if is_wanted else None
    title = f"Take {turn_numbers(preview.undone)} of {page.bench.name_of(session)} back?"
    if preview.unrecorded:
        body = f"{no_record_in_words(preview.unrecorded)} All files stay as they are."
        is_wanted = await confirm(page, title, body, "Take back only the conversation")
        return replace(command, keep_files=True), "undo" if is_wanted else None
    doubtful = preview.doubtful
    choices: list[tuple[str, _Answer | None]] = [
        ("Undo, and edit the prompt", "undo"),
        ("Undo, and give the prompt to another agent", "hand over"),
    ]
    if doubtful:
        choices.append(("Choose among the doubtful files", "choose files"))
    while True:
        answer = await ask(page, Choose(title, [*choices, ("Cancel", None)], _preview(preview)))
        if answer != "choose files":
            return command, answer
        command = replace(command, include=await _choose_files(page, doubtful, command.include))
        preview = await page.call(replace(command, dry_run=True))


async def undo(page: Page, session: SessionView) -> None:
    """Take turns back after a preview. The prompt of the first comes back, to edit and send again."""
    bench = page.bench
    command = await _choose_undo(page, session)
    if command is None:
        return
    command, answer = await _agree_on_undo(page, session, command)
    if answer is None:
        return
    undoing = await page.call(command)
    if undoing.prompt:
        bench.select(session.id, alone=True)
        page.ui.take_back(bench, [undoing.prompt])
    if answer == "hand over":
        await bench.client.until(lambda: not (session.is_busy and bench.session(session.id)))
        await hand_over(page, session)
