"""Moves the focus among the requests that wait, and keeps a key that was meant for one out of the prompt."""

import time
from collections.abc import Callable

from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.views import SessionView

from ..keys import ACTIONS
from ..widgets.pane import Pane
from ..widgets.pane_grid import PaneGrid
from ..widgets.prompt import Prompt
from ..widgets.request_bar import READING_TIME, RequestBar
from .base import Page

_STILL_ANSWERING = 10  # For this many seconds after an answer, a lone `y` is taken for another.
_PLACES = {"project": "in this project", "everywhere": "in every project"}


class Requests:
    def __init__(self, page: Page, grid: PaneGrid, prompt: Prompt, select: Callable[[SessionView], None]) -> None:
        self._page, self._grid, self._prompt, self._select = page, grid, prompt, select
        self._answered_at: float | None = None

    @property
    def _waiting(self) -> list[Pane]:
        return [pane for pane in self._grid.panes if pane.request.asked]

    @property
    def took_the_focus(self) -> bool:
        """A request has it without the user's doing, so that Esc only gives it back."""
        return isinstance(bar := self._page.focused, RequestBar) and bar.was_handed_the_focus

    def _focus(self, pane: Pane, *, handed_on: bool = False) -> None:
        self._select(pane.session)
        pane.request.take_focus(handed_on=handed_on)

    def go_to_next(self) -> bool:
        """False if none waits in this task."""
        waiting = self._waiting
        current = next((at for at, pane in enumerate(waiting) if pane.request.has_focus_within), None)
        if waiting and current is None:
            self._focus(waiting[0])
        elif waiting and current is not None:
            self._focus(waiting[(current + (not self.took_the_focus)) % len(waiting)])
        return bool(waiting)

    def hand_on_focus(self, last_key: str) -> None:
        """After an answer: to the next request, or back to the prompt."""
        self._prompt.ignore_repeats(last_key, READING_TIME)
        if isinstance(bar := self._page.focused, RequestBar) and bar.asked:
            return  # The user was quicker, and has gone to that request on purpose. It must not turn deaf.
        if waiting := self._waiting:
            self._focus(waiting[0], handed_on=True)
        else:
            self._page.set_focus(self._prompt)

    async def send(self, bar: RequestBar, answer: Answer) -> None:
        self._answered_at, page = time.monotonic(), self._page
        try:
            problem = await page.call(answer)
        except AgentShellError:
            bar.ask_again()
            raise
        if problem:
            page.notify(f"Allowed for this session, but not saved. {problem}", severity="error")
        elif answer.scope in _PLACES and not page.bench.startup.demo:
            rules = ", ".join(answer.rules)
            page.notify(f"Allowed {_PLACES[answer.scope]}: {rules}. {page.key('app.rules')} revokes it.")

    def holds_back(self, text: str) -> bool:
        """Whether a prompt is only an answer's key. It is then not sent, and the user is shown the request."""
        typed, waiting = text.strip(), self._waiting
        keys = {key for each in ACTIONS["request"] for key in self._page.ui.keymap.labels(f"request.{each.name}")}
        just_answered = self._answered_at is not None and time.monotonic() - self._answered_at < _STILL_ANSWERING
        is_a_key = len(set(typed)) == 1 and typed[0] in keys and (bool(waiting) or just_answered)
        is_a_word = typed.lower() in ("yes", "no") and any(self._page.bench.is_targeted(p.session) for p in waiting)
        if not (is_a_key or is_a_word):
            return False
        if waiting:
            self._focus(waiting[0])
        advice = "The request has the focus now: press its key." if waiting else "No request is waiting."
        self._page.notify(f"{typed!r} was not sent as a prompt. {advice}", severity="warning")
        return True
