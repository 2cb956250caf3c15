"""The Textual app: it holds the workbench, the theme and the keys, and opens screens."""

import asyncio
import contextlib
import gc
import os
import signal
from importlib import import_module
from typing import Any

from textual import events
from textual.app import App
from textual.screen import ModalScreen
from textual.widgets import Input, TextArea

from agentshell_core import planning
from agentshell_core.compare.storage import find_comparison
from agentshell_core.errors import UsageError, unknown
from agentshell_core.files import config_path
from agentshell_core.text import inert

from . import memory, terminal
from .keys import Keymap, bindings
from .screens import sending
from .screens.base import Page
from .screens.dialogs import Choose, ask, confirm
from .screens.main import MainScreen
from .seat import Seat
from .startup import Startup
from .themes import Palette, load_palettes
from .workbench import Workbench


class AgentShellApp(App[bool]):
    """It exits with True when the user asks for the demo."""

    TITLE = "agentshell"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = bindings("app", priority=True)
    CSS = """
    VerticalScroll, DataTable, OptionList, TextArea { scrollbar-size: 1 1; }
    ToastRack { margin-bottom: 4; }
    Toast { padding: 0 1; background: $panel; }
    """

    def __init__(self, startup: Startup) -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)  # Or Textual paints in greys.
        config = startup.catalog.config
        self.startup, self.folder = startup, startup.catalog.store.folder
        self.keymap = Keymap(config.keys)
        self._palettes = load_palettes()
        remembered = memory.recall(self.folder)
        if config.theme and config.theme not in self._palettes:
            raise UsageError(f"{config_path()}: {unknown('theme', config.theme, self._palettes)}")
        for palette in self._palettes.values():
            self.register_theme(palette.theme())
        chosen = remembered.theme in self._palettes and remembered.configured_theme == config.theme
        self.theme = (remembered.theme if chosen else config.theme) or "dark"
        if self.no_color:
            self.theme = "terminal"
        self.animation_level = "none"
        self.main = MainScreen(startup.cwd, remembered.history)
        self._draft = startup.draft or remembered.drafts.get(startup.cwd, "")
        self._redraw_due = self._asking_to_quit = False
        self.bench = Workbench(startup, self)
        self._resumed = self._first_panes()

    def _first_panes(self) -> str | None:
        """Open the panes, or return the id of the session to resume. A bad option fails here, before any screen."""
        bench, catalog = self.bench, self.startup.catalog
        if (reference := self.startup.options.get("resume")) is not None:
            comparison = None if catalog.store.find(reference) else find_comparison(catalog.store, reference)
            return catalog.get(next(iter(comparison.candidates)) if comparison else reference).id
        found = (agent.name for agent in planning.installed(catalog.config.all_agents()))
        for spec in self.startup.agents or catalog.config.expand(catalog.config.default_agents) or found:
            session = bench.new_session(spec)
            planning.check_options(session.agent, session.request)
            bench.add(session)
        return None

    @property
    def palette(self) -> Palette:
        return self._palettes[self.theme]

    @property
    def page(self) -> Page:
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, Page))

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.changes)
        self.main.prompt.value = self._draft
        if not self.is_headless:
            gc.freeze()  # What the start has made stays, and need not be traced again.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)
        if self.startup.browse:
            self.action_sessions()
        else:
            self.main.attempt(self._begin())

    async def _begin(self) -> None:
        if self._resumed:
            from .screens.resuming import resume_by_id

            await resume_by_id(self.main, self._resumed, self.startup.options, self.startup.agents)
        if self.startup.prompt:
            self.main.submit(self.startup.prompt)

    def _signalled(self, number: int) -> None:
        if number == signal.SIGHUP:  # Every write to the terminal would fail from here on.
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        self.exit(return_code=128 + number)

    async def on_unmount(self) -> None:
        unsent = dict.fromkeys(
            [*(prompt for seat in self.bench.seats for prompt in seat.queue), self.main.prompt.value]
        )
        memory.remember(self.folder, draft=(self.bench.cwd, "\n\n".join(filter(None, unsent))))
        await self.bench.close()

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

    # What the workbench reports.

    def bench_changed(self) -> None:
        if self.is_running and not self._redraw_due:
            self._redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        for screen in self.screen_stack:
            if isinstance(screen, Page) and screen.is_mounted and not self._exit:
                screen.redraw()

    def seat_asks(self, seat: Seat) -> None:
        self._alert(f"{seat.name} needs you")
        if self.screen is not self.main:
            self.notify(f"{seat.name} needs you. Go back to the panes to answer.", severity="warning")

    def seat_rests(self, seat: Seat, unsent: list[str]) -> None:
        self.main.prompt.take_back(unsent)
        self.bench_changed()
        if prompt := seat.retry:
            seat.retry = None
            self.main.attempt(sending.offer_transcript(self.main, seat, prompt))
        elif not self.bench.busy:
            self._alert("all agents have finished")
            if len(self.bench.round.comparison.candidates) > 1 and self.screen is self.main:
                self.notify(f"All have finished. {self.keymap.label('app.compare')} compares them.", timeout=4)

    def crashed(self, error: BaseException) -> None:
        def reraise() -> None:
            raise error

        self.call_later(reraise)  # Textual then restores the terminal, and `on_unmount` ends the agents.

    def _alert(self, text: str) -> None:
        how = self.bench.catalog.config.notify
        if how == "desktop" and self._driver:
            self._driver.write(terminal.desktop_notification(text))
        if how != "off":
            self.bell()

    # Services for screens.

    def notify(self, message: str, **options: Any) -> None:
        options["markup"] = False
        super().notify(inert(message), **options)

    def complain(self, error: Exception) -> None:
        self.notify(str(error), severity="error", timeout=10)

    def copy(self, text: str, what: str) -> None:
        self.copy_to_clipboard(text)
        self.notify(f"Copied {what}.", timeout=3)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(asyncio.to_thread(terminal.copy_with_helpers, text))

    # Actions.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        opens = action in ("help", "agents", "sessions", "health", "rules", "compare", "theme", "palette")
        return not (opens and isinstance(self.screen, ModalScreen))

    def go_home(self) -> None:
        while self.screen is not self.main:
            self.pop_screen()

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
        self.page.attempt(self._palette(self.page))

    async def _palette(self, page: Page) -> None:
        from .screens.help import palette_dialog

        if chosen := await ask(self, palette_dialog(self.keymap, page.SCOPES)):
            scope, action = chosen
            holder = (self.main.panes.current if page is self.main else None) or page
            kind = {"pane": "TranscriptView", "request": "RequestBar"}.get(scope)
            target = next(iter(holder.query(kind)), None) if kind else self if scope == "app" else page
            if target:
                await self.run_action(action, target)

    def action_theme(self, name: str = "") -> None:
        self.page.attempt(self._choose_theme(name.lower()))

    def _show_theme(self, name: str) -> None:
        self.theme = name
        self.bench_changed()

    async def _choose_theme(self, name: str) -> None:
        before, names = self.theme, list(self._palettes)
        if name and name not in names:
            raise unknown("theme", name, names)
        dialog = Choose("Theme", [(each, each) for each in names], preview=self._show_theme, start=names.index(before))
        chosen = name or await ask(self, dialog)
        self._show_theme(chosen or before)
        if chosen:
            memory.remember(self.folder, theme=(chosen, self.bench.catalog.config.theme))

    def action_demo(self) -> None:
        self.exit(True)

    def action_help_quit(self) -> None:
        self.notify(f"{self.keymap.label('main.stop')} stops the agents, and {self.keymap.label('app.quit')} quits.")

    async def action_quit(self) -> None:
        if self.bench.busy and not self._asking_to_quit:
            self.page.attempt(self._confirm_quit())
        else:
            self.exit()

    async def _confirm_quit(self) -> None:
        self._asking_to_quit = True
        if await confirm(self, "Quit?", "An agent is still running. Its session is kept.", "Stop it and quit"):
            self.exit()
        self._asking_to_quit = False


def run_app(startup: Startup) -> int | None:
    """The exit code, or None if the user asked for the demo."""
    app = AgentShellApp(startup)
    wants_demo = False
    with contextlib.suppress(OSError):  # A terminal that has been closed cannot be restored.
        wants_demo = bool(app.run())
    return None if wants_demo else app.return_code or 0
