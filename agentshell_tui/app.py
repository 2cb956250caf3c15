"""The Textual app: it connects to the host, shows one task at a time, and remembers drafts when it ends.

The first paint waits for all that this module imports. Whatever needs the client belongs in `connecting.py`, and
whatever needs a screen or an action in `launch.py`. Both are loaded after it.
"""

import asyncio
import contextlib
import gc
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar, cast

from textual import events
from textual.errors import NoWidget
from textual.screen import Screen
from textual.widgets import Input

from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import inert

from . import memory
from .actions.catalog import ACTION_GROUPS
from .base_app import BaseApp
from .drafts import with_prompts_in_front
from .image_marks import as_typed
from .screens.opening import OpeningScreen
from .startup import Startup

if TYPE_CHECKING:
    from .launch import Launch
    from .screens.base import Page
    from .screens.main.screen import MainScreen
    from .workbench import Workbench

T = TypeVar("T")

_UNSAVED_RULES = (
    "Your changes to the rules are kept with the sessions that you can resume, but a new window starts without them. "
    "Save them as the policy named default to keep them for all."
)
_TYPING_WAIT_SECONDS = 5


class AgentShellApp(BaseApp):
    """The window. It exits with the result True when the user asks for the demo."""

    TITLE = "agentshell"
    ENABLE_COMMAND_PALETTE = False  # The palette is one of our own actions, so that users can change its key.
    CSS = """
    VerticalScroll, DataTable, OptionList, TextArea { scrollbar-size: 1 1; }
    ToastRack { margin-bottom: 4; }
    Toast { padding: 0 1; background: $panel; }
    """

    def __init__(self, startup: Startup) -> None:
        super().__init__(startup, ACTION_GROUPS)
        self.refusal: AgentShellError | None = None  # Why the window did not start.
        self.ways_back: list[str] = []  # The commands that reopen its tasks, to print once it has quit.
        self._launch: Launch  # It is set once the first task is open.
        self._opening: OpeningScreen | None = None  # It is set until the main screen has taken its place.
        self._has_task = False
        self._is_redraw_due = False
        self._keeps_styles = False
        self._leaving = asyncio.Event()

    @property
    def main(self) -> "MainScreen":
        """The screen of the panes."""
        return self._launch.main

    @property
    def page(self) -> "Page":
        """The topmost screen that is not a dialog."""
        return self._pages[-1]

    @property
    def _pages(self) -> "list[Page]":
        if self.current_mode == self.DEFAULT_MODE and self._opening:
            return []
        return [cast("Page", screen) for screen in self.screen_stack if not screen.is_modal]

    def get_default_screen(self) -> Screen[None]:
        return self._opening or self.main

    # Starting.

    async def on_load(self) -> None:
        """Choose the first screen. A window that does not paint first opens its task before it takes the terminal."""
        self._connection: asyncio.Task[None] | None = None
        if self.startup.paints_first:
            self._opening = OpeningScreen(self._draft_at_start)
        else:
            await self._open_task()

    @property
    def _draft_at_start(self) -> str:
        """The draft of the folder in which the window starts. A task that it attaches to may have another folder."""
        if self.startup.attach is not None:
            return ""
        return self.startup.draft or self.remembered.drafts.get(self.startup.cwd, "")

    async def on_mount(self) -> None:
        if not self.is_headless:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._exit_on_signal, number)
        if self._opening:
            self._opening.call_after_refresh(self.run_worker, self._open_task_behind_the_screen)
        else:
            await self._begin()

    async def _open_task_behind_the_screen(self) -> None:
        await asyncio.to_thread(import_module, ".connecting", __package__)  # Keys are echoed meanwhile.
        await self._open_task()
        if self._has_task:
            self.call_later(self._replace_opening_screen)  # In the app's own queue, no later key can overtake it.

    async def _open_task(self) -> None:
        """Connect and open the first task. If that is refused, keep the reason and end the window."""
        is_decided = asyncio.Event()
        self._connection = asyncio.create_task(self._stay_connected(is_decided))
        self._connection.add_done_callback(lambda _: is_decided.set())
        await is_decided.wait()
        if self._has_task:
            return
        try:
            await self._connection
        except AgentShellError as error:
            self.refusal = error
            self.exit()

    async def _stay_connected(self, is_open: asyncio.Event) -> None:
        """Hold the connections until the window ends.

        This is an asyncio task of its own, since a task group must be left by the task that entered it.
        """
        from .connecting import stay_connected

        def note_open(launch: "Launch") -> None:
            self._launch = launch
            self._has_task = True
            is_open.set()

        try:
            await stay_connected(self, note_open, self._leaving)
        except Exception as error:
            if not self._has_task or self._leaving.is_set():
                raise
            self.call_later(_raise, error)  # Textual then restores the terminal, and shows the error.

    async def _begin(self) -> None:
        if not self.is_headless:
            gc.freeze()  # What the start has made stays for good, so the collector need not trace it again.
            gc.enable()
        await self._launch.begin()

    async def _replace_opening_screen(self) -> None:
        """Show the main screen, and hand it what was typed meanwhile."""
        opening = self._opening
        if opening is None or self._exit:
            return
        await self._switch_to_main_screen()
        await self._begin()
        self._opening = None
        self._redraw()
        has_request = any(session.transcript.waiting for session in self.bench.sessions)
        is_asking = has_request or self.screen.is_modal or (self.screen is self.main and not self.main.prompt.has_focus)
        if is_asking:
            self.main.prompt.paste(opening.all_text)  # No key may answer a question that the user has not seen.
            return
        self.main.prompt.put(opening.typed)
        for event in opening.held:
            await self.on_event(event)

    async def _switch_to_main_screen(self) -> None:
        """Switch screens. Textual would parse all styles again for that, twice, though none has changed."""
        self.add_mode("main", lambda: self.main)
        self._keeps_styles = True
        mounted = self.switch_mode("main")
        self._keeps_styles = False
        await mounted

    def refresh_css(self, animate: bool = True) -> None:
        if not self._keeps_styles:
            super().refresh_css(animate)

    def _take_while_opening(self, opening: OpeningScreen, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Key) and event.key == "ctrl+c":  # A host that never answers must not trap the user.
            self._exit_on_signal(signal.SIGINT)
        else:
            opening.take(event)

    def action_demo(self) -> None:
        """End this window, so that the demo starts in its place."""
        self.exit(True)

    # Ending.

    def _exit_on_signal(self, number: int) -> None:
        if number == signal.SIGHUP:  # Every write to the terminal would fail from here on.
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        self.exit(return_code=128 + number)

    def action_help_quit(self) -> None:
        """Answer a Ctrl+C or a Ctrl+D that has nothing to copy, clear or delete."""
        stop_key = self.keymap.label("main.stop")
        if stop_key == "Esc":
            stop_key = "Esc twice"
        self.notify(f"{stop_key} stops the agents, and {self.keymap.label('app.quit')} quits.")

    @property
    def has_unsaved_rules(self) -> bool:
        return self._has_task and any(bench.task.state.has_unsaved_rules for bench in self.tasks.benches)

    async def on_unmount(self) -> None:
        if self._opening:
            self._remember_early_typing(self._opening)
        elif self._has_task:
            self._remember_tasks()
        self._leaving.set()
        if self._connection is None or self.refusal:
            return
        if self._has_task:
            await self._connection
        else:
            self._connection.cancel()
            await asyncio.wait([self._connection])

    def _remember_early_typing(self, opening: OpeningScreen) -> None:
        """Add what was typed to the folder's draft, since the window ends before it had a prompt."""
        if opening.all_text:
            folder = self.startup.cwd
            draft = self.remembered.drafts.get(folder, "") + opening.all_text
            memory.remember(self.startup.data, draft=(folder, draft))

    def _remember_tasks(self) -> None:
        self._remember_drafts()
        self.ways_back = [bench.way_back for bench in self.tasks.benches if bench.way_back]
        if self.bench.lineup:
            memory.remember(self.startup.data, lineup=(self.bench.place, self.bench.lineup))

    def _remember_drafts(self) -> None:
        """Save each folder's unsent text. A queued prompt counts as unsent if its task ends with the window."""
        self.bench.draft = with_prompts_in_front(self.main.prompt.value, [self.bench.draft])
        drafts_by_folder: dict[str, list[str]] = {}
        for bench in dict.fromkeys([self.bench, *self.tasks.benches]):
            if not bench.client.link.route.outlives_us:
                for session in bench.sessions:
                    bench.take_back([as_typed(prompt) for prompt in session.state.queue])
            drafts = drafts_by_folder.setdefault(bench.cwd, [])
            if bench.draft and bench.draft not in drafts:
                drafts.append(bench.draft)
        for folder, drafts in drafts_by_folder.items():
            memory.remember(self.startup.data, draft=(folder, "\n\n".join(drafts)))

    # Keys.

    async def on_event(self, event: events.Event) -> None:
        if self._opening and isinstance(event, events.Key | events.Paste):
            self._take_while_opening(self._opening, event)
            return
        if isinstance(event, events.MouseDown) and self._is_on_a_removed_widget(event):
            return
        if isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded:
            self._note_input(event)
        if isinstance(event, events.Key):
            self.main.panes.yield_to_key()
            may_be_bound = not (event.is_forwarded or event.is_printable)
            if may_be_bound and await self._act_after_typing(event.key):
                return
            if event.character == "/" and not event.is_forwarded and await self._slash_lists_actions(event.key):
                await self.perform("app.palette")
                return
        elif isinstance(event, events.Paste) and isinstance(self.focused, Input):
            event.text = inert(event.text)  # What is typed there can become a file's name, or a title.
        await super().on_event(event)

    def _is_on_a_removed_widget(self, event: events.MouseDown) -> bool:
        """Say whether a click hits a widget that is gone but still painted. Textual would crash on selecting in it."""
        try:
            widget, _ = self.screen.get_widget_at(event.x, event.y)
        except NoWidget:
            return False
        return not widget.is_attached

    def _note_input(self, event: events.Key | events.MouseDown) -> None:
        if isinstance(event, events.Key) and event.key == "escape":
            self.escape_guard.note_escape()
        else:
            self.escape_guard.note_other_input()

    async def _act_after_typing(self, key: str) -> bool:
        """Run a key's binding once the focused field has taken the letters before it. Return whether one ran.

        Over ssh, keys arrive in bursts, and Textual lets a bound key such as Enter overtake the letters around it.
        """
        from textual.widgets import TextArea  # The first paint does without it.

        if not isinstance(self.focused, Input | TextArea):
            return False
        await self._wait_for_typing()
        bound = self.active_bindings.get(key)
        if bound is None or not bound.enabled:
            return False
        return await self.run_action(bound.binding.action, bound.node)

    async def _slash_lists_actions(self, key: str) -> bool:
        """Say whether a typed `/` opens the palette. It is text in a field that holds some, and beside the prompt."""
        from textual.widgets import TextArea  # The first paint does without it.

        if self.screen is not self.page or self.page is self.main or key in self.active_bindings:
            return False
        await self._wait_for_typing()
        if isinstance(self.focused, Input):
            return not self.focused.value
        return not isinstance(self.focused, TextArea)

    async def _wait_for_typing(self) -> None:
        has_typed = asyncio.Event()
        if self.focused and self.focused.call_later(has_typed.set):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(has_typed.wait(), _TYPING_WAIT_SECONDS)

    def find_owner(self, kind: type[T]) -> T | None:
        """Look around the focus first, then among the open screens, and then inside the current pane or screen."""
        around_focus = self.focused.ancestors_with_self if self.focused else []
        for node in [*around_focus, *reversed(self.screen_stack)]:
            if isinstance(node, kind):
                return node
        current_pane = self.main.panes.current if self.page is self.main else None
        for node in (current_pane or self.page).walk_children():
            if isinstance(node, kind):
                return node
        return None

    # The task on screen.

    def show_task(self, bench: "Workbench", *, goes_home: bool = True) -> None:
        if bench is not self.bench:
            self._switch_to(bench)
        if goes_home:
            self.go_home()
        self._redraw()

    def _switch_to(self, bench: "Workbench") -> None:
        """Swap the tasks and their drafts. The task that leaves the screen goes on, unless it was never used."""
        earlier = self.bench
        prompt = self.main.prompt
        earlier.draft = prompt.value
        self.tasks.current = bench
        prompt.value = bench.draft
        bench.draft = ""
        bench.has_unseen_end = False
        self.main.set_focus(prompt)
        if earlier.is_unused and earlier in self.tasks.benches:
            if earlier.draft:
                prompt.take_back([earlier.draft])
            self.attempt(self.tasks.let_go(earlier))

    def take_back(self, bench: "Workbench", prompts: list[str]) -> None:
        if bench is self.bench:
            self.main.prompt.take_back(prompts)
        else:
            bench.take_back(prompts)

    def redraw_soon(self) -> None:
        if self.is_running and not self._is_redraw_due:
            self._is_redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._is_redraw_due = False
        for page in self._pages:
            if page.is_mounted and not self._exit:
                page.redraw()


def _raise(error: Exception) -> None:
    raise error


def run_app(startup: Startup) -> int | None:
    """Run the window until it ends. Return its exit code, or None if the user asked for the demo."""
    app = AgentShellApp(startup)
    wants_demo = False
    with contextlib.suppress(OSError):  # A terminal that has been closed cannot be restored.
        wants_demo = bool(app.run())
    if app.refusal:
        raise app.refusal
    if not startup.demo:
        _print_last_words(app)
    if wants_demo:
        return None
    return app.return_code or 0


def _print_last_words(app: AgentShellApp) -> None:
    with contextlib.suppress(OSError):
        if app.has_unsaved_rules:
            print(_UNSAVED_RULES, file=sys.stderr)
        for command in app.ways_back:
            print(f"To go on: {inert(command)}", file=sys.stderr)
