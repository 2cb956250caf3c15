"""What the window does about each update from a host: repaint, notify, hand prompts back, and recover."""

from agentshell_core.client.link import HostClient
from agentshell_core.client.task_control import watch_in_window
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.events import Answered, Asked, Finished, Rewound
from agentshell_core.model.outlines import reduce_to_outline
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

from .actions.flows import pull_requests, sending
from .base_app import BaseApp
from .image_marks import as_typed
from .screens.main.screen import MainScreen
from .task_news import TaskNews
from .workbench import Workbench

# These events change more than the text of one pane, so they redraw the whole screen.
_MILESTONES = (Asked, Answered, Finished, Rewound)
_BLOCKS_BETWEEN_REDUCTIONS = 200


class UpdateFollower:
    """Reacts to updates. The client has already folded each one into its view when it arrives here."""

    def __init__(self, ui: BaseApp, main: MainScreen) -> None:
        self._ui = ui
        self._main = main
        self._news = TaskNews()
        self._blocks_at_last_reduction: dict[str, int] = {}  # By session.
        self._disconnected: set[HostClient] = set()
        for row in ui.tasks.listed():  # What happened before the window opened is shown, but is no news.
            self._news.among(row.client.host, [row.task])

    def handle(self, client: HostClient, update: Update) -> None:
        match update:
            case SessionEvent():
                self._main.panes.note_output(update.session)
                self._drop_old_text(client.view.sessions[update.session])
                if not isinstance(update.event, _MILESTONES):
                    return
                if isinstance(update.event, Asked):
                    self._announce_request(update.session)
            case SessionIdle():
                self._session_is_idle(client, update)
            case TaskChanged() | StateReplaced():
                for bench in self._ui.tasks.benches:
                    bench.follow_task()
            case TasksListed():
                self._announce_other_tasks(client, update)
                for task in self._news.with_pull_request(client.host, update.removed):
                    self._ui.attempt(pull_requests.announce_if_merged(self._ui, client, task))
            case LinkChanged():
                self._link_changed(client, update.problem)
            case TaskClosed():
                self._task_closed(client, update.task)
        self._ui.redraw_soon()

    def _drop_old_text(self, session: SessionView) -> None:
        """Now and then, keep only an outline of a growing transcript's start, unless the user is reading in it."""
        blocks = len(session.transcript.blocks)
        if blocks - self._blocks_at_last_reduction.get(session.id, 0) < _BLOCKS_BETWEEN_REDUCTIONS:
            return
        self._blocks_at_last_reduction[session.id] = blocks
        views = [pane.view for pane in self._main.panes.panes if pane.session is session]
        if session.request.plan or any(view.is_being_read for view in views):
            return
        if reduce_to_outline(session.transcript):
            for view in views:
                view.forget_layout()

    def _announce_request(self, session_id: str) -> None:
        ui = self._ui
        session = ui.bench.session(session_id)
        if session is None:
            return
        name = ui.bench.name_of(session)
        ui.alert(f"{name} needs you")
        if ui.screen is not self._main:
            ui.notify(f"{name} needs you. Go back to the panes to answer.", severity="warning")

    def _session_is_idle(self, client: HostClient, idle: SessionIdle) -> None:
        ui = self._ui
        bench = ui.tasks.bench_with(client, idle.session)
        if bench is None:
            return
        unsent = [as_typed(message) for message in idle.unsent]
        if bench is not ui.bench:
            if idle.lost_prompt:
                unsent.insert(0, as_typed(idle.lost_prompt))
            ui.take_back(bench, unsent)
            bench.has_unseen_end = True
            return
        ui.take_back(bench, unsent)
        session = bench.session(idle.session)
        if idle.lost_prompt and session:
            ui.attempt(sending.offer_transcript(self._main, session, idle.lost_prompt))
        elif not bench.is_busy:
            ui.alert("all agents have finished")

    def _announce_other_tasks(self, client: HostClient, listing: TasksListed) -> None:
        ui = self._ui
        for task, text in self._news.among(client.host, listing.changed):
            if (client.host, task.id) == ui.bench.key:
                continue
            ui.alert(text)
            if task.state == "waiting":
                ui.notify(f"{text}. {ui.keymap.label('main.request')} goes there.", severity="warning")
            else:
                ui.notify(f"{text}. {ui.keymap.label('app.tasks')} lists the tasks.")

    def _task_closed(self, client: HostClient, task_id: str) -> None:
        tasks = self._ui.tasks
        bench = tasks.bench_of(client, task_id)
        if bench and not tasks.is_quitting:
            self._ui.attempt(self._replace(bench))

    def _link_changed(self, client: HostClient, problem: str | None) -> None:
        benches = [bench for bench in self._ui.tasks.benches if bench.client is client]
        if problem and benches and client not in self._disconnected:
            self._disconnected.add(client)
            self._ui.notify(problem, severity="error")
        elif problem is None and client in self._disconnected:
            self._disconnected.discard(client)
            self._recover(client, benches)

    def _recover(self, client: HostClient, benches: list[Workbench]) -> None:
        """Pick the window's tasks up again on a host that is back."""
        ui = self._ui
        if any(bench.is_interrupted for bench in benches):
            message = "The host had ended, and interrupted its work. A prompt resumes it."
            ui.notify(message, severity="warning", timeout=15)
        else:
            ui.notify("Connected again.", timeout=3)
        for bench in benches:
            if bench.task.id in client.view.tasks:
                ui.attempt(self._take_unsent(bench))
            else:
                ui.attempt(self._replace(bench))

    async def _take_unsent(self, bench: Workbench) -> None:
        unsent = await watch_in_window(bench.client, bench.task.id)
        self._ui.take_back(bench, [as_typed(message) for message in unsent])

    async def _replace(self, gone: Workbench) -> None:
        """Drop a task that the host no longer has open. If it was on screen, reopen it or start a new one."""
        ui = self._ui
        tasks = ui.tasks
        if gone in tasks.benches:
            tasks.benches.remove(gone)
        if gone is not ui.bench:
            return
        try:
            successor = await tasks.open(gone.client, gone.task.id)
        except AgentShellError as error:
            if not gone.is_unused:  # A task that never had a prompt left no record to open it from.
                ui.complain(error)
            successor = await tasks.start_another(gone.client, gone.cwd, like=gone)
        successor.take_back([self._main.prompt.value])
        ui.show_task(successor, goes_home=False)
