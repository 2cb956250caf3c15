"""Quitting, and asking first what should become of the tasks and benches that are at work."""

import contextlib
from typing import Literal

from agentshell_core.model.commands.bench import ReadBench, StopBench
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import plural

from ...base_app import BaseApp
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, ask


def quit_window(page: Page) -> None:
    """Quit, or ask first if an agent is running. Quitting again at that question leaves the work to the host."""
    ui = page.ui
    if (_has_busy_task(ui) or ui.tasks.started_benches) and not ui.is_asking_to_quit:
        ui.attempt(_ask_and_quit(ui))
    else:
        _quit(ui)


def _has_busy_task(ui: BaseApp) -> bool:
    """Say whether an agent is known to be running. A host that is gone or out of reach can stop none."""
    return any(bench.is_busy and bench.client.view.link_problem is None for bench in ui.tasks.benches)


async def _benches_at_work(ui: BaseApp) -> list[str]:
    """Return the ids of the benches that this window has started, and that still spend."""
    at_work = []
    for bench_id, client in list(ui.tasks.started_benches.items()):
        with contextlib.suppress(AgentShellError):  # It was deleted, or its host is out of reach.
            if (await client.call(ReadBench(bench_id))).is_at_work:
                at_work.append(bench_id)
    return at_work


def _quit(ui: BaseApp) -> None:
    ui.user_has_quit = True
    ui.exit()


async def _ask_and_quit(ui: BaseApp) -> None:
    ui.is_asking_to_quit = True
    try:
        bench_ids = await _benches_at_work(ui)
        if not (bench_ids or _has_busy_task(ui)):
            _quit(ui)
            return
        answer = await _ask_about_the_work(ui, bench_ids)
        if answer == "stop":
            await ui.tasks.stop_all()
            for bench_id in bench_ids:
                await ui.tasks.started_benches[bench_id].call(StopBench(bench_id))
        if answer is not None:
            _quit(ui)
    finally:
        ui.is_asking_to_quit = False


async def _ask_about_the_work(ui: BaseApp, bench_ids: list[str]) -> Literal["leave", "stop"] | None:
    at_work = ui.tasks.at_work
    body = "An agent is still running."
    if len(at_work) > 1:
        body = f"An agent is still running, in {plural(len(at_work), 'task')}."
    if bench_ids:
        body = f"{body} So is a bench." if _has_busy_task(ui) else "A bench is still running."
    choices: list[tuple[str, Literal["leave", "stop"] | None]] = [("Stop it and quit", "stop"), ("Cancel", None)]
    benches_go_on = all(ui.tasks.started_benches[each].link.route.outlives_us for each in bench_ids)
    if benches_go_on and all(bench.can_be_left for bench in at_work):
        choices.insert(0, ("Leave it running and quit", "leave"))
        if bench_ids:
            body += f" If you leave it, it goes on spending. To see it again: agentshell attach {bench_ids[0]}"
        else:
            body += " If you leave it, it goes on and requests wait. Open agentshell again to see it."
    return await ask(ui, ChoiceDialog("Quit?", choices, body))
