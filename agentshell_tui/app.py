"""The Textual app: it connects to the engine, follows its updates, and opens screens."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
from functools import partial
from importlib import import_module

from textual import events
from textual.command import SimpleCommand
from textual.markup import escape
from textual.screen import ModalScreen
from textual.widgets import Input, TextArea

from agentshell_core.client.client import Client, connect
from agentshell_core.model.commands.stored import FindSession
from agentshell_core.model.errors import AgentShellError, UsageError, unknown
from agentshell_core.model.events import Answered, Asked, Finished
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.updates import SessionEvent, SessionIdle, StateReplaced, TaskChanged, Update
from agentshell_core.model.views import SessionView

from . import memory, terminal
from .base_app import BaseApp
from .keys import bindings
from .screens import sending
from .screens.base import Page
from .screens.dialogs import Choose, ask, confirm
from .screens.main import MainScreen
from .startup import Startup
from .workbench import Workbench

_UNSAVED_RULES = (
    "Your changes to the rules are kept with the sessions that you can resume, but a new window starts without them. "
    "Save them as the policy named default to keep them for all."
)
_MILESTONES = (Asked, Answered, Finished)


class AgentShellApp(BaseApp):
    """It exits with True when the user asks for the demo."""

    TITLE = "agentshell"
    ENABLE_COMMAND_PALETTE = False  # The palette has a key in our own table, which users can change.
    BINDINGS = bindings("app", priority=True)
    CSS = """
    VerticalScroll, DataTable, OptionList, TextArea { scrollbar-size: 1 1; }
    ToastRack { margin-bottom: 4; }
    Toast { padding: 0 1; background: $panel; }
    """

    def __init__(self, startup: Startup) -> None:
        super().__init__(startup)
        self.main = MainScreen(self.remembered.history)
        self.refusal: AgentShellError | None = None  # Why it did not start.
        self._to_resume: SessionRecord | None = None
        self._has_bench = self._redraw_due = self._asking_to_quit = False
        self._leaving = asyncio.Event()

    @property
    def page(self) -> Page:
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, Page))

    def get_default_screen(self) -> MainScreen:
        return self.main

    # The connection to the engine.

    async def on_load(self) -> None:
        """A bad option fails here, before the terminal is taken over."""
        is_ready = asyncio.Event()
        self._connection = asyncio.create_task(self._stay_connected(is_ready))
        self._connection.add_done_callback(lambda _: is_ready.set())
        await is_ready.wait()
        if not self._has_bench:
            try:
                await self._connection
            except AgentShellError as error:
                self.refusal = error
                self.exit()

    async def _stay_connected(self, is_ready: asyncio.Event) -> None:
        """A task of its own, since the engine's task groups must be left by the task that entered them."""
        try:
            async with connect(self.startup.config, data=self.startup.data) as client:
                await self._open_workbench(client)
                with client.observing(self._follow):
                    self._has_bench = True
                    is_ready.set()
                    await self._leaving.wait()
        except Exception as error:
            if not self._has_bench or self._leaving.is_set():
                raise
            self.call_later(_raise, error)  # Textual then restores the terminal, and shows it.

    async def _open_workbench(self, client: Client) -> None:
        self.bench = await Workbench.open(client, self.startup, self._redraw_soon)
        if (reference := self.startup.options.get("resume")) is None:
            await self.bench.open_first_panes()
        elif len(self.startup.agents) > 1:
            raise UsageError("A session is handed over to one agent.")
        else:
            self._to_resume = await client.call(FindSession(reference, or_comparison=True))

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.changes)
        self.main.prompt.value = self.startup.draft or self.remembered.drafts.get(self.bench.cwd, "")
        if not self.is_headless:
            gc.freeze()  # What the start has made stays, and need not be traced again.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)
        if self.startup.browse:
            self.action_sessions()
        else:
            self.main.attempt(self._begin())

    async def _begin(self) -> None:
        if self._to_resume:
            from .screens.resuming import resume

            await resume(self.main, self._to_resume, self.startup.options, next(iter(self.startup.agents), None))
        if self.startup.prompt:
            self.main.submit(self.startup.prompt)

    def _signalled(self, number: int) -> None:
        if number == signal.SIGHUP:  # Every write to the terminal would fail from here on.
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        self.exit(return_code=128 + number)

    async def on_unmount(self) -> None:
        if self._has_bench:
            queued = [prompt for session in self.bench.sessions for prompt in session.state.queue]
            unsent = dict.fromkeys([*queued, self.main.prompt.value])
            memory.remember(self.startup.data, draft=(self.bench.cwd, "\n\n".join(filter(None, unsent))))
            self._leaving.set()
            await self._connection

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self.main.panes.yield_to_key()
            if not (event.is_forwarded or event.is_printable) and await self._act_in_order(event.key):
                return
        await super().on_event(event)

    async def _act_in_order(self, key: str) -> bool:
        """Over ssh keys arrive in bursts, and Textual lets a bound key such as Enter pass the letters around it."""
        if not isinstance(self.focused, Input | TextArea):
            return False
        typed = asyncio.Event()
        if self.focused.call_later(typed.set):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(typed.wait(), 5)
        bound = self.active_bindings.get(key)
        return bool(bound and bound.enabled and await self.run_action(bound.binding.action, bound.node))

    # What the engine reports.

    def _follow(self, update: Update) -> None:
        bench = self.bench
        if type(update) is SessionEvent:
            self.main.panes.note_output(update.session)
            if not isinstance(update.event, _MILESTONES):
                return
            if isinstance(update.event, Asked) and (session := bench.session(update.session)):
                self._session_asks(session)
        elif isinstance(update, TaskChanged | StateReplaced):
            bench.follow_task()
        elif isinstance(update, SessionIdle) and (session := bench.session(update.session)):
            self._session_is_idle(session, update)
        self._redraw_soon()

    def _redraw_soon(self) -> None:
        if self.is_running and not self._redraw_due:
            self._redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        for screen in self.screen_stack:
            if isinstance(screen, Page) and screen.is_mounted and not self._exit:
                screen.redraw()

    def _session_asks(self, session: SessionView) -> None:
        name = self.bench.name_of(session)
        self._alert(f"{name} needs you")
        if self.screen is not self.main:
            self.notify(f"{name} needs you. Go back to the panes to answer.", severity="warning")

    def _session_is_idle(self, session: SessionView, idle: SessionIdle) -> None:
        self.main.prompt.take_back(idle.unsent)
        if idle.lost_prompt:
            self.main.attempt(sending.offer_transcript(self.main, session, idle.lost_prompt))
        elif not self.bench.is_busy:
            self._alert("all agents have finished")
            if len(self.bench.comparison.candidates) > 1 and self.screen is self.main:
                self.notify(f"All have finished. {self.keymap.label('app.compare')} compares them.", timeout=4)

    def _alert(self, text: str) -> None:
        how = self.startup.config.notify
        if how == "desktop" and self._driver:
            self._driver.write(terminal.desktop_notification(text))
        if how != "off":
            self.bell()

    # Actions.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        opens = action in ("help", "agents", "sessions", "health", "rules", "compare", "theme", "palette")
        return not (opens and isinstance(self.screen, ModalScreen))

    def _open(self, name: str) -> None:
        """Screens are imported when first opened. A screen's own key closes it again."""
        kind = getattr(import_module(f".screens.{name}", __package__), f"{name.capitalize()}Screen")
        was_open = isinstance(self.screen, kind)
        self.go_home()
        if not was_open:
            self.push_screen(kind())

    def action_agents(self) -> None:
        self._open("agents")

    def action_sessions(self) -> None:
        self._open("sessions")

    def action_health(self) -> None:
        self._open("health")

    def action_rules(self) -> None:
        self._open("rules")

    def action_compare(self) -> None:
        self._open("compare")

    def action_help(self) -> None:
        from .screens.help import help_dialog

        self.push_screen(help_dialog(self.keymap, self.page.SCOPES))

    def action_palette(self) -> None:
        from .screens.help import palette_actions

        page, commands = self.page, []
        for scope, action in palette_actions(page.SCOPES):
            keys = [*self.keymap.labels(f"{scope}.{action.name}"), *([f"/{action.slash}"] if action.slash else [])]
            run = partial(self._run_from_palette, page, scope, action.name)
            commands.append(SimpleCommand(escape(action.title), run, escape("  ".join(keys))))
        self.search_commands(commands, "Search for an action")

    async def _run_from_palette(self, page: Page, scope: str, action: str) -> None:
        if widget_class := {"pane": "TranscriptView", "request": "RequestBar"}.get(scope):
            holder = self.main.panes.current if page is self.main else None
            for widget in list((holder or page).query(widget_class))[:1]:
                await self.run_action(action, widget)
        else:
            await self.run_action(action, self if scope == "app" else page)

    def action_theme(self, name: str = "") -> None:
        self.page.attempt(self._choose_theme(name.lower()))

    def _show_theme(self, name: str) -> None:
        self.theme = name
        self._redraw_soon()

    async def _choose_theme(self, name: str) -> None:
        before, names = self.theme, list(self.palettes)
        if name and name not in names:
            raise unknown("theme", name, names)
        dialog = Choose("Theme", [(each, each) for each in names], preview=self._show_theme, start=names.index(before))
        chosen = name or await ask(self, dialog)
        self._show_theme(chosen or before)
        if chosen:
            memory.remember(self.startup.data, theme=(chosen, self.startup.config.theme))

    def action_demo(self) -> None:
        self.exit(True)

    def action_help_quit(self) -> None:
        self.notify(f"{self.keymap.label('main.stop')} stops the agents, and {self.keymap.label('app.quit')} quits.")

    @property
    def has_unsaved_rules(self) -> bool:
        return hasattr(self, "bench") and self.bench.task.state.has_unsaved_rules

    async def action_quit(self) -> None:
        if self.bench.is_busy and not self._asking_to_quit:
            self.page.attempt(self._confirm_quit())
        else:
            self.exit()

    async def _confirm_quit(self) -> None:
        self._asking_to_quit = True
        if await confirm(self, "Quit?", "An agent is still running. Its session is kept.", "Stop it and quit"):
            self.exit()
        self._asking_to_quit = False


def _raise(error: Exception) -> None:
    raise error


def run_app(startup: Startup) -> int | None:
    """The exit code, or None if the user asked for the demo."""
    app = AgentShellApp(startup)
    wants_demo = False
    with contextlib.suppress(OSError):  # A terminal that has been closed cannot be restored.
        wants_demo = bool(app.run())
    if app.refusal:
        raise app.refusal
    if app.has_unsaved_rules and not startup.demo:
        with contextlib.suppress(OSError):
            print(_UNSAVED_RULES, file=sys.stderr)
    return None if wants_demo else app.return_code or 0
