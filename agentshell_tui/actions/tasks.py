"""The actions of the tasks screen: showing, starting, stopping and closing tasks."""

from collections.abc import Awaitable, Callable

from agentshell_core.client.task_control import stop_task
from agentshell_core.model.commands.host import Release

from ..action_types import Action, ActionGroup
from ..base_app import BaseApp
from ..image_marks import as_typed
from ..open_tasks import ListedTask
from ..screens.dialogs import LineDialog, ask, confirm
from ..screens.tasks import TasksScreen, describe_place
from .flows import landing_tasks
from .flows.switching_tasks import start_task


def on_task(flow: Callable[[BaseApp, ListedTask], Awaitable[None]]) -> Callable[[TasksScreen], object]:
    """Return a handler that runs `flow` on the task that is under the cursor when the key is pressed."""
    return lambda screen: screen.chosen and flow(screen.ui, screen.chosen)


def no_task(screen: TasksScreen) -> str | None:
    if screen.chosen is None:
        return "There is no task in the list."
    return None


def not_at_work(screen: TasksScreen) -> str | None:
    if screen.chosen and not screen.chosen.task.is_at_work:
        return "This task is not at work, so there is nothing to stop."
    return no_task(screen)


def still_at_work(screen: TasksScreen) -> str | None:
    if screen.chosen and screen.chosen.task.is_at_work:
        return f"This task is still at work. {screen.key('tasks.stop')} stops it."
    return no_task(screen)


async def show(ui: BaseApp, row: ListedTask) -> None:
    ui.show_task(await ui.tasks.open(row.client, row.task.id))


def go_to_request(screen: TasksScreen) -> None:
    ui = screen.ui
    ui.go_home()
    ui.call_later(ui.perform, "main.request")


async def start_elsewhere(screen: TasksScreen) -> None:
    here = describe_place(screen.bench.client, screen.bench.cwd)
    place = await ask(screen, LineDialog("New task in", here, "A folder on this machine, or host:folder for another."))
    if place:
        await start_task(screen, place)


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
    ui.notify(f"Closed. Its sessions stay under {ui.keymap.label('app.sessions')}.", timeout=3)


async def _show_another_task(ui: BaseApp) -> None:
    """Put the window's latest other task behind the list, or a new one if it has no other."""
    bench = ui.bench
    others = [other for other in ui.tasks.benches if other is not bench]
    if others:
        successor = others[-1]
    else:
        successor = await ui.tasks.start_another(bench.client, bench.cwd, like=bench)
    ui.show_task(successor, goes_home=False)


ACTIONS = ActionGroup(
    TasksScreen,
    "Tasks",
    [
        Action("back", "escape", "Go back", TasksScreen.go_back, footer="Back"),
        Action("open", "enter", "Show the task", on_task(show), unavailable=no_task, footer="Show"),
        Action("request", "ctrl+y", "Go to the next request that waits", go_to_request, footer="Answer"),
        Action("new", "n", "Start another task here", start_task, footer="New"),
        Action(
            "elsewhere",
            "o",
            "Start a task in another folder, or on another machine",
            start_elsewhere,
            footer="Elsewhere",
        ),
        Action(
            "land",
            "L",
            "Land the task: apply and commit its winner",
            landing_tasks.land_chosen,
            unavailable=landing_tasks.why_not_this_task,
            footer="Land",
        ),
        Action(
            "land_several",
            "A",
            "Land several finished tasks, in order",
            landing_tasks.land_several,
            unavailable=landing_tasks.why_no_tasks,
        ),
        Action("stop", "s", "Stop the task", on_task(stop), unavailable=not_at_work, footer="Stop"),
        Action(
            "close", "x", "Take a finished task off the list", on_task(close), unavailable=still_at_work, footer="Close"
        ),
    ],
)
