"""Where the user answers a pane's permission request, question or plan."""

import time
from collections.abc import Callable
from typing import Literal

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Asked
from agentshell_core.model.rules import Scope, parse_rule
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..base_app import app_of, bind_actions
from ..render.rows import Span
from .label import Label

READING_TIME = 0.6
"""A key that comes sooner than this after an answer is a slip, and not meant for whatever has the focus next."""

AnswerHint = tuple[str, str, str]  # This is an action, its key and its title.
_RULE_SEPARATOR = " ;; "


def _in_rows(choices: list[AnswerHint], room: int, key_style: str) -> list[Span]:
    """Lay out the answers side by side, and start a new row where the next would not fit."""
    spans: list[Span] = []
    used = 0
    for action, key, title in choices:
        size = cell_len(f"{key} {title}")
        if not used:
            gap = ""
            used = size
        elif used + 2 + size <= room:
            gap = "  "
            used += 2 + size
        else:
            gap = "\n"
            used = size
        spans += [(gap, ""), (key, f"{key_style}!{action}"), (f" {title}", f"!{action}")]
    return spans


def _substance(asked: Asked) -> tuple[str, str, str | None]:
    """Return what must be equal for two agents to be asking the same."""
    return asked.title, asked.detail, asked.diff


class RequestBar(Vertical, can_focus=True):
    """This bar shows the first request that waits in a session, with the keys that answer it."""

    DEFAULT_CSS = """
    RequestBar { height: auto; max-height: 70%; border-left: thick $warning; padding-left: 1; display: none; }
    RequestBar:focus-within { background: $surface; }
    RequestBar Input { display: none; dock: bottom; }
    """

    class Done(Message):
        """The bar's request went while it had the focus. `key` is the last that was pressed in it."""

        def __init__(self, key: str) -> None:
            super().__init__()
            self.key = key

    class Decided(Message):
        """The user has answered the request in `bar`."""

        def __init__(self, bar: "RequestBar", answer: Answer) -> None:
            super().__init__()
            self.bar = bar
            self.answer = answer

    def __init__(self, session: SessionView, on_new_request: Callable[[Asked | None], None]) -> None:
        super().__init__()
        bind_actions(self, "request")
        self._session = session
        self._on_new_request = on_new_request
        self._answered: Asked | None = None  # Until the engine has said so too.
        self._text = Label()
        self._field = Input(compact=True)
        self._field_holds: Literal["reply", "rule"] = "reply"
        self._rules: list[str] = []  # What a lasting answer would grant.
        self._last_key = ""
        self._deaf_until = 0.0
        self.asked: Asked | None = None
        self.was_handed_the_focus = False  # After an answer elsewhere, and not by the user's own key.

    def compose(self) -> ComposeResult:
        yield self._text
        yield self._field

    def sync(self) -> None:
        """Show the first request that waits, or hide if there is none."""
        waiting: list[Asked] = []
        if self._session.is_busy:
            exchanges = self._session.transcript.waiting.values()
            waiting = [each.asked for each in exchanges if each.asked is not self._answered]
        asked = next(iter(waiting), None)
        if asked is not self.asked:
            self._turn_to(asked)
        self.display = asked is not None
        if asked:
            self._text.show(self._words(asked, len(waiting)))

    def _turn_to(self, asked: Asked | None) -> None:
        """Drop what belonged to the last request, and take up this one."""
        self.asked = asked
        self._field.value = ""
        self._field.display = False
        self._rules = []
        if asked:
            self._rules = asked.rules or asked.wider_rules
        self._on_new_request(asked)
        if self.has_focus_within:  # Or a second key press would answer a request that the user has not read.
            self.screen.set_focus(None)
            self.post_message(self.Done(self._last_key))

    def ask_again(self) -> None:
        """Show the request again, because the engine did not take the answer."""
        self._answered = None
        self.sync()

    def take_focus(self, *, handed_on: bool) -> None:
        self.was_handed_the_focus = handed_on
        self._deaf_until = 0.0
        if handed_on:
            self._deaf_until = time.monotonic() + READING_TIME
        self.screen.set_focus(self)

    def on_focus(self) -> None:
        self.sync()

    def on_resize(self) -> None:
        self.sync()

    def on_blur(self) -> None:
        self.was_handed_the_focus &= self.screen.focused is self
        self.sync()

    def _asking_the_same(self) -> list["RequestBar"]:
        """Return the other panes' bars that ask for the same permission."""
        if not (self.asked and self.asked.kind == "permission" and self.is_attached):
            return []
        others = [bar for bar in self.screen.query(RequestBar) if bar is not self]
        return [bar for bar in others if bar.asked and _substance(bar.asked) == _substance(self.asked)]

    # What it shows.

    def _choices(self, **titles: str) -> list[AnswerHint]:
        return [(action, app_of(self).keymap.label(f"request.{action}"), title) for action, title in titles.items()]

    def _answers(self, asked: Asked) -> list[AnswerHint]:
        if asked.kind == "question":
            options = [(f"choose({n})", str(n + 1), one_line(option, 80)) for n, option in enumerate(asked.options[:9])]
            return options + self._choices(reply="Type an answer", refuse="Skip")
        if asked.kind == "plan":
            return self._choices(allow="Approve", refuse="Refuse", reply="Ask for changes")
        choices = self._choices(allow="Allow once", refuse="Refuse", reply="Say why")
        others = self._asking_the_same()
        if others:
            choices += self._choices(allow_all=f"Allow all {len(others) + 1}", refuse_all="Refuse all")
        return choices

    def _words(self, asked: Asked, count: int) -> list[Span]:
        room = self.size.width or 34
        key_style = "key" if self.has_focus else "muted"
        spans: list[Span] = []
        if count > 1:
            spans.append((f"1 of {count}: {one_line(asked.detail or asked.title, 200)}\n", "bold"))
        if not self.has_focus_within:
            spans.append((f"{app_of(self).keymap.label('main.request')} to answer, or click\n", "warning bold"))
        spans += _in_rows(self._answers(asked), room, key_style)
        if self._rules:
            lasting = self._choices(session="Session", always="Always here", everywhere="Everywhere")
            if asked.rules and asked.wider_rules:
                if self._rules == asked.wider_rules:
                    lasting += self._choices(widen="Exact")
                else:
                    lasting += self._choices(widen="Wider")
            spans += [("\nKeep ", "muted"), (f"{one_line(', '.join(self._rules), 2 * room - 8)}\n", "bold")]
            spans += _in_rows(lasting + self._choices(edit_rule="Edit"), room, key_style)
        return spans

    # Its keys.

    def _answer(self, allowed: bool, text: str = "", scope: Scope | None = None) -> None:
        asked = self.asked
        if not asked:
            return
        self._answered = asked
        rules: list[str] = []
        if scope:
            rules = self._rules
        answer = Answer(self._session.id, asked.id, allowed, text, scope, rules)
        self.post_message(self.Decided(self, answer))
        self.sync()

    def on_key(self, event: events.Key) -> None:
        if not (self.has_focus and event.is_printable):
            return
        self._last_key = event.key
        if time.monotonic() < self._deaf_until:
            self._deaf_until = time.monotonic() + READING_TIME  # A key that is held, or typing that goes on.
            event.stop()
            event.prevent_default()
        elif event.key in tuple("123456789"):
            event.stop()
            self.action_choose(int(event.key) - 1)

    def action_choose(self, number: int) -> None:
        if self.asked and number < len(self.asked.options):
            self._answer(True, self.asked.options[number])

    def action_allow(self) -> None:
        if self.asked and self.asked.kind != "question":
            self._answer(True)

    def action_refuse(self) -> None:
        self._answer(False)

    def action_allow_all(self) -> None:
        for bar in (*self._asking_the_same(), self):
            bar.action_allow()

    def action_refuse_all(self) -> None:
        for bar in (*self._asking_the_same(), self):
            bar.action_refuse()

    def _grant(self, scope: Scope) -> None:
        if self._rules:
            self._answer(True, scope=scope)

    def action_session(self) -> None:
        self._grant("session")

    def action_always(self) -> None:
        self._grant("project")

    def action_everywhere(self) -> None:
        self._grant("everywhere")

    def action_widen(self) -> None:
        """Switch between the exact rules and the wider ones."""
        asked = self.asked
        if not (asked and asked.rules and asked.wider_rules):
            return
        if self._rules == asked.wider_rules:
            self._rules = asked.rules
        else:
            self._rules = asked.wider_rules
        self.sync()

    def _open_field(self, holds: Literal["reply", "rule"], value: str, placeholder: str) -> None:
        self._field_holds = holds
        self._field.value = value
        self._field.placeholder = placeholder
        self._field.display = True
        self._field.select_on_focus = False
        self._field.cursor_position = len(value)
        self.screen.set_focus(self._field)

    def action_edit_rule(self) -> None:
        if self.asked and self.asked.kind == "permission":
            self._open_field("rule", _RULE_SEPARATOR.join(self._rules), "A rule, such as bash:make *")

    def action_reply(self) -> None:
        if self.asked and self.asked.kind == "question":
            self._open_field("reply", "", "Your answer")
        else:
            self._open_field("reply", "", "What to do instead")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        text = event.value.strip()
        if self._field_holds == "reply":
            self._last_key = ""
            self._answer(bool(self.asked and self.asked.kind == "question" and text), text)
            return
        try:
            self._rules = [str(parse_rule(each)) for each in text.split(_RULE_SEPARATOR)]
        except UsageError as error:
            app_of(self).complain(error)
            return
        self.screen.set_focus(self)
        self._field.display = False
        self.sync()
