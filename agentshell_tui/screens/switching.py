"""Going from one task to another: starting one, and finding the next request."""

import re

from agentshell_core.model.errors import UsageError

from ..base_app import BaseApp


async def start_task(ui: BaseApp, place: str = "") -> None:
    """`place` is a folder, `host:folder`, or empty for where the task on screen works."""
    bench, named = ui.bench, re.fullmatch(r"([^/:]+):(.*)", place.strip())
    if not place.strip():
        client, folder = bench.client, bench.cwd
    elif ui.startup.demo:
        raise UsageError("The demo keeps to its own repository.")
    elif named:
        client, folder = await ui.tasks.connect(named[1]), named[2].strip() or "."
    else:
        client, folder = await ui.tasks.connect(None), place.strip()
    ui.show_task(await ui.tasks.start_another(client, folder, like=bench))


async def go_to_next_request(ui: BaseApp) -> bool:
    """In another task: the one that has waited longest. False if none waits."""
    for row in ui.tasks.off_screen():
        if row.task.state == "waiting" and row.client.view.link_problem is None:
            ui.show_task(await ui.tasks.open(row.client, row.task.id))
            return True
    return False
