"""The main screen: the panes, and the prompt below them."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace
from textual import events
from textual.app import ComposeResult
from textual.timer import Timer
from textual.widgets import Input, TextArea

from agentshell_core.model.commands.live import RunShellCommand, SetIsolation, Stop
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.message import COMPACT
from agentshell_core.model.views import SessionView

from .. import memory, terminal
from ..completion import SLASH
from ..image_marks import image_mark
from ..keys import bindings
from ..prompt_sources import TaskSources
from ..render.rows import width_of
from ..widgets.label import KeyBar, Label
from ..widgets.pane import Pane
from ..widgets.pane_grid import PaneGrid
from ..widgets.prompt import Prompt
from ..widgets.request_bar import RequestBar
from ..widgets.tab_bar import TabBar
from ..widgets.task_strip import TaskStrip
from . import sending, session_actions, switching, turn_actions
from .base import Page
from .requests import Requests
from .welcome import welcome

_TAKES_WORDS = {
    "add",
    "model",
    "effort",
    "target",
    "find",
    "theme",
    "new_task",
    "steer",
    "plan",
    "image",
    "compact",
    "instructions",
    "hand_over",
}


class MainScreen(Page):
    SCOPES = ("main", "prompt", "pane", "request")
    BINDINGS = bindings("main", priority=True)
    AUTO_FOCUS = "Prompt"
    DEFAULT_CSS = """
    MainScreen #welcome { height: 1fr; padding: 1 3; display: none; }
    MainScreen #hints { display: none; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    MainScreen #find { display: none; }
    MainScreen RequestBar Input, MainScreen RequestBar Input:focus { border: none; height: 1; background: $panel; }
    """

    def __init__(self, history: list[str]) -> None:
        super().__init__()
        self.panes = PaneGrid()
        self._tabs = TabBar(classes="title")
        self._others = TaskStrip()
        self._welcome = Label(id="welcome")
        self._hints = Label(id="hints")
        self._find = Input(id="find")
        self._sources = TaskSources(lambda: self.bench)
        self.prompt = Prompt(history, self._hints, self._sources)
        self._requests = Requests(self, self.panes, self.prompt, self.select)
        self._clock: Timer | None = None
        self._draft_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._others, self._welcome, self.panes)
        yield from (self._find, self._hints, self.prompt, KeyBar("main"))

    def on_mount(self) -> None:
        self._clock = self.set_interval(1, self._tick, pause=True)
        self.redraw()

    def _tick(self) -> None:
        for pane in self.panes.panes:
            pane.tick()

    def redraw(self) -> None:
        if self._clock is None:
            return
        bench = self.bench
        sessions = bench.sessions
        if bench.is_busy:
            self._clock.resume()
        else:
            self._clock.pause()
        self.panes.display, self._welcome.display = bool(sessions), not sessions
        self.panes.sync(sessions, bench.current)
        if not sessions:
            self._welcome.show(welcome(self))
        self._tabs.sync()
        self._others.sync()
        numbered = [(number, session) for number, session in enumerate(sessions, 1) if bench.is_targeted(session)]
        targets = [(f" {number} {bench.name_of(session)}", bench.accent(session)) for number, session in numbered]
        if len(targets) == len(sessions) != 1:
            targets = [(f" all {len(targets)} panes" if targets else " nobody yet", "bold")]
        elif width_of(targets) > self.app.size.width - 12:
            targets = [(f" {text.split()[0]}", style) for text, style in targets]
        plans_first = ("  plan first", "warning bold") if any(each.request.plan for each in bench.targets) else ("", "")
        self.prompt.border_title = self.text(("To", "muted"), *targets, plans_first)
        attached = ", ".join(label for label, _ in bench.attachments)
        hint = f"{self.key('main.target')} chooses" if len(sessions) > 1 else ""
        if any(each.state.phase == "running" and "steer" in each.agent.abilities for each in bench.targets):
            hint = f"{self.key('prompt.send')} queues, {self.key('main.steer')} steers"
        self.prompt.border_subtitle = self.text((f"attached: {attached}", "warning") if attached else (hint, "muted"))

    # The current pane.

    def select(self, session: SessionView) -> None:
        self.bench.select(session.id)
        self.redraw()  # At once, since the next key may be for that pane.

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        pane = next((each for each in event.widget.ancestors if isinstance(each, Pane)), None)
        if pane and pane is not self.panes.current:
            self.select(pane.session)

    def on_pane_clicked(self, event: Pane.Clicked) -> None:
        self.select(event.session)

    def on_key(self, event: events.Key) -> None:
        """Typing in a pane goes on in the prompt, unless the config has given the pane that key."""
        if event.is_printable and event.key not in self.active_bindings and self._is_in_a_pane:
            self.set_focus(self.prompt)
            self.prompt.put(event.character or "")

    def on_paste(self, event: events.Paste) -> None:
        if self._is_in_a_pane:
            self.set_focus(self.prompt)
            self.prompt.paste(event.text)

    @property
    def _is_in_a_pane(self) -> bool:
        return self.focused in (None, *(pane.view for pane in self.panes.panes))

    def action_show(self, number: int) -> None:
        if sessions := self.bench.sessions:
            self.select(sessions[number % len(sessions)])

    def action_next(self, step: int = 1) -> None:
        if self.panes.current:
            self.action_show(self.panes.panes.index(self.panes.current) + step)

    def action_previous(self) -> None:
        self.action_next(-1)

    def action_zoom(self) -> None:
        self.panes.zoomed = not self.panes.zoomed
        self.redraw()

    def action_unfold(self) -> None:
        for pane in self.panes.panes:
            pane.view.unfold_all()

    def action_page_up(self) -> None:
        if self.panes.current:
            self.panes.current.view.action_page_up()

    def action_page_down(self) -> None:
        if self.panes.current:
            self.panes.current.view.action_page_down()

    # Requests.

    def action_request(self) -> None:
        if not self._requests.go_to_next():
            self.attempt(self._go_to_request_elsewhere())

    async def _go_to_request_elsewhere(self) -> None:
        if await switching.go_to_next_request(self.ui):
            await asyncio.gather(*(pane.is_ready.wait() for pane in self.panes.panes))
            self._requests.go_to_next()
        else:
            self.notify("No agent is waiting for you.")

    def on_request_bar_done(self, event: RequestBar.Done) -> None:
        self._requests.hand_on_focus(event.key)

    def on_request_bar_decided(self, event: RequestBar.Decided) -> None:
        self.attempt(self._requests.send(event.bar, event.answer))

    # The current pane's session.

    def _on_current(self, flow: Callable[[Page, SessionView], Awaitable[None]]) -> None:
        if self.bench.current:
            self.attempt(flow(self, self.bench.current))

    def action_add(self, words: str = "") -> None:
        self.attempt(session_actions.add(self, words))

    def action_close(self) -> None:
        self._on_current(session_actions.close)

    def action_restart(self) -> None:
        self._on_current(session_actions.restart)

    def action_model(self, words: str = "") -> None:
        self._on_current(partial(session_actions.set_model, given=words))

    def action_effort(self, words: str = "") -> None:
        self._on_current(partial(session_actions.set_effort, given=words))

    def action_instructions(self, words: str = "") -> None:
        self._on_current(partial(session_actions.set_instructions, given=words))

    def action_undo(self) -> None:
        self._on_current(turn_actions.undo)

    def action_hand_over(self, words: str = "") -> None:
        self._on_current(partial(turn_actions.hand_over, given=words))

    def action_diff(self) -> None:
        from .diff import DiffScreen

        current = self.bench.current
        if current is None or current.id not in self.bench.comparison.candidates:
            self.notify("This pane has no diff yet. One is there when a turn has ended.")
            return
        self.bench.reading.candidate = current.id
        self.app.push_screen(DiffScreen())

    def action_copy(self) -> None:
        self._on_current(session_actions.copy_answer)

    def action_code(self) -> None:
        self._on_current(session_actions.copy_code)

    def action_export(self) -> None:
        self._on_current(session_actions.export)

    # Searching.

    def action_find(self, words: str = "") -> None:
        if self.panes.current:
            self._find.border_title = self.text((f"Search in {self.bench.name_of(self.panes.current.session)}", ""))
            self._find.border_subtitle = "Enter: the match before"
            self._find.display, self._find.value = True, words or self._find.value
            self.set_focus(self._find)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._find and self._find.display:
            self.on_input_submitted()

    def on_input_submitted(self) -> None:
        found = self.panes.current and self.panes.current.view.find(self._find.value)
        self._find.border_subtitle = "Enter: the match before" if found or not self._find.value else "No match"

    # The workbench.

    def action_stop(self) -> None:
        """Esc first leaves whatever is open, and only then stops anything."""
        if self._find.display:
            self._find.display = False
            for pane in self.panes.panes:
                pane.view.find("")
        elif not (self.prompt.dismiss_choices() or isinstance(self.focused, Input) or self._requests.took_the_focus):
            self.attempt(self._stop_targets())
        self.set_focus(self.prompt)

    async def _stop_targets(self) -> None:
        self.prompt.take_back(await self.call(Stop([session.id for session in self.bench.targets])))

    def action_target(self, words: str = "") -> None:
        try:
            chosen = self._panes_named(words) if words else self._next_targets()
        except UsageError as error:
            self.ui.complain(error)
            return
        self.bench.set_targets(chosen)
        if chosen:
            self.select(chosen[0])

    def _panes_named(self, words: str) -> list[SessionView]:
        chosen = []
        for word in re.split(r"[\s,]+", words.lower()):
            named = []
            for number, session in enumerate(self.bench.sessions, 1):
                name = self.bench.name_of(session).lower()
                if word in ("all", str(number), name, name.partition(":")[0]):
                    named.append(session)
            if not named:
                raise UsageError(f"There is no pane {word!r}. Give numbers, names or all.")
            chosen += named
        return chosen

    def _next_targets(self) -> list[SessionView]:
        """Each pane alone in turn, then all."""
        sessions, targets = self.bench.sessions, self.bench.targets
        following = sessions.index(targets[0]) + 1 if len(targets) == 1 else 0
        return sessions[following : following + 1] or sessions

    def action_isolation(self) -> None:
        isolation = self.bench.toggled_isolation
        self.attempt(self.call(SetIsolation(self.bench.task.id, isolation)))
        if isolation == "off":
            self.notify("Isolation is off: panes share your own files. One that has a worktree stays there.")
        elif self.bench.task.state.in_git:
            self.notify("Isolation is on: each pane moves to a worktree with its next prompt.")
        else:
            self.notify("This is no git repository, so there are no worktrees. You are asked before panes share it.")

    def action_blind(self) -> None:
        self.bench.set_blind(not self.bench.blind)

    def action_detach(self) -> None:
        self.bench.attachments.clear()
        self.redraw()

    # The prompt.

    def action_complete(self, chosen: int) -> None:
        self.prompt.action_complete(chosen)

    def action_editor(self) -> None:
        try:
            self.prompt.value = self.ui.suspended(partial(terminal.edit, self.prompt.value))
        except AgentShellError as error:
            self.ui.complain(error)

    def action_steer(self, words: str = "") -> None:
        if words:
            self.submit(words, steers=True)
        else:
            self.prompt.send(steers=True)

    def action_plan(self, words: str = "") -> None:
        async def switch() -> None:
            await turn_actions.set_planning(self, True if words else None)
            if words:
                self.submit(words)

        self.attempt(switch())

    def action_plans(self) -> None:
        from .plans import open_plans

        open_plans(self)

    def action_compact(self, words: str = "") -> None:
        self.submit(f"{COMPACT} {words}".strip())

    def action_image(self, words: str = "") -> None:
        async def add() -> None:
            for path in await turn_actions.choose_images(self._sources.folder, words):
                self.prompt.put(f"{image_mark(path)} ")

        self.attempt(add())

    def action_history(self) -> None:
        async def search() -> None:
            if chosen := await turn_actions.choose_earlier_prompt(self, self.prompt.sent):
                self.prompt.take_back([chosen])

        self.attempt(search())

    def on_text_area_changed(self, _: TextArea.Changed) -> None:
        self._draft_timer = self._draft_timer or self.set_timer(2, self._save_draft)

    async def _save_draft(self) -> None:
        self._draft_timer = None
        await asyncio.to_thread(memory.remember, self.bench.startup.data, draft=(self.bench.cwd, self.prompt.value))

    async def on_prompt_sent(self, event: Prompt.Sent) -> None:
        text, bench = event.text, self.bench
        if not text.strip():
            if bench.sessions or bench.installed:
                self.notify("The prompt is empty.")
            else:
                await self.app.run_action("demo")
            return
        if self._requests.holds_back(text):
            return
        name, words = [*text.split(maxsplit=1), ""][:2]
        scope, action = SLASH.get(name[1:].lower(), ("", None)) if text.startswith("/") else ("", None)
        is_escaped = text.startswith("!!") or (text.startswith("//") and name[2:] in SLASH)
        if action and (not words or action.name in _TAKES_WORDS):
            method = getattr(self if scope == "main" else self.app, f"action_{action.name}")
            if pending := method(words.strip()) if words else method():
                await pending
        elif is_escaped:
            self.submit(text[1:], is_literal=True)
        else:
            self.submit(text, command=text.startswith("!"), steers=event.steers)
        sent = "" if bench.is_ephemeral else text
        await asyncio.to_thread(memory.remember, bench.startup.data, sent=sent, draft=(bench.cwd, self.prompt.value))

    def submit(self, text: str, *, command: bool = False, steers: bool = False, is_literal: bool = False) -> None:
        """What cannot be sent goes back into the prompt."""

        async def send() -> None:
            unsent: str | None = text
            try:
                if command:
                    await self._run_command(text[1:])
                    unsent = None
                else:
                    unsent = await sending.send(self, text, self._sources, steer=steers, is_literal=is_literal)
            except AgentShellError as error:
                self.ui.complain(error)
            if unsent:
                self.prompt.take_back([unsent])

        self.attempt(send())

    async def _run_command(self, line: str) -> None:
        from .command import CommandDialog

        request = RunShellCommand(self.bench.task.id, [session.id for session in self.bench.targets], line)
        await self.call(replace(request, dry_run=True))
        self.app.push_screen(CommandDialog(request))
