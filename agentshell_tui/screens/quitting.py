"""The question that stands between Ctrl+Q and the end, while tasks are at work."""

from typing import Literal

from agentshell_core.model.text import plural

from ..base_app import BaseApp
from .dialogs import Choose, ask

_Choice = Literal["leave", "stop", "cancel"]


async def may_quit(ui: BaseApp) -> bool:
    """If the user wants the work stopped, it has stopped by the time that this returns."""
    at_work = ui.tasks.at_work
    choices: list[tuple[str, _Choice]] = [("Stop it and quit", "stop"), ("Cancel", "cancel")]
    body = "An agent is still running" + (f", in {plural(len(at_work), 'task')}." if len(at_work) > 1 else ".")
    if all(bench.can_be_left for bench in at_work):
        choices.insert(0, ("Leave it running and quit", "leave"))
        body += " If you leave it, it goes on and requests wait. Open agentshell again to see it."
    choice = await ask(ui, Choose("Quit?", choices, body))
    if choice == "stop":
        await ui.tasks.stop_all()
    return choice in ("leave", "stop")
