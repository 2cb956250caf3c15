"""Going from one task to another: starting one, and finding one that waits for the user."""

import re

from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line

from ...base_app import BaseApp
from ...screens.base import Page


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
