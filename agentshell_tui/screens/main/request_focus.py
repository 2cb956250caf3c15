"""Moving the focus among the requests that wait, and keeping a key that was meant for one out of the prompt."""

import time
from collections.abc import Callable

from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.views import SessionView

from ...widgets.pane import Pane
from ...widgets.pane_grid import PaneGrid
from ...widgets.prompt import PromptEditor
from ...widgets.request_bar import READING_TIME, RequestBar
from ..base import Page

_STILL_ANSWERING_SECONDS = 10  # For this long after an answer, a lone `y` is taken as an attempt at another.
_GRANT_PLACES = {"project": "in this project", "everywhere": "in every project"}


class RequestFocus:
    """Decides which of the main screen's requests has the focus, and passes the answers on."""

    def __init__(self, page: Page, grid: PaneGrid, prompt: PromptEditor, select: Callable[[SessionView], None]) -> None:
        self._page = page
        self._grid = grid
        self._prompt = prompt
        self._select = select
        self._answered_at: float | None = None

    @property
    def _waiting(self) -> list[Pane]:
        return [pane for pane in self._grid.panes if pane.request.asked]

    @property
    def took_the_focus(self) -> bool:
        """Whether a request has the focus without the user's doing. Esc then only gives the focus back."""
        focused = self._page.focused
        return isinstance(focused, RequestBar) and focused.was_handed_the_focus

    def _focus(self, pane: Pane, *, handed_on: bool = False) -> None:
        self._select(pane.session)
        pane.request.take_focus(handed_on=handed_on)

    def go_to_next(self) -> bool:
        """Focus the next request that waits in this task. Return False if there is none."""
        waiting = self._waiting
        if not waiting:
            return False
        focused = next((pane for pane in waiting if pane.request.has_focus_within), None)
        if focused is None:
            self._focus(waiting[0])
        elif self.took_the_focus:  # The user has not gone to this one yet, so it is the next.
            self._focus(focused)
        else:
            following = (waiting.index(focused) + 1) % len(waiting)
            self._focus(waiting[following])
        return True

    def hand_on_focus(self, last_key: str) -> None:
        """Move the focus after an answer: to the next request, or back to the prompt."""
        self._prompt.ignore_repeats(last_key, READING_TIME)
        focused = self._page.focused
        if isinstance(focused, RequestBar) and focused.asked:
            return  # The user was quicker, and has gone to that request on purpose. It must not ignore their keys.
        waiting = self._waiting
        if waiting:
            self._focus(waiting[0], handed_on=True)
        else:
            self._page.set_focus(self._prompt)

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
        elif answer.scope in _GRANT_PLACES and not page.bench.startup.demo:
            rules = ", ".join(answer.rules)
            page.notify(f"Allowed {_GRANT_PLACES[answer.scope]}: {rules}. {page.key('app.rules')} revokes it.")

    def holds_back(self, text: str) -> bool:
        """Say whether a prompt was meant as an answer to a request. If so, show the user that request."""
        typed = text.strip()
        if not (self._is_an_answers_key(typed) or self._is_yes_or_no(typed)):
            return False
        advice = "No request is waiting."
        if self._waiting:
            self._focus(self._waiting[0])
            advice = "The request has the focus now: press its key."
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
