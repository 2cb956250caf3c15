"""What the window does about each update from a host: repaint, notify, hand prompts back, and recover."""

from collections.abc import Callable

from agentshell_core.client.link import HostClient
from agentshell_core.model.commands.host import Watch
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.events import Answered, Asked, Finished, Rewound
from agentshell_core.model.updates import (
    LinkChanged,
    SessionEvent,
    SessionIdle,
    StateReplaced,
    TaskChanged,
    TaskClosed,
    TasksListed,
    Update,
)
from agentshell_core.model.views import SessionView

from .base_app import BaseApp
from .screens import sending
from .screens.main import MainScreen
from .task_news import TaskNews
from .workbench import Workbench

_MILESTONES = (Asked, Answered, Finished, Rewound)


class Follower:
    def __init__(self, ui: BaseApp, main: MainScreen, redraw_soon: Callable[[], None]) -> None:
        self._ui, self._main, self._redraw_soon = ui, main, redraw_soon
        self._news = TaskNews()
        self._down: set[HostClient] = set()
        for row in ui.tasks.listed():  # What was so before the window opened is shown, and is no news.
            list(self._news.among(row.client.host, [row.task]))

    def __call__(self, client: HostClient, update: Update) -> None:
        tasks = self._ui.tasks
        match update:
            case SessionEvent():
                self._main.panes.note_output(update.session)
                if not isinstance(update.event, _MILESTONES):
                    return
                if isinstance(update.event, Asked) and (session := tasks.current.session(update.session)):
                    self._session_asks(session)
            case SessionIdle() if bench := tasks.bench_with(client, update.session):
                self._session_is_idle(bench, update)
            case TaskChanged() | StateReplaced():
                for each in tasks.benches:
                    each.follow_task()
            case TasksListed():
                self._tell_of_other_tasks(client, update)
            case LinkChanged():
                self._link_changed(client, update.problem)
            case TaskClosed() if (bench := tasks.bench_of(client, update.task)) and not tasks.is_quitting:
                self._main.attempt(self._replace(bench))
        self._redraw_soon()

    def _session_asks(self, session: SessionView) -> None:
        ui = self._ui
        name = ui.bench.name_of(session)
        ui.alert(f"{name} needs you")
        if ui.screen is not self._main:
            ui.notify(f"{name} needs you. Go back to the panes to answer.", severity="warning")

    def _session_is_idle(self, bench: Workbench, idle: SessionIdle) -> None:
        ui, session = self._ui, bench.session(idle.session)
        if bench is not ui.bench:
            ui.take_back(bench, [*filter(None, [idle.lost_prompt]), *idle.unsent])
            bench.has_unseen_end = True
            return
        ui.take_back(bench, idle.unsent)
        if idle.lost_prompt and session:
            self._main.attempt(sending.offer_transcript(self._main, session, idle.lost_prompt))
        elif not bench.is_busy:
            ui.alert("all agents have finished")
            has_plans = any(each.transcript.plan() for each in bench.sessions)
            if len(bench.comparison.candidates) > 1 and ui.screen is self._main and not has_plans:
                ui.notify(f"All have finished. {ui.keymap.label('app.compare')} compares them.", timeout=4)

    def _tell_of_other_tasks(self, client: HostClient, listing: TasksListed) -> None:
        ui = self._ui
        for task, text in self._news.among(client.host, listing.changed):
            if (client.host, task.id) == ui.bench.key:
                continue
            ui.alert(text)
            if task.state == "waiting":
                ui.notify(f"{text}. {ui.keymap.label('main.request')} goes there.", severity="warning")
            else:
                ui.notify(f"{text}. {ui.keymap.label('app.tasks')} lists the tasks.")

    def _link_changed(self, client: HostClient, problem: str | None) -> None:
        ui = self._ui
        own = [bench for bench in ui.tasks.benches if bench.client is client]
        if problem and own and client not in self._down:
            self._down.add(client)
            ui.notify(problem, severity="error")
        elif problem is None and client in self._down:
            self._down.discard(client)
            if any(bench.is_interrupted for bench in own):
                ui.notify(
                    "The host had ended, and interrupted its work. A prompt resumes it.", severity="warning", timeout=15
                )
            else:
                ui.notify("Connected again.", timeout=3)
            for bench in own:
                if bench.task.id not in client.view.tasks:
                    self._main.attempt(self._replace(bench))
                else:
                    self._main.attempt(self._take_unsent(bench))

    async def _take_unsent(self, bench: Workbench) -> None:
        self._ui.take_back(bench, await bench.client.call(Watch(bench.task.id)))

    async def _replace(self, gone: Workbench) -> None:
        """The host no longer has this task open. One that never had a prompt left no record to open it from."""
        ui, tasks = self._ui, self._ui.tasks
        if gone in tasks.benches:
            tasks.benches.remove(gone)
        if gone is not ui.bench:
            return
        try:
            following = await tasks.open(gone.client, gone.task.id)
        except AgentShellError as error:
            if not gone.is_unused:
                ui.complain(error)
            following = await tasks.start_another(gone.client, gone.cwd, like=gone)
        following.take_back([self._main.prompt.value])
        ui.show_task(following, goes_home=False)
