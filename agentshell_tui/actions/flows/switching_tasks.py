"""Going from one task to another: starting, stopping and closing one, and finding one that waits for the user."""

import re

from agentshell_core.client.task_control import stop_task
from agentshell_core.model.commands.host import Release
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line

from ...base_app import BaseApp
from ...image_marks import as_typed
from ...open_tasks import ListedTask
from ...screens.base import Page
from ...screens.dialogs import confirm


async def start_task(page: Page, place: str = "") -> None:
    """Start a task and show it. `place` is a folder, `host:folder`, or empty for where the present task works."""
    ui = page.ui
    bench = ui.bench
    place = place.strip()
    on_a_host = re.fullmatch(r"(?P<host>[^/:]+):(?P<folder>.*)", place)
    if not place:
        client = bench.client
        folder = bench.cwd
    elif ui.startup.demo:
        raise UsageError("The demo keeps to its own repository.")
    elif on_a_host:
        client = await ui.tasks.connect(on_a_host["host"])
        folder = on_a_host["folder"].strip() or "."
    else:
        client = await ui.tasks.connect(None)
        folder = place
    new_bench = await ui.tasks.start_another(client, folder, like=bench)
    ui.show_task(new_bench)
    if new_bench.offered_check:
        keys = f"{ui.keymap.label('app.compare')}, then {ui.keymap.label('compare.check')}"
        ui.notify(f"To check this task with {one_line(new_bench.offered_check, 60)} too, press {keys}.")


async def show_waiting_task(ui: BaseApp) -> bool:
    """Show the other task that has waited longest for the user. Return False if none waits."""
    for row in ui.tasks.off_screen():
        if row.task.state == "waiting" and row.client.view.link_problem is None:
            ui.show_task(await ui.tasks.open(row.client, row.task.id))
            return True
    return False


async def stop(ui: BaseApp, row: ListedTask) -> None:
    if await confirm(ui, "Stop this task?", f"{row.task.title}\nWhat it has done so far is kept.", "Stop it"):
        bench = await ui.tasks.open(row.client, row.task.id)
        unsent = await stop_task(row.client, row.task.id)
        ui.take_back(bench, [as_typed(message) for message in unsent])


async def close(ui: BaseApp, row: ListedTask) -> None:
    """Take a task off the list. Its unsent text moves to the task that is then on screen."""
    bench = ui.tasks.bench_of(row.client, row.task.id)
    if bench is ui.bench:
        await _show_another_task(ui)
    if bench is None:
        await row.client.call(Release(row.task.id, unlist=True))
    else:
        if bench.draft:
            ui.take_back(ui.bench, [bench.draft])
        await ui.tasks.let_go(bench, unlist=True)
    ui.notify("Closed. Its sessions stay among the earlier ones.", timeout=3)


async def _show_another_task(ui: BaseApp) -> None:
    """Put the window's latest other task behind the list, or a new one if it has no other."""
    bench = ui.bench
    others = [other for other in ui.tasks.benches if other is not bench]
    if others:
        successor = others[-1]
    else:
        successor = await ui.tasks.start_another(bench.client, bench.cwd, like=bench)
    ui.show_task(successor, goes_home=False)
