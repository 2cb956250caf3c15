"""Where the user answers a pane's permission request, question or plan."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Asked
from agentshell_core.model.rules import Scope, parse_rule
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..base_app import app_of, bind_actions
from ..render.rows import Span, width_of
from .label import Label

_RULE_SEPARATOR = " ;; "

Offer = Literal["none", "soon", "ready"]
"""Says whether Enter in the empty prompt answers a bar's request. It does not until the user could have read it."""

_MARKED_STYLES: dict[Offer, str] = {"none": "", "soon": "bold", "ready": "warning bold reverse"}


class Choice(NamedTuple):
    """One answer that the bar offers. `action` is the bar's own, which a click on it runs."""

    action: str
    key: str
    title: str


def _in_rows(items: list[list[Span]], room: int, gap: str) -> list[Span]:
    """Lay out the items side by side, and start a new row where the next would not fit."""
    spans: list[Span] = []
    used = 0
    for item in items:
        if used and used + len(gap) + width_of(item) <= room:
            spans.append((gap, ""))
            used += len(gap)
        elif used:
            spans.append(("\n", ""))
            used = 0
        spans += item
        used += width_of(item)
    return spans


def _with_keys(choices: list[Choice], room: int) -> list[Span]:
    items = [[(key, f"key!{action}"), (f" {title}", f"!{action}")] for action, key, title in choices]
    return _in_rows(items, room, gap="  ")


def _substance(asked: Asked) -> tuple[str, str, str | None]:
    """Return what must be equal for two agents to be asking the same."""
    return asked.title, asked.detail, asked.diff


