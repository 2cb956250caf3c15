"""The main screen: the panes, and the prompt below them."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import ComposeResult, SuspendNotSupported
from textual.timer import Timer
from textual.widgets import Input, TextArea

from agentshell_core.errors import AgentShellError, UsageError

from .. import memory, terminal
from ..completion import SLASH
from ..keys import bindings
from ..render.rows import width_of
from ..seat import Seat
from ..widgets.label import KeyBar, Label
from ..widgets.pane import Pane
from ..widgets.pane_grid import PaneGrid
from ..widgets.prompt import Prompt
from ..widgets.tab_bar import TabBar
from . import pane_actions, sending
from .base import Page
from .welcome import has_agents, welcome

_TAKES_WORDS = {"add", "model", "effort", "target", "find", "theme"}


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

    def __init__(self, cwd: str, history: list[str]) -> None:
        super().__init__()
        self.panes = PaneGrid()
        self._tabs = TabBar(classes="title")
        self._welcome = Label(id="welcome")
        self._hints = Label(id="hints")
        self._find = Input(id="find")
        self.prompt = Prompt(cwd, history, self._hints, self._withdraw)
        self._clock: Timer | None = None
        self._draft_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._welcome, self.panes, self._find, self._hints, self.prompt, KeyBar("main"))

    def on_mount(self) -> None:
        self._clock = self.set_interval(1, self._tick, pause=True)
        self.redraw()

    def _tick(self) -> None:
        for pane in self.panes.panes:
            pane.tick()

    def redraw(self) -> None:
        if self._clock is None:
            return
        bench = self.ui.bench
        self._clock.resume() if bench.busy else self._clock.pause()
        self.panes.display, self._welcome.display = bool(bench.seats), not bench.seats
        self.panes.sync(bench.seats)
        if not bench.seats:
            self._welcome.show(welcome(self))
        self._tabs.sync(self.panes.current.seat if self.panes.current else None)
        targets = [(f" {n} {seat.name}", seat.accent) for n, seat in enumerate(bench.seats, 1) if seat.targeted]
        if len(targets) == len(bench.seats) != 1:
            targets = [(f" all {len(targets)} panes" if targets else " nobody yet", "bold")]
        elif width_of(targets) > self.app.size.width - 12:
            targets = [(f" {text.split()[0]}", style) for text, style in targets]
        self.prompt.border_title = self.text(("To", "muted"), *targets)
        attached = ", ".join(label for label, _ in bench.attachments)
        hint = f"{self.key('main.target')} chooses" if len(bench.seats) > 1 else ""
        self.prompt.border_subtitle = self.text((f"attached: {attached}", "warning") if attached else (hint, "muted"))

    # The current pane.

    def select(self, seat: Seat, *, alone: bool = False) -> None:
        """Make a pane the current one. `alone` also makes it the only target."""
        for each in self.ui.bench.seats if alone else ():
            each.targeted = each is seat
        self.redraw()
        self.panes.current = next((pane for pane in self.panes.panes if pane.seat is seat), self.panes.current)
        self.redraw()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        pane = next((each for each in event.widget.ancestors if isinstance(each, Pane)), None)
        if pane and pane is not self.panes.current:
            self.select(pane.seat)

    def on_pane_clicked(self, event: Pane.Clicked) -> None:
        self.select(event.seat)

    def on_key(self, event: events.Key) -> None:
        """Typing in a pane goes on in the prompt, unless the key is one of the pane's."""
        if (
            event.is_printable
            and event.key not in self.active_bindings
            and self.focused in (None, *(p.view for p in self.panes.panes))
        ):
            self.prompt.focus().insert(event.character or "")

    def action_show(self, number: int) -> None:
        if seats := self.ui.bench.seats:
            self.select(seats[number % len(seats)])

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

    def action_request(self) -> None:
        waiting = [pane for pane in self.panes.panes if pane.request.asked and not pane.request.has_focus_within]
        if waiting:
            self.select(waiting[0].seat)
            self.set_focus(waiting[0].request)
        elif self.focused is self.prompt:
            self.notify("No agent is waiting for you.")

    def on_request_bar_done(self) -> None:
        self.set_focus(self.prompt)

    def _on_seat(self, flow: Callable[[Seat], Awaitable[None]]) -> None:
        if self.panes.current:
            self.attempt(flow(self.panes.current.seat))

    def action_add(self, words: str = "") -> None:
        self.attempt(pane_actions.add(self, words))

    def action_close(self) -> None:
        self._on_seat(lambda seat: pane_actions.close(self, seat))

    def action_restart(self) -> None:
        self._on_seat(lambda seat: pane_actions.close(self, seat, restart=True))

    def action_model(self, words: str = "") -> None:
        self._on_seat(lambda seat: pane_actions.set_model(self, seat, words))

    def action_effort(self, words: str = "") -> None:
        self._on_seat(lambda seat: pane_actions.set_effort(self, seat, words))

    def action_copy(self) -> None:
        self._on_seat(lambda seat: pane_actions.copy_answer(self, seat))

    def action_code(self) -> None:
        self._on_seat(lambda seat: pane_actions.copy_code(self, seat))

    def action_export(self) -> None:
        self._on_seat(lambda seat: pane_actions.export(self, seat))

    # Searching.

    def action_find(self, words: str = "") -> None:
        if self.panes.current:
            self._find.border_title = self.text((f"Search in {self.panes.current.seat.name}", ""))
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
        elif not self.prompt.dismiss_choices() and not isinstance(self.focused, Input):
            self.prompt.take_back(self.ui.bench.stop(self.ui.bench.targets))
        self.set_focus(self.prompt)

    def action_target(self, words: str = "") -> None:
        bench = self.ui.bench
        seats, chosen = bench.seats, list[Seat]()
        for word in re.split(r"[\s,]+", words.lower()) if words else ():
            named = [
                s for n, s in enumerate(seats, 1) if word in ("all", str(n), s.name.lower(), s.name.partition(":")[0])
            ]
            if not named:
                return self.ui.complain(UsageError(f"There is no pane {word!r}. Give numbers, names or all."))
            chosen += named
        if not words and seats:
            following = seats.index(bench.targets[0]) + 1 if len(bench.targets) == 1 else 0
            chosen = seats[following : following + 1] or seats
        for seat in seats:
            seat.targeted = seat in chosen
        return self.select(chosen[0]) if chosen else None

    def action_isolation(self) -> None:
        bench = self.ui.bench
        bench.isolation = not bench.isolation
        bench.changed()
        now = "on: panes that may edit get a worktree each" if bench.isolation else "off: panes share your own files"
        self.notify(f"Isolation is {now}. A pane that has started stays where it is.")

    def action_blind(self) -> None:
        self.ui.bench.set_blind(not self.ui.bench.blind)

    def action_detach(self) -> None:
        self.ui.bench.attachments.clear()
        self.redraw()

    # The prompt.

    def action_complete(self, chosen: int) -> None:
        self.prompt.action_complete(chosen)

    def action_editor(self) -> None:
        problem: Exception | None = None
        try:
            with self.app.suspend():
                try:  # The screen comes back only if nothing is raised through `suspend`.
                    self.prompt.value = terminal.edit(self.prompt.value)
                except AgentShellError as error:
                    problem = error
        except SuspendNotSupported as error:
            problem = error
        if problem:
            self.ui.complain(problem)

    def _withdraw(self) -> str | None:
        queued = next((seat.queue[-1] for seat in self.ui.bench.targets if seat.queue), None)
        for seat in self.ui.bench.targets:
            if seat.queue[-1:] == [queued]:
                seat.queue.pop()
        self.redraw()
        return queued

    def on_text_area_changed(self, _: TextArea.Changed) -> None:
        self._draft_timer = self._draft_timer or self.set_timer(2, self._save_draft)

    async def _save_draft(self) -> None:
        self._draft_timer = None
        await asyncio.to_thread(memory.remember, self.ui.folder, draft=(self.ui.bench.cwd, self.prompt.value))

    async def on_prompt_sent(self, event: Prompt.Sent) -> None:
        text = event.text
        if not text.strip():
            offers_demo = not self.ui.bench.seats and not has_agents(self)
            return self.ui.action_demo() if offers_demo else self.notify("The prompt is empty.")
        name, _, words = text.strip().partition(" ")
        scope, action = SLASH.get(name[1:].lower(), ("", None)) if text.startswith("/") else ("", None)
        if action and (not words or action.name in _TAKES_WORDS):
            result = getattr(self if scope == "main" else self.app, f"action_{action.name}")(
                *[words.strip()] * bool(words)
            )
            await result if result else None
        elif text.startswith("!!") or (text.startswith("//") and name[2:] in SLASH):
            self.submit(text[1:])
        else:
            self.submit(text, command=text.startswith("!"))
        await asyncio.to_thread(
            memory.remember,
            self.ui.folder,
            sent="" if self.ui.startup.options.get("ephemeral") else text,
            draft=(self.ui.bench.cwd, self.prompt.value),
        )
        return None

    def submit(self, text: str, *, command: bool = False) -> None:
        """What cannot be sent goes back into the prompt."""
        try:
            if command:
                from .command import CommandDialog, places

                self.app.push_screen(CommandDialog(text[1:], places(self.ui.bench, text[1:], self.ui.bench.targets)))
            elif sending.needs_a_word(self):
                self.attempt(self._send_after_asking(text))
            else:
                sending.send(self, text, self.ui.bench.targets)
        except AgentShellError as error:
            self.prompt.take_back([text])
            self.ui.complain(error)

    async def _send_after_asking(self, text: str) -> None:
        if seats := await sending.agree(self):
            sending.send(self, text, seats)
        else:
            self.prompt.take_back([text])
