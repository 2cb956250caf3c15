"""What screens and widgets may use of the app. It knows none of them, so that no import runs in a circle."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar, cast

from textual.app import App, SuspendNotSupported
from textual.dom import DOMNode
from textual.notifications import Notification, Notify

from agentshell_core.client import local
from agentshell_core.model.errors import AgentShellError, UsageError, unknown
from agentshell_core.model.text import inert

from . import memory, terminal
from .keys import Keymap
from .open_tasks import OpenTasks
from .startup import Startup
from .themes import Palette, load_palettes
from .workbench import Workbench

T = TypeVar("T")


class _Notification(Notification):
    """Textual times a toast by `time_left`, and its timer spins for ever if that has just gone below zero."""

    @property
    def time_left(self) -> float:
        return max(0.05, super().time_left)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0


class BaseApp(App[bool]):
    tasks: OpenTasks  # It is there before any screen is.

    def __init__(self, startup: Startup) -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)  # Or Textual paints in greys.
        config = startup.config
        self.startup, self.keymap = startup, Keymap(config.keys)
        self.palettes = load_palettes()
        self.remembered = remembered = memory.recall(startup.data)
        if config.theme and config.theme not in self.palettes:
            raise UsageError(f"{local.config_path()}: {unknown('theme', config.theme, self.palettes)}")
        for palette in self.palettes.values():
            self.register_theme(palette.theme())
        choice_stands = remembered.theme in self.palettes and remembered.configured_theme == config.theme
        self.theme = (remembered.theme if choice_stands else config.theme) or "dark"
        if self.no_color:
            self.theme = "terminal"
        self.animation_level = "none"

    @property
    def palette(self) -> Palette:
        return self.palettes[self.theme]

    @property
    def bench(self) -> Workbench:
        """Of the task that is on screen."""
        return self.tasks.current

    @abstractmethod
    def show_task(self, bench: Workbench, *, goes_home: bool = True) -> None: ...

    @abstractmethod
    def take_back(self, bench: Workbench, prompts: list[str]) -> None:
        """Into that task's prompt, whether or not it is on screen."""

    def alert(self, text: str) -> None:
        """Through the terminal, for a user who is looking elsewhere."""
        how = self.startup.config.notify
        if how == "desktop" and self._driver:
            self._driver.write(terminal.desktop_notification(text))
        if how != "off":
            self.bell()

    def suspended(self, work: Callable[[], T]) -> T:
        """Give the terminal to another program for the time of `work`."""
        outcomes: list[T | AgentShellError] = []
        try:
            with self.suspend():
                try:  # The screen comes back only if nothing is raised through `suspend`.
                    outcomes.append(work())
                except AgentShellError as error:
                    outcomes.append(error)
        except SuspendNotSupported as error:
            raise UsageError(str(error)) from None
        if isinstance(outcome := outcomes[0], AgentShellError):
            raise outcome
        return outcome

    def go_home(self) -> None:
        """Back to the panes. Whoever waits for a dialog's answer gets none."""
        while len(self.screen_stack) > 1:
            self.screen.dismiss()

    def notify(self, message: str, **options: Any) -> None:
        timeout = options.get("timeout") or self.NOTIFICATION_TIMEOUT
        severity = options.get("severity", "information")
        self.post_message(
            Notify(_Notification(inert(message), options.get("title", ""), severity, timeout, markup=False))
        )

    def complain(self, error: Exception) -> None:
        self.notify(str(error), severity="error", timeout=10)

    def copy(self, text: str, what: str) -> None:
        self.copy_to_clipboard(text)
        self.notify(f"Copied {what}.", timeout=3)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(asyncio.to_thread(terminal.copy_with_helpers, text))


def app_of(node: DOMNode) -> BaseApp:
    return cast(BaseApp, node.app)
