"""Holds the window's connections, from opening its first task until it ends.

This module imports the client. The app loads it only after its first paint.
"""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from agentshell_core.client.client import task_group
from agentshell_core.client.link import HostClient
from agentshell_core.model.updates import Update

from .base_app import BaseApp
from .first_task import open_first_task
from .open_tasks import OpenTasks

if TYPE_CHECKING:
    from .following import UpdateFollower
    from .launch import Launch


async def stay_connected(ui: BaseApp, on_open: "Callable[[Launch], None]", leaving: asyncio.Event) -> None:
    """Open the first task, give its launch to `on_open`, and hold the connections until `leaving` is set."""
    follower: UpdateFollower | None = None  # It is set while the window shows its tasks.

    def follow(client: HostClient, update: Update) -> None:
        if follower:
            follower.handle(client, update)

    async with task_group() as connections:
        screens_loaded = asyncio.get_running_loop().run_in_executor(None, import_module, ".launch", __package__)
        ui.tasks = OpenTasks(ui.startup, connections, follow, ui.redraw_soon)
        first_task = await open_first_task(ui)
        ui.tasks.current = first_task.workbench
        await screens_loaded
        from .launch import Launch  # A thread has loaded it while the host was at work.

        launch = Launch(ui, first_task)
        follower = launch.follower
        on_open(launch)
        await leaving.wait()
        follower = None
        if ui.user_has_quit:
            await ui.tasks.say_goodbye()
        connections.cancel_scope.cancel()
