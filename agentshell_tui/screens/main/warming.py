"""This module tells the engine which panes the user is typing for, so that their agents boot meanwhile."""

import contextlib
import time

from agentshell_core.model.commands.live import WarmUp
from agentshell_core.model.errors import AgentShellError

from ...widgets.prompt import PromptEditor
from ..base import Page

_DELAY_SECONDS = 0.2  # A stray key that is deleted at once starts nothing.
_REMINDER_SECONDS = 2.0  # Each reminder has the engine look for changes to the user's files.


class Warming:
    """This watches one prompt. It has no timer running unless something has just changed."""

    def __init__(self, page: Page, prompt: PromptEditor) -> None:
        self._page = page
        self._prompt = prompt
        self._is_due = False
        self._told: object = None
        self._told_at = 0.0

    def note_typing(self) -> None:
        """Call this when the prompt's text has changed."""
        if time.monotonic() - self._told_at >= _REMINDER_SECONDS or not self._prompt.text:
            self._told = None
        self.note_change()

    def note_change(self) -> None:
        """Call this when the targets or their settings may have changed."""
        if not self._is_due and self._is_for_agents and self._circumstances() != self._told:
            self._is_due = True
            self._page.set_timer(_DELAY_SECONDS, self._tell_engine)

    @property
    def _is_for_agents(self) -> bool:
        text = self._prompt.text
        return bool(text.strip()) and not text.startswith(("/", "!"))

    def _circumstances(self) -> object:
        """Return what decides how the prompt would run."""
        bench = self._page.bench
        targets = [(session.id, session.request, session.is_busy) for session in bench.targets]
        return bench.task.state, bench.comparison.check, targets

    def _tell_engine(self) -> None:
        self._is_due = False
        if self._is_for_agents:
            self._told = self._circumstances()
            self._told_at = time.monotonic()
            self._page.run_worker(self._send())

    async def _send(self) -> None:
        bench = self._page.bench
        with contextlib.suppress(AgentShellError):  # Enter meets the same error, and shows it.
            await bench.client.call(WarmUp(bench.task.id, [session.id for session in bench.targets]))
