"""What the user can do about turns: plan first, add images, undo, and go on with another agent."""

import asyncio
from typing import Literal

from agentshell_core.model.commands.live import CloseSession, Configure, ResumeSessions, Undo
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Rewound
from agentshell_core.model.text import one_line
from agentshell_core.model.undoing import Undoing, turn_numbers
from agentshell_core.model.views import SessionView

from .. import terminal
from ..image_marks import pasted_images
from ..render.rows import Span
from .base import Page
from .dialogs import Choose, ask
from .pickers import pick_agent

_FILES_SHOWN = 6
_Afterwards = Literal["stay", "hand over"]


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
    (new,) = await page.call(ResumeSessions(bench.task.id, session.id, {"fork": True} if is_same_agent else {}, spec))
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
    since_last_turn = transcript.turn(transcript.turns) if transcript.turns else []
    if transcript.turns not in transcript.standing and any(isinstance(each, Rewound) for each in since_last_turn):
        choices.insert(bool(choices), ([("Take the last undo back", "")], Undo(session.id, redo=True)))
    if len(choices) > 1:
        return await ask(page, Choose("Go back to before which turn?", choices))
    return choices[0][1] if choices else Undo(session.id)


def _preview(undoing: Undoing) -> list[Span]:
    lines, files = undoing.lines(), len(undoing.files) or 1
    more = [f"and {files - _FILES_SHOWN} more"] if files > _FILES_SHOWN else []
    listed = [one_line(line, 200) for line in lines[: min(files, _FILES_SHOWN)]]
    return [("\n".join([*listed, *more]), "bold"), ("\n" + "\n".join(lines[files:]), "muted")]


async def undo(page: Page, session: SessionView) -> None:
    """The prompt of the turn comes back, to edit and send again."""
    if (command := await _choose_undo(page, session)) is None:
        return
    bench, preview = page.bench, await page.call(Undo(session.id, command.turn, command.redo, dry_run=True))
    choices: list[tuple[str, _Afterwards | None]] = [("Undo, and edit the prompt", "stay")]
    choices.append(("Undo, and give the prompt to another agent", "hand over"))
    title = f"Take {turn_numbers(preview.undone)} of {bench.name_of(session)} back?"
    if command.redo:
        title, choices = f"Bring {turn_numbers(preview.restored)} back?", [("Bring it back", "stay")]
    if not (afterwards := await ask(page, Choose(title, [*choices, ("Cancel", None)], _preview(preview)))):
        return
    if prompt := (await page.call(command)).prompt:
        bench.select(session.id, alone=True)
        page.ui.take_back(bench, [prompt])
    if afterwards == "hand over":
        await bench.client.until(lambda: not (session.is_busy and bench.session(session.id)))
        await hand_over(page, session)
