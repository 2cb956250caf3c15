"""Decides which key reaches a request, so that none that was meant for the prompt does.

Any letter or digit may begin a prompt, so none answers from there. An empty prompt has no use for Enter, ← and →, and
lends them to one request. A request takes letters only after the user has gone to it.
"""

import time
from collections.abc import Callable

from textual.timer import Timer

from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.views import SessionView

from ...widgets.pane import Pane
from ...widgets.pane_grid import PaneGrid
from ...widgets.prompt import PromptEditor
from ...widgets.request_bar import RequestBar
from ..base import Page

READING_TIME = 0.8
"""A key that comes sooner than this after a change is a slip. It is longer than a held key takes to start repeating."""

_PASTE_SECONDS = 0.1  # A terminal that does not mark a paste sends its line breaks as Enter, with the text just behind.
_STILL_ANSWERING_SECONDS = 10  # For this long after an answer, a lone `y` is taken as an attempt at another.
_LASTING_PLACES = {"project": "in this project", "everywhere": "in every project"}


class RequestFocus:
    """Decides which of the main screen's requests has the keys, and passes the answers on."""

    def __init__(self, page: Page, grid: PaneGrid, prompt: PromptEditor, select: Callable[[SessionView], None]) -> None:
        self._page = page
        self._grid = grid
        self._prompt = prompt
        self._select = select
        self._answered_at: float | None = None
        self._offered: Pane | None = None  # The empty prompt's keys are lent to this pane's request.
        self._timer: Timer | None = None

    @property
    def _waiting(self) -> list[Pane]:
        return [pane for pane in self._grid.panes if pane.request.asked]

    # The keys of the empty prompt.

    def _pane_to_offer(self) -> Pane | None:
        """Return the pane whose request Enter would answer: the current one, or else the first that is on screen."""
        page = self._page
        if not page.is_active or page.focused is not self._prompt or self._prompt.text or page.bench.attachments:
            return None
        shown = [pane for pane in self._waiting if pane.display]
        if self._grid.current in shown:
            return self._grid.current
        return next(iter(shown), None)

    def sync(self) -> None:
        """Follow a change of the panes or their requests."""
        pane = self._pane_to_offer()
        has_a_new_request = pane is not None and pane.request.offer == "none"
        if pane is not self._offered or has_a_new_request:
            self.offer_afresh()

    def offer_afresh(self) -> None:
        """Lend the prompt's keys to a request. Enter answers it only once the reading time has passed from now."""
        if self._timer:
            self._timer.stop()
        pane = self._pane_to_offer()
        if self._offered and self._offered is not pane and self._offered.is_attached:
            self._offered.request.set_offer("none")
        self._offered = pane
        if pane:
            pane.request.set_offer("soon")
            self._timer = self._page.set_timer(READING_TIME, self._reading_time_is_over)

    def _reading_time_is_over(self) -> None:
        if self._offered and self._offered.request.offer == "soon":
            self._offered.request.set_offer("ready")

    def move_mark(self, step: int) -> None:
        if self._offered:
            self._offered.request.move_mark(step)

    def takes_enter(self) -> bool:
        """Act on Enter in the empty prompt, and return whether a request waits. One that is out of sight is shown."""
        waiting = self._waiting
        if not waiting:
            return False
        pane = self._offered
        if pane is None:
            self._select(waiting[0].session)
        elif pane.view.bring_request_into_view(pane.request.asked) or pane.request.offer != "ready":
            self.offer_afresh()
        else:
            self._timer = self._page.set_timer(_PASTE_SECONDS, self._answer_unless_text_followed)
        return True

    async def _answer_unless_text_followed(self) -> None:
        pane = self._pane_to_offer()
        if pane and pane.request.offer == "ready":
            await pane.request.take_marked_choice()

    # The focus.

    @property
    def has_the_focus(self) -> bool:
        """Whether a request has the focus. Esc then only gives it back."""
        return isinstance(self._page.focused, RequestBar)

    def go_to_next(self) -> bool:
        """Focus the next request that waits in this task. Return False if there is none."""
        waiting = self._waiting
        if not waiting:
            return False
        focused = next((pane for pane in waiting if pane.request.has_focus_within), None)
        if focused:
            pane = waiting[(waiting.index(focused) + 1) % len(waiting)]
        else:
            pane = self._pane_to_offer() or waiting[0]
        self._select(pane.session)
        pane.request.take_focus()
        return True

    def give_focus_back(self, last_key: str) -> None:
        """Go back to the prompt after an answer, unless the user has already gone to another request."""
        self._prompt.ignore_repeats(last_key, READING_TIME)
        if not self.has_the_focus:
            self._page.set_focus(self._prompt)

    # The answers.

    async def send_answer(self, bar: RequestBar, answer: Answer) -> None:
        page = self._page
        self._answered_at = time.monotonic()
        try:
            saving_problem = await page.call(answer)
        except AgentShellError:
            bar.ask_again()
            raise
        if saving_problem:
            page.notify(f"Allowed for this session, but not saved. {saving_problem}", severity="error")
        elif answer.scope in _LASTING_PLACES and not page.bench.startup.demo:
            rules = ", ".join(answer.rules)
            page.notify(f"Allowed {_LASTING_PLACES[answer.scope]}: {rules}. {page.key('app.rules')} lists it.")

    def holds_back(self, text: str) -> bool:
        """Say whether a prompt was meant as an answer to a request. If so, say how to give one."""
        typed = text.strip()
        if not (self._is_an_answers_key(typed) or self._is_yes_or_no(typed)):
            return False
        advice = "No request is waiting."
        if self._waiting:
            advice = f"To answer the request, press {self._page.key('prompt.send')} in the empty prompt."
        self._page.notify(f"{typed!r} was not sent as a prompt. {advice}", severity="warning")
        return True

    def _is_an_answers_key(self, typed: str) -> bool:
        """Say whether the text is a request's key, perhaps repeated, at a time when the user is answering."""
        keymap = self._page.ui.keymap
        keys = {key for action_id in keymap.actions_in("request") for key in keymap.labels(action_id)}
        if len(set(typed)) != 1 or typed[0] not in keys:
            return False
        if self._waiting:
            return True
        return self._answered_at is not None and time.monotonic() - self._answered_at < _STILL_ANSWERING_SECONDS

    def _is_yes_or_no(self, typed: str) -> bool:
        a_target_waits = any(self._page.bench.is_targeted(pane.session) for pane in self._waiting)
        return a_target_waits and typed.lower() in ("yes", "no")
