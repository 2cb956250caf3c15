"""The part of the app that screens, widgets and actions may use. It imports none of them, which avoids a cycle."""

import asyncio
import inspect
import math
import os
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from textual.app import App, SuspendNotSupported
from textual.binding import Binding
from textual.dom import DOMNode
from textual.notifications import Notification, Notify
from textual.screen import ModalScreen
from textual.widgets._toast import ToastRack

from agentshell_core.client import local
from agentshell_core.model.errors import AgentShellError, UsageError, unknown
from agentshell_core.model.text import inert

from . import memory, terminal
from .action_types import ActionGroup
from .escape_guard import EscapeGuard
from .keymap import Keymap, scope_of
from .startup import Startup
from .terminal_input import InputDriver
from .themes import Palette, load_palettes

if TYPE_CHECKING:  # These load the client, which the first paint does without.
    from .open_tasks import OpenTasks
    from .workbench import Workbench

T = TypeVar("T")

_SECONDS_BEFORE_PROGRESS = 0.3  # Work that ends sooner gets no toast, which would only flash.


class _Notification(Notification):
    """Textual times a toast by `time_left`, and its timer spins for ever if that has just gone below zero."""

    @property
    def time_left(self) -> float:
        return max(0.05, super().time_left)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0


class BaseApp(App[bool], inherit_bindings=False):
    """Holds the keymap, the theme and the open tasks, runs actions, and tells the user things."""

    # Textual's own Ctrl+Q is not inherited, so that the user can remap it.
    BINDINGS = [Binding("ctrl+c", "help_quit", show=False, system=True)]

    tasks: "OpenTasks"  # It is set before the main screen is shown.

    def __init__(self, startup: Startup, action_groups: Mapping[str, ActionGroup[Any]]) -> None:
        # Under NO_COLOR, Textual paints in greys unless it is told to use the terminal's own colours.
        super().__init__(driver_class=InputDriver, ansi_color=True if "NO_COLOR" in os.environ else None)
        self.startup = startup
        self._action_groups = action_groups
        self.remembered = memory.recall(startup.data)
        self.escape_guard = EscapeGuard()
        self.is_asking_to_quit = False
        self.user_has_quit = False
        self.palettes = load_palettes()
        for palette in self.palettes.values():
            self.register_theme(palette.theme())
        self.theme = self._first_theme()
        self.animation_level = "none"

    def _has_kitty_keys(self) -> bool:
        return isinstance(self._driver, InputDriver) and self._driver.has_kitty_keys

    @cached_property
    def keymap(self) -> Keymap:
        """The keys of all actions. It is made after the first paint, since checking the config's loads the actions."""
        return Keymap(self.startup.config.keys, self._action_groups, self._has_kitty_keys)

    def _first_theme(self) -> str:
        """Return the theme that the user last chose, unless the config's has changed since then."""
        configured = self.startup.config.theme
        if configured and configured not in self.palettes:
            raise UsageError(f"{local.config_path()}: {unknown('theme', configured, self.palettes)}")
        if self.no_color:
            return "terminal"
        chosen = self.remembered.theme
        if chosen and chosen in self.palettes and self.remembered.configured_theme == configured:
            return chosen
        return configured or "dark"

    @property
    def palette(self) -> Palette:
        return self.palettes[self.theme]

    @property
    def bench(self) -> "Workbench":
        """The workbench of the task that is on screen."""
        return self.tasks.current

    @abstractmethod
    def show_task(self, bench: "Workbench", *, goes_home: bool = True) -> None:
        """Put a task on screen. `goes_home` also closes every screen above the panes."""

    @abstractmethod
    def take_back(self, bench: "Workbench", prompts: list[str]) -> None:
        """Put unsent prompts back into a task's prompt box, whether or not that task is on screen."""

    @abstractmethod
    def redraw_soon(self) -> None:
        """Redraw every open screen, once for any number of calls in a row."""

    @abstractmethod
    def find_owner(self, kind: type[T]) -> T | None:
        """Return the screen or the widget of this class that an action would now apply to."""

    # Running actions.

    def why_unavailable(self, action_id: str) -> str | None:
        """Return why an action cannot run now, or None if it can."""
        owner = self.find_owner(self.keymap.groups[scope_of(action_id)].owner)
        if owner is None:
            return "There is nothing on this screen that it applies to."
        return self.keymap.action(action_id).why_unavailable(owner)

    async def perform(self, action_id: str, words: str = "") -> None:
        """Run an action, or say why it is unavailable. Keys, clicks, `/` commands and the palette all end here."""
        reason = self.why_unavailable(action_id)
        if reason:
            self.notify(reason, severity="warning")
            return
        action = self.keymap.action(action_id)
        owner = self.find_owner(self.keymap.groups[scope_of(action_id)].owner)
        try:
            outcome = action.run(owner, words) if words else action.run(owner)
        except AgentShellError as error:
            self.complain(error)
            return
        if not inspect.iscoroutine(outcome):
            return
        if action.holds_later_keys:
            await self.guarded(lambda: outcome)
        else:
            self.attempt(outcome)

    async def action_perform(self, action_id: str) -> None:
        """Every key of the keymap is bound to this."""
        await self.perform(action_id)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Switch the window-wide keys off while a dialog is open. The keys of a widget inside it still work."""
        if action != "perform" or not isinstance(self.screen, ModalScreen):
            return True
        action_id = str(parameters[0])
        return scope_of(action_id) != "app" or self.keymap.action(action_id).works_over_dialogs

    def attempt(self, work: Awaitable[object]) -> None:
        """Run dialogs and slow steps in the background. An error that the user can put right becomes a message."""
        self.run_worker(self.guarded(lambda: work))

    async def guarded(self, work: Callable[[], Awaitable[object]]) -> None:
        """Await `work`, and show an error that the user can put right as a message."""
        try:
            await work()
        except AgentShellError as error:
            self.complain(error)

    def go_home(self) -> None:
        """Close every screen above the panes. Whoever waits for a dialog's answer gets None."""
        while len(self.screen_stack) > 1:
            self.screen.dismiss()

    def suspended(self, work: Callable[[], T]) -> T:
        """Give the terminal to another program while `work` runs, and return its result."""
        try:
            with self.suspend(), terminal.lending_the_terminal():
                # The screen comes back only if nothing is raised through `suspend`.
                try:
                    return work()
                except AgentShellError as error:
                    failure = error
        except SuspendNotSupported as error:
            raise UsageError(str(error)) from None
        raise failure

    # Telling the user.

    def alert(self, text: str) -> None:
        """Ring the bell or send a desktop notification, for a user who is looking elsewhere."""
        how = self.startup.config.notify
        if how == "desktop" and self._driver:
            self._driver.write(terminal.desktop_notification(text))
        if how != "off":
            self.bell()

    def notify(self, message: str, **options: Any) -> None:
        """Show a toast. Its text is never read as markup or as terminal escapes."""
        title = options.get("title", "")
        severity = options.get("severity", "information")
        timeout = options.get("timeout") or self.NOTIFICATION_TIMEOUT
        self.post_message(Notify(_Notification(inert(message), title, severity, timeout, markup=False)))

    @contextmanager
    def progress(self, words: str) -> Iterator[None]:
        """Show a toast for exactly as long as the block runs, however it ends."""
        toast = _Notification(inert(words), timeout=math.inf, markup=False)

        def show() -> None:
            self._notifications.add(toast)
            self._refresh_notifications()

        timer = asyncio.get_running_loop().call_later(_SECONDS_BEFORE_PROGRESS, show)
        try:
            yield
        finally:
            timer.cancel()
            self._take_down(toast)

    def _take_down(self, toast: Notification) -> None:
        """Remove a toast from every screen.

        Textual's own way misses one that is just being mounted, and one that shows through a dialog.
        """
        del self._notifications[toast]
        for screen in self.screen_stack:
            for rack in screen.query_children(ToastRack):
                for holder in list(rack.children):
                    if holder.id == rack._toast_id(toast):
                        holder.remove()

    def complain(self, error: Exception) -> None:
        self.notify(str(error), severity="error", timeout=10)

    def copy(self, text: str, what: str) -> None:
        """Copy text to the clipboard, and say that `what` was copied."""
        self.copy_to_clipboard(text)
        self.notify(f"Copied {what}.", timeout=3)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(asyncio.to_thread(terminal.copy_with_helpers, text))


def app_of(node: DOMNode) -> BaseApp:
    return cast(BaseApp, node.app)


def bind_actions(node: DOMNode, scope: str) -> None:
    """Give a new screen or widget the keys of its group of actions."""
    app_of(node).keymap.bind(node, scope)
