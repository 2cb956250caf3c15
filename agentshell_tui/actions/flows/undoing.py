"""Undoing a pane's turns, or taking an undo back, after a preview."""

from typing import Literal

from msgspec.structs import replace

from agentshell_core.model.commands.live import Undo
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line
from agentshell_core.model.undoing import Undoing, no_record_in_words, turn_numbers
from agentshell_core.model.views import SessionView

from ...render.rows import Span
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask, confirm
from . import pane_sessions, past_prompts

_FILES_SHOWN = 6
_DOUBTFUL_SHOWN = 3
_UndoAnswer = Literal["undo", "hand over", "choose files"]

# The rows of the dialog in which the doubtful files are ticked.
_DONE_ROW = 0
_ALL_ROW = 1
_FIRST_FILE_ROW = 2


async def undo(page: Page, session: SessionView) -> None:
    """Take turns back after a preview. The prompt of the first comes back, to edit and send again."""
    bench = page.bench
    command = await _choose_turn(page, session)
    if command is None:
        return
    command, answer = await _agree_on_undo(page, session, command)
    if answer is None:
        return
    undoing = await page.call(command)
    if undoing.prompt:
        bench.select(session.id, alone=True)
        past_prompts.put_back(page, session.transcript.prompt_of(undoing.undone[0]))
    if answer == "hand over":
        await bench.client.until(lambda: not (session.is_busy and bench.session(session.id)))
        reason = pane_sessions.why_no_hand_over(page, session)
        if reason:
            raise UsageError(reason)
        await pane_sessions.hand_over(page, session)


async def _choose_turn(page: Page, session: SessionView) -> Undo | None:
    """Return the command for the turn to go back to. The user is asked only if there is a choice."""
    transcript = session.transcript
    choices: list[tuple[list[Span], Undo]] = []
    for turn in reversed(transcript.standing):
        label = [(f"{turn:>3}  ", "muted"), (one_line(transcript.prompt_of(turn).text), "")]
        choices.append((label, Undo(session.id, turn)))
    last_undo = transcript.undo_to_take_back()
    if last_undo:
        label = [(f"Take the last undo back, which brings back {turn_numbers(last_undo.undone)}", "")]
        choices.insert(1, (label, Undo(session.id, redo=True)))  # The latest turn, if there is one, stays first.
    if not choices:
        return Undo(session.id)  # The engine then says why there is nothing to undo.
    if len(choices) == 1:
        _, only_command = choices[0]
        return only_command
    return await ask(page, ChoiceDialog("Go back to before which turn?", choices))


async def _agree_on_undo(page: Page, session: SessionView, command: Undo) -> tuple[Undo, _UndoAnswer | None]:
    """Show the preview. Return the command with the files that the user chose, and what they want done."""
    preview = await page.call(replace(command, dry_run=True))
    choices: list[tuple[str, _UndoAnswer | None]]
    if command.redo:
        title = f"Bring {turn_numbers(preview.restored)} back?"
        choices = [("Bring it back", "undo"), ("Cancel", None)]
        return command, await ask(page, ChoiceDialog(title, choices, _describe(preview)))

    title = f"Take {turn_numbers(preview.undone)} of {page.bench.name_of(session)} back?"
    if preview.unrecorded:
        body = f"{no_record_in_words(preview.unrecorded)} All files stay as they are."
        if await confirm(page, title, body, "Take back only the conversation"):
            return replace(command, keep_files=True), "undo"
        return command, None

    doubtful = preview.doubtful
    choices = [("Undo, and edit the prompt", "undo"), ("Undo, and give the prompt to another agent", "hand over")]
    if doubtful:
        choices.append(("Choose among the doubtful files", "choose files"))
    choices.append(("Cancel", None))
    while True:
        answer = await ask(page, ChoiceDialog(title, choices, _describe(preview)))
        if answer != "choose files":
            return command, answer
        command = replace(command, include=await _choose_files(page, doubtful, command.include))
        preview = await page.call(replace(command, dry_run=True))


async def _choose_files(page: Page, doubtful: dict[str, str], chosen: tuple[str, ...]) -> tuple[str, ...]:
    """Let the user tick the doubtful files that are to go back too, until they are done."""
    body = "These may be your own changes, or the agent's. Enter ticks a file, and then it goes back too."
    paths = list(doubtful)
    ticked = set(chosen)
    cursor = _FIRST_FILE_ROW
    while True:
        rows: list[list[Span]] = [[("Done", "bold")], [("Tick all, or none", "")]]
        for path, reason in doubtful.items():
            box = "[x] " if path in ticked else "[ ] "
            rows.append([(box + one_line(path, 200), ""), (f"  {reason}", "muted")])
        choices = [(spans, number) for number, spans in enumerate(rows)]
        row = await ask(page, ChoiceDialog("Which files go back too?", choices, body, start=cursor))
        if row is None or row == _DONE_ROW:
            return tuple(path for path in paths if path in ticked)
        cursor = row
        if row != _ALL_ROW:
            ticked ^= {paths[row - _FIRST_FILE_ROW]}
        elif ticked == set(paths):
            ticked = set()
        else:
            ticked = set(paths)


def _describe(undoing: Undoing) -> list[Span]:
    return [
        (_first_lines(undoing.file_lines(), _FILES_SHOWN), "bold"),
        (_first_lines(undoing.doubt_lines(), _DOUBTFUL_SHOWN), "warning"),
        ("\n".join(undoing.remarks()), "muted"),
    ]


def _first_lines(lines: list[str], limit: int) -> str:
    shown = [one_line(line, 200) for line in lines[:limit]]
    if len(lines) > limit:
        shown.append(f"and {len(lines) - limit} more")
    return "".join(f"{line}\n" for line in shown)
