"""Where the user answers a pane's permission request, question or plan. It never takes the focus by itself."""

from typing import Literal

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from agentshell_core.model.commands.live import Answer
from agentshell_core.model.events import Asked
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..base_app import app_of
from ..keys import bindings
from ..render.rows import Span
from .label import Label


class RequestBar(Vertical, can_focus=True):
    BINDINGS = bindings("request")
    DEFAULT_CSS = """
    RequestBar { height: auto; max-height: 70%; border-left: thick $warning; padding-left: 1; display: none; }
    RequestBar:focus-within { background: $surface; }
    RequestBar Input { display: none; dock: bottom; }
    """

    class Done(Message):
        pass

    class Decided(Message):
        def __init__(self, answer: Answer, rules: list[str]) -> None:
            super().__init__()
            self.answer, self.rules = answer, rules

    def __init__(self, session: SessionView) -> None:
        super().__init__()
        self._session = session
        self._answered: Asked | None = None  # Until the engine has said so too.
        self._text = Label()
        self._reply = Input(compact=True)
        self.asked: Asked | None = None

    def compose(self) -> ComposeResult:
        yield self._text
        yield self._reply

    def sync(self) -> None:
        exchanges = self._session.transcript.waiting.values() if self._session.is_busy else []
        waiting = [each.asked for each in exchanges if each.asked is not self._answered]
        asked = waiting[0] if waiting else None
        if asked is not self.asked:
            self.asked, self._reply.value, self._reply.display = asked, "", False
            if self.has_focus_within:  # Or a second key press would answer a request that the user has not read.
                self.screen.set_focus(None)
                self.post_message(self.Done())
        self.display = asked is not None
        if asked:
            self._text.show(self._words(asked, len(waiting)))

    def on_focus(self) -> None:
        self.sync()

    def on_resize(self) -> None:
        self.sync()

    def on_blur(self) -> None:
        self.sync()

    def _words(self, asked: Asked, count: int) -> list[Span]:
        keymap, room = app_of(self).keymap, self.size.width or 34
        if asked.kind == "question":
            choices = [(f"choose({n})", str(n + 1), one_line(option, 80)) for n, option in enumerate(asked.options[:9])]
            named = {"reply": "Type an answer", "refuse": "Skip"}
        elif asked.kind == "plan":
            choices, named = [], {"allow": "Approve", "refuse": "Refuse", "reply": "Ask for changes"}
        else:
            lasting = {"session": "Session", "always": "Always"} if asked.rules else {}
            choices, named = [], {"allow": "Allow once", **lasting, "refuse": "Refuse", "reply": "Refuse, and say why"}
        choices += [(action, keymap.label(f"request.{action}"), title) for action, title in named.items()]
        spans: list[Span] = []
        if count > 1:
            spans.append((f"1 of {count}: {one_line(asked.detail or asked.title, 200)}\n", "bold"))
        if not self.has_focus_within:
            spans.append((f"{keymap.label('main.request')} to answer, or click\n", "warning bold"))
        used = 0
        for action, key, title in choices:
            size = cell_len(f"{key} {title}")
            fits_beside = bool(used) and used + 2 + size <= room
            gap = "  " if fits_beside else "\n" if used else ""
            used = used + 2 + size if fits_beside else size
            spans += [(gap, ""), (key, f"{'key' if self.has_focus else 'muted'}!{action}"), (f" {title}", f"!{action}")]
        if asked.rules:
            spans.append((f"\nSession, Always: {one_line(', '.join(asked.rules), 300)}", "muted"))
        return spans

    def _answer(self, allowed: bool, text: str = "", lasting: Literal["once", "session", "always"] = "once") -> None:
        if asked := self.asked:
            self._answered = asked
            self.post_message(self.Decided(Answer(self._session.id, asked.id, allowed, text, lasting), asked.rules))
            self.sync()

    def on_key(self, event: events.Key) -> None:
        if self.has_focus and event.key in tuple("123456789"):
            event.stop()
            self.action_choose(int(event.key) - 1)

    def action_choose(self, number: int) -> None:
        if self.asked and number < len(self.asked.options):
            self._answer(True, self.asked.options[number])

    def action_allow(self) -> None:
        if self.asked and self.asked.kind != "question":
            self._answer(True)

    def action_session(self) -> None:
        if self.asked and self.asked.rules:
            self._answer(True, lasting="session")

    def action_always(self) -> None:
        if self.asked and self.asked.rules:
            self._answer(True, lasting="always")

    def action_refuse(self) -> None:
        self._answer(False)

    def action_reply(self) -> None:
        self._reply.placeholder = (
            "Your answer" if self.asked and self.asked.kind == "question" else "What to do instead"
        )
        self._reply.display = True
        self._reply.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._answer(bool(self.asked and self.asked.kind == "question" and event.value.strip()), event.value.strip())
