"""Quitting, and asking first what should become of the tasks that are at work."""

from typing import Literal

from agentshell_core.model.text import plural

from ...base_app import BaseApp
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask


def quit_window(page: Page) -> None:
    """Quit, or ask first if an agent is running. Quitting again at that question leaves the work to the host."""
    ui = page.ui
    if any(bench.is_busy for bench in ui.tasks.benches) and not ui.is_asking_to_quit:
        ui.attempt(_ask_and_quit(ui))
    else:
        _quit(ui)


def _quit(ui: BaseApp) -> None:
    ui.user_has_quit = True
    ui.exit()


async def _ask_and_quit(ui: BaseApp) -> None:
    ui.is_asking_to_quit = True
    try:
        answer = await _ask_about_the_work(ui)
        if answer == "stop":
            await ui.tasks.stop_all()
        if answer is not None:
            _quit(ui)
    finally:
        ui.is_asking_to_quit = False


async def _ask_about_the_work(ui: BaseApp) -> Literal["leave", "stop"] | None:
    at_work = ui.tasks.at_work
    body = "An agent is still running."
    if len(at_work) > 1:
        body = f"An agent is still running, in {plural(len(at_work), 'task')}."
    choices: list[tuple[str, Literal["leave", "stop"] | None]] = [("Stop it and quit", "stop"), ("Cancel", None)]
    if all(bench.can_be_left for bench in at_work):
        choices.insert(0, ("Leave it running and quit", "leave"))
        body += " If you leave it, it goes on and requests wait. Open agentshell again to see it."
    return await ask(ui, ChoiceDialog("Quit?", choices, body))
