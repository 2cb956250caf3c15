"""The main screen: the panes, and the prompt below them."""

import asyncio
from collections.abc import Awaitable, Callable

from textual import events, on
from textual.app import ComposeResult
from textual.containers import Container
from textual.timer import Timer
from textual.widgets import Input

from agentshell_core.model.views import SessionView

from ... import memory
from ...open_tasks import ListedTask
from ...prompt_sources import TaskSources
from ...render.rows import Span, joined, width_of
from ...widgets.backdrop import Backdrop
from ...widgets.label import KeyBar, Label
from ...widgets.pane import Pane
from ...widgets.pane_grid import PaneGrid
from ...widgets.prompt import PromptEditor
from ...widgets.request_bar import RequestBar
from ...widgets.tab_bar import TabBar
from ...widgets.task_header import TaskHeader
from ...widgets.task_sidebar import TaskSidebar
from ...widgets.task_strip import TaskStrip
from ...workbench import Workbench
from ..base import Page
from .request_focus import RequestFocus
from .result_line import ResultLine
from .warming import Warming
from .welcome import welcome

_SEARCH_HINT = "Enter: the match before"
_MODES = ("ask", "edit", "plan")
_DRAFT_SAVED_AFTER_SECONDS = 2


class MainScreen(Page):
    """Shows the task's panes. `on_entered` is given the text that the user enters, and whether it is to steer."""

    SCOPES = ("main", "prompt", "pane", "request")
    AUTO_FOCUS = "PromptEditor"
    DEFAULT_CSS = """
    MainScreen #middle { layout: horizontal; }
    MainScreen #no-panes { height: 1fr; align: center middle; padding: 0 2; display: none; }
    MainScreen #welcome { width: auto; max-width: 100%; }
    MainScreen #hints { display: none; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    MainScreen #find { display: none; }
    MainScreen RequestBar Input, MainScreen RequestBar Input:focus { border: none; height: 1; background: $panel; }
    """

    def __init__(self, history: list[str], on_entered: Callable[["MainScreen", str, bool], Awaitable[None]]) -> None:
        super().__init__()
        self._handle_entered = on_entered
        self._header = TaskHeader(classes="title")
        self._sidebar = TaskSidebar()
        self._tabs = TabBar()
        self._other_tasks = TaskStrip()
        self._welcome = Label(id="welcome")
        self._no_panes = Container(self._welcome, id="no-panes")
        self._result = ResultLine()
        self._completions = Label(id="hints")
        self._search = Input(id="find")
        self.panes = PaneGrid()
        self.sources = TaskSources(lambda: self.bench)
        self.prompt = PromptEditor(history, self._completions, self.sources)
        self.requests = RequestFocus(self, self.panes, self.prompt, self.select)
        self._clock: Timer | None = None  # It is set once the screen is mounted.
        self._draft_timer: Timer | None = None
        self._looked_around_at: tuple[Workbench, bool] | None = None  # The task, and whether it was busy.
        self._warming = Warming(self, self.prompt)

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._other_tasks
        yield Backdrop(self._sidebar, Backdrop(self._tabs, self._no_panes, self.panes), id="middle")
        yield self._result
        yield self._search
        yield self._completions
        yield self.prompt
        yield KeyBar("main")

    def on_mount(self) -> None:
        self._clock = self.set_interval(1, self._tick, pause=True)
        self.watch(self.app, "app_focus", self._look_around, init=False)
        self.redraw()

    def on_resize(self) -> None:
        if self._clock:
            self._show_what_depends_on_the_width()

    def on_pane_grid_rearranged(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self._look_around()

    def _look_around(self) -> None:
        """Have the branch and the agents' health read again with the next redraw, since they change elsewhere."""
        self._looked_around_at = None
        self.redraw()

    def _tick(self) -> None:
        for pane in self.panes.panes:
            pane.tick()

    # What it shows.

    def redraw(self) -> None:
        if self._clock is None:
            return
        bench = self.bench
        sessions = bench.sessions
        if bench.is_busy:
            self._clock.resume()
        else:
            self._clock.pause()
        if self._looked_around_at != (bench, bench.is_busy):
            self._looked_around_at = (bench, bench.is_busy)
            self.load("surroundings", bench.refresh_surroundings)
        self.panes.display = bool(sessions)
        self._no_panes.display = not sessions
        self.panes.sync(sessions, bench.current)
        if not sessions:
            self._welcome.show(welcome(self))
        self._header.sync()
        self._tabs.display = self.panes.hides_panes
        self._tabs.sync()
        self._result.sync()
        self._show_what_depends_on_the_width()
        self.prompt.border_subtitle = self.text(*self._prompt_hint())
        self._warming.note_change()
        self.requests.sync()

    def _show_what_depends_on_the_width(self) -> None:
        """Bring the parts up to date that do not follow a resize by themselves."""
        self._sidebar.sync()
        self._other_tasks.sync(shows_tasks=not self._sidebar.display)
        self.prompt.border_title = self.text(("To", "muted"), *self._name_targets())

    def _name_targets(self) -> list[Span]:
        """Say which panes get the prompt. If their names do not fit, give only their numbers."""
        bench = self.bench
        sessions = bench.sessions
        if not sessions:
            return [(" nobody yet", "bold")]
        if len(sessions) > 1 and len(bench.targets) == len(sessions):
            return [(f" all {len(sessions)} panes", "bold")]
        numbered = [(number, session) for number, session in enumerate(sessions, 1) if bench.is_targeted(session)]
        names = [(f" {number} {bench.name_of(session)}", bench.accent(session)) for number, session in numbered]
        if width_of(names) <= self.app.size.width - 12:
            return names
        return [(f" {number}", bench.accent(session)) for number, session in numbered]

    def _prompt_hint(self) -> list[Span]:
        bench = self.bench
        if bench.attachments:
            return [(f"attached: {', '.join(label for label, _ in bench.attachments)}", "primary")]
        if any(each.state.phase == "running" and "steer" in each.agent.abilities for each in bench.targets):
            return [(f"{self.key('prompt.send')} queues, {self.key('main.steer')} steers", "muted")]
        if not bench.sessions:
            return []
        modes = [[(mode, "primary bold" if mode == bench.mode else "muted")] for mode in _MODES]
        hint = [(f"{self.key('main.access')} ", "muted"), *joined(modes)]
        if len(bench.sessions) > 1:
            hint.insert(0, (f"{self.key('main.target')} chooses panes   ", "muted"))
        return hint

    def action_show_task(self, index: int) -> None:
        """Show the task in a row of the sidebar. A click on one runs this."""
        for row in self._sidebar.rows[index : index + 1]:
            self.ui.attempt(self._show_task(row))

    async def _show_task(self, row: ListedTask) -> None:
        self.ui.show_task(await self.ui.tasks.open(row.client, row.task.id))

    # The current pane.

    def select(self, session: SessionView) -> None:
        self.bench.select(session.id)
        self.redraw()  # This cannot wait, since the next key may be for that pane.

    def action_show(self, index: int) -> None:
        """Make the pane at an index the current one, wrapping around. A click on a tab runs this."""
        sessions = self.bench.sessions
        if sessions:
            self.select(sessions[index % len(sessions)])

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        pane = next((node for node in event.widget.ancestors if isinstance(node, Pane)), None)
        if pane and pane is not self.panes.current:
            self.select(pane.session)

    def on_pane_clicked(self, event: Pane.Clicked) -> None:
        self.select(event.session)

    def on_key(self, event: events.Key) -> None:
        """Pass what is typed in a pane on to the prompt, unless the config has given the pane that key."""
        if event.is_printable and event.key not in self.active_bindings and self._is_in_a_pane:
            self.set_focus(self.prompt)
            self.prompt.put(event.character or "")

    def on_paste(self, event: events.Paste) -> None:
        if self._is_in_a_pane:
            self.set_focus(self.prompt)
            self.prompt.paste(event.text)

    @property
    def _is_in_a_pane(self) -> bool:
        return self.focused is None or any(pane.view is self.focused for pane in self.panes.panes)

    # Requests.

    def on_request_bar_done(self, event: RequestBar.Done) -> None:
        self.requests.give_focus_back(event.key)

    @on(RequestBar.Changed)
    @on(PromptEditor.Changed)
    @on(events.DescendantFocus)
    @on(events.ScreenResume)
    @on(events.ScreenSuspend)
    def _offer_a_request_afresh(self) -> None:
        self.requests.offer_afresh()

    def on_prompt_editor_stepped(self, event: PromptEditor.Stepped) -> None:
        self.requests.move_mark(event.step)

    def on_request_bar_decided(self, event: RequestBar.Decided) -> None:
        self.ui.attempt(self.requests.send_answer(event.bar, event.answer))

    # Searching in a pane.

    @property
    def is_searching(self) -> bool:
        return self._search.display

    def start_search(self, words: str = "") -> None:
        pane = self.panes.current
        if pane is None:
            return
        self._search.border_title = self.text((f"Search in {self.bench.name_of(pane.session)}", ""))
        self._search.border_subtitle = _SEARCH_HINT
        self._search.display = True
        if words:
            self._search.value = words
        self.set_focus(self._search)

    def end_search(self) -> None:
        self._search.display = False
        for pane in self.panes.panes:
            pane.view.find("")

    async def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._search and self.is_searching:
            await self._find_match()

    async def on_input_submitted(self) -> None:
        await self._find_match()

    async def _find_match(self) -> None:
        sought = self._search.value
        pane = self.panes.current
        if pane:
            await pane.view.fetch_all()
        is_found = pane is not None and pane.view.find(sought)
        self._search.border_subtitle = "No match" if sought and not is_found else _SEARCH_HINT

    # The prompt.

    def action_complete(self, index: int) -> None:
        """Take the completion at an index. A click on one runs this."""
        self.prompt.action_complete(index)

    async def on_prompt_editor_sent(self, event: PromptEditor.Sent) -> None:
        await self._handle_entered(self, event.text, event.steers)

    def on_text_area_changed(self) -> None:
        self._warming.note_typing()
        if self._draft_timer is None:
            self._draft_timer = self.set_timer(_DRAFT_SAVED_AFTER_SECONDS, self._save_draft)

    async def _save_draft(self) -> None:
        self._draft_timer = None
        await asyncio.to_thread(memory.remember, self.bench.startup.data, draft=(self.bench.cwd, self.prompt.value))
