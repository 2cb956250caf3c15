"""The Textual app: it connects to the host, shows one task at a time, and opens screens."""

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

from agentshell_core.client.client import task_group
from agentshell_core.client.link import HostClient
from agentshell_core.model.commands.stored import FindSession
from agentshell_core.model.commands.task_rules import SetSandbox
from agentshell_core.model.errors import AgentShellError, UsageError, unknown
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.text import inert
from agentshell_core.model.updates import Update

from . import memory
from .base_app import BaseApp
from .following import Follower
from .keys import bindings
from .open_tasks import OpenTasks
from .screens import switching
from .screens.base import Page
from .screens.dialogs import Choose, ask
from .screens.main import MainScreen
from .startup import Startup
from .workbench import Workbench

_UNSAVED_RULES = (
    "Your changes to the rules are kept with the sessions that you can resume, but a new window starts without them. "
    "Save them as the policy named default to keep them for all."
)
_SCREENS = ("agents", "sessions", "health", "rules", "compare", "tasks")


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
        self.ways_back: list[str] = []  # Commands, for once it has quit.
        self._to_resume: SessionRecord | None = None
        self._follower: Follower | None = None  # There is one from the moment that a task is open.
        self._redraw_due = self._asking_to_quit = self._user_has_quit = False
        self._leaving = asyncio.Event()

    @property
    def page(self) -> Page:
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, Page))

    def get_default_screen(self) -> MainScreen:
        return self.main

    # The connection to the host.

    async def on_load(self) -> None:
        """A bad option fails here, before the terminal is taken over."""
        is_ready = asyncio.Event()
        self._connection = asyncio.create_task(self._stay_connected(is_ready))
        self._connection.add_done_callback(lambda _: is_ready.set())
        await is_ready.wait()
        if not self._follower:
            try:
                await self._connection
            except AgentShellError as error:
                self.refusal = error
                self.exit()

    async def _stay_connected(self, is_ready: asyncio.Event) -> None:
        """A task of its own, since task groups must be left by the task that entered them."""
        try:
            async with task_group() as connections:
                self.tasks = OpenTasks(self.startup, connections, self._follow, self._redraw_soon)
                self.tasks.current = await self._open_first_task(await self.tasks.connect_first())
                self._follower = Follower(self, self.main, self._redraw_soon)
                is_ready.set()
                await self._leaving.wait()
                if self._user_has_quit:
                    await self.tasks.say_goodbye()
                connections.cancel_scope.cancel()
        except Exception as error:
            if not self._follower or self._leaving.is_set():
                raise
            self.call_later(_raise, error)  # Textual then restores the terminal, and shows it.

    async def _open_first_task(self, client: HostClient) -> Workbench:
        startup = self.startup
        if startup.attach is not None:
            return await self.tasks.open_named(client, startup.attach)
        bench = await self.tasks.start_first(client)
        if (reference := startup.options.resume) is None:
            await bench.open_panes(startup.agents, self.remembered.lineups.get(bench.place, []))
        elif len(startup.agents) > 1:
            raise UsageError("A session is handed over to one agent.")
        else:
            self._to_resume = await client.call(FindSession(reference, or_comparison=True))
        return bench

    def _follow(self, client: HostClient, update: Update) -> None:
        if self._follower and not self._leaving.is_set():
            self._follower(client, update)

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.changes)
        self.main.prompt.value = self.startup.draft or self.remembered.drafts.get(self.bench.cwd, "")
        self.main.prompt.take_back([self.bench.draft] if self.bench.draft else [])
        for warning in self.tasks.warnings:
            self.notify(warning, severity="warning", timeout=15)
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
        if self._follower:
            self._remember_drafts()
            self.ways_back = [way for bench in self.tasks.benches if (way := bench.way_back)]
            if lineup := [each.label for each in self.bench.sessions if each.state.role != "reviewer"]:
                memory.remember(self.startup.data, lineup=(self.bench.place, lineup))
            self._leaving.set()
            await self._connection

    def _remember_drafts(self) -> None:
        """A queued prompt is one too, unless its task goes on."""
        self.bench.draft = self.main.prompt.value
        by_folder: dict[str, list[str]] = {}
        for bench in dict.fromkeys([self.bench, *self.tasks.benches]):
            if not bench.client.link.dial.outlives_us:
                bench.take_back([prompt for session in bench.sessions for prompt in session.state.queue])
            by_folder.setdefault(bench.cwd, []).append(bench.draft)
        for folder, drafts in by_folder.items():
            memory.remember(self.startup.data, draft=(folder, "\n\n".join(filter(None, dict.fromkeys(drafts)))))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self.main.panes.yield_to_key()
            if not (event.is_forwarded or event.is_printable) and await self._act_in_order(event.key):
                return
        elif isinstance(event, events.Paste) and isinstance(self.focused, Input):
            event.text = inert(event.text)  # What is typed there can become a file's name, or a title.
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

    # The task on screen.

    def show_task(self, bench: Workbench, *, goes_home: bool = True) -> None:
        """The one that it replaces goes on, unless it was never used."""
        earlier, prompt = self.bench, self.main.prompt
        if bench is not earlier:
            earlier.draft, self.tasks.current = prompt.value, bench
            prompt.value, bench.draft, bench.has_unseen_end = bench.draft, "", False
            self.main.set_focus(prompt)
            if earlier.is_unused and earlier in self.tasks.benches:
                prompt.take_back([earlier.draft] if earlier.draft else [])
                self.main.attempt(self.tasks.let_go(earlier))
        if goes_home:
            self.go_home()
        self._redraw()

    def take_back(self, bench: Workbench, prompts: list[str]) -> None:
        (self.main.prompt if bench is self.bench else bench).take_back(prompts)

    def _redraw_soon(self) -> None:
        if self.is_running and not self._redraw_due:
            self._redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        for screen in self.screen_stack:
            if isinstance(screen, Page) and screen.is_mounted and not self._exit:
                screen.redraw()

    # Actions.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        opens = action in (*_SCREENS, "help", "new_task", "sandbox", "theme", "palette")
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

    def action_tasks(self) -> None:
        self._open("tasks")

    def action_new_task(self, place: str = "") -> None:
        self.main.attempt(switching.start_task(self, place))

    def action_sandbox(self) -> None:
        async def switch() -> None:
            is_on = not self.bench.policy.sandbox
            await self.bench.client.call(SetSandbox(self.bench.task.id, is_on))
            effect = "on: agents can write only in their workspace. The network stays open" if is_on else "off"
            self.notify(f"From each pane's next turn, the sandbox is {effect}.")

        self.page.attempt(switch())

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
        return bool(self._follower) and any(bench.task.state.has_unsaved_rules for bench in self.tasks.benches)

    async def action_quit(self) -> None:
        """A second Ctrl+Q, at the question, leaves the work to the host."""
        if any(bench.is_busy for bench in self.tasks.benches) and not self._asking_to_quit:
            self.main.attempt(self._ask_before_quitting())
        else:
            self._user_has_quit = True
            self.exit()

    async def _ask_before_quitting(self) -> None:
        from .screens.quitting import may_quit

        self._asking_to_quit = True
        try:
            if await may_quit(self):
                await self.action_quit()
        finally:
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
    last_words = [_UNSAVED_RULES] * app.has_unsaved_rules + [f"To go on: {inert(way)}" for way in app.ways_back]
    if last_words and not startup.demo:
        with contextlib.suppress(OSError):
            print("\n".join(last_words), file=sys.stderr)
    return None if wants_demo else app.return_code or 0