class RequestBar(Vertical):
    """This bar shows the first request that waits in a session, with its answers."""

    DEFAULT_CSS = """
    RequestBar { height: auto; max-height: 70%; border-left: thick $warning; padding-left: 1; display: none; }
    RequestBar:focus-within { background: $surface; }
    RequestBar Input { display: none; dock: bottom; }
    """

    class Changed(Message):
        """The bar shows another request, or none."""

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
        self._rules: list[str] = []  # What a lasting answer would allow.
        self._last_key = ""
        self._marked = 0  # The choice that Enter in the empty prompt takes.
        self.asked: Asked | None = None
        self.offer: Offer = "none"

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
        self.offer = "none"
        self._marked = 0
        self._rules = []
        if asked:
            self._rules = asked.rules or asked.wider_rules
        self._on_new_request(asked)
        if self.has_focus_within:  # Or a second key press would answer a request that the user has not read.
            self.screen.set_focus(None)
            self.post_message(self.Done(self._last_key))
        self.can_focus = False
        self.post_message(self.Changed())

    def ask_again(self) -> None:
        """Show the request again, because the engine did not take the answer."""
        self._answered = None
        self.sync()

    def take_focus(self) -> None:
        """Show every answer, and take their letters. A Tab or a stray click never gives it the focus."""
        self.can_focus = True
        self.screen.set_focus(self)

    def on_focus(self) -> None:
        self.sync()

    def on_resize(self) -> None:
        self.sync()

    def on_blur(self) -> None:
        self.can_focus = self.screen.focused in (self, None)
        self.sync()

    # Answering from the empty prompt.

    def set_offer(self, offer: Offer) -> None:
        self.offer = offer
        if offer == "none":
            self._marked = 0
        self.sync()

    def move_mark(self, step: int) -> None:
        if self.asked:
            self._marked = (self._marked + step) % len(self._first_choices(self.asked))
            self.sync()

    async def take_marked_choice(self) -> None:
        if self.asked:
            await self.run_action(self._first_choices(self.asked)[self._marked].action)

    def _asking_the_same(self) -> list["RequestBar"]:
        """Return the other panes' bars that ask for the same permission."""
        if not (self.asked and self.asked.kind == "permission" and self.is_attached):
            return []
        others = [bar for bar in self.screen.query(RequestBar) if bar is not self]
        return [bar for bar in others if bar.asked and _substance(bar.asked) == _substance(self.asked)]

    # What it shows.

    def _choices(self, **titles: str) -> list[Choice]:
        label = app_of(self).keymap.label
        return [Choice(action, label(f"request.{action}"), title) for action, title in titles.items()]

    def _plain_answers(self, asked: Asked) -> list[Choice]:
        if asked.kind == "question":
            options = [
                Choice(f"choose({index})", str(index + 1) if index < 9 else "·", one_line(option, 80))
                for index, option in enumerate(asked.options)
            ]
            return options + self._choices(reply="Type an answer", refuse="Skip")
        if asked.kind == "plan":
            return self._choices(allow="Approve", reply="Ask for changes", refuse="Refuse")
        if not self._rules:
            return self._choices(allow="Yes", refuse="No")
        return self._choices(allow="Yes", session="Yes for this session", refuse="No")

    def _first_choices(self, asked: Asked) -> list[Choice]:
        """Return what the bar offers while it does not have the focus."""
        choices = self._plain_answers(asked)
        if asked.kind == "permission":
            choices.append(Choice("more", "", "More"))
        return choices

    def _words(self, asked: Asked, count: int) -> list[Span]:
        # The bar has no size of its own while it is hidden, and its answers must not move once they show.
        pane_width = self.parent.size.width if isinstance(self.parent, Widget) else 0  # A new pane has not mounted it.
        room = max(20, pane_width - self.gutter.width)
        spans: list[Span] = []
        if count > 1:
            spans.append((f"1 of {count}: {one_line(asked.detail or asked.title, 200)}\n", "bold"))
        if self.has_focus_within:
            return spans + self._every_answer(asked, room)
        return spans + self._buttons(asked, room)

    def _buttons(self, asked: Asked, room: int) -> list[Span]:
        """Show the first choices, and below them how to take one."""
        choices = self._first_choices(asked)
        buttons = []
        for index, choice in enumerate(choices):
            style = _MARKED_STYLES[self.offer] if index == self._marked else ""
            buttons.append([(f" {choice.title} ", f"{style}!{choice.action}")])

        label = app_of(self).keymap.label
        if self.offer == "none":
            hint = f"{label('main.request')} or a click answers"
        elif choices[self._marked].action == "session":
            hint = f"{label('prompt.send')} allows {one_line(', '.join(self._rules), 2 * room - 16)}"
        else:
            hint = f"{label('prompt.send')} answers, ← → choose"
        return [*_in_rows(buttons, room, gap=" "), (f"\n {hint}", "muted")]

    def _every_answer(self, asked: Asked, room: int) -> list[Span]:
        """Show each answer with its letter, and the rule that a lasting one would allow."""
        choices = self._plain_answers(asked)
        if asked.kind == "permission":
            choices += self._choices(reply="No, and say why")
        others = self._asking_the_same()
        if others:
            choices += self._choices(allow_all=f"Yes to all {len(others) + 1}", refuse_all="No to all")
        spans = _with_keys(choices, room)
        if not self._rules:
            return spans

        lasting = self._choices(always="Always here", everywhere="Everywhere")
        if asked.rules and asked.wider_rules:
            lasting += self._choices(widen="Exact" if self._rules == asked.wider_rules else "Wider")
        spans += [("\nAllow ", "muted"), (f"{one_line(', '.join(self._rules), 2 * room - 8)}\n", "bold")]
        return spans + _with_keys(lasting + self._choices(edit_rule="Edit"), room)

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
        if event.key in tuple("123456789"):
            event.stop()
            self.action_choose(int(event.key) - 1)

    def action_more(self) -> None:
        self.take_focus()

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

    def _allow_from_now_on(self, scope: Scope) -> None:
        if self._rules:
            self._answer(True, scope=scope)

    def action_session(self) -> None:
        self._allow_from_now_on("session")

    def action_always(self) -> None:
        self._allow_from_now_on("project")

    def action_everywhere(self) -> None:
        self._allow_from_now_on("everywhere")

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
        self.take_focus()
        self._field.display = False
        self.sync()
