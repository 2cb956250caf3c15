"""Where the user answers a pane's permission request, question or plan. It never takes the focus by itself."""

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from agentshell_core.errors import AgentShellError
from agentshell_core.events import Answered, Asked
from agentshell_core.policy.rules import parse_rules
from agentshell_core.text import one_line

from ..keys import bindings
from ..render.rows import Span
from ..seat import Seat
from .label import Label, app_of


class RequestBar(Vertical, can_focus=True):
    BINDINGS = bindings("request")
    DEFAULT_CSS = """
    RequestBar { height: auto; max-height: 70%; border-left: thick $warning; padding-left: 1; display: none; }
    RequestBar:focus-within { background: $surface; }
    RequestBar Input { display: none; dock: bottom; }
    """

    class Done(Message):
        pass

    def __init__(self, seat: Seat) -> None:
        super().__init__()
        self._seat = seat
        self._text = Label()
        self._reply = Input(compact=True)
        self.asked: Asked | None = None

    def compose(self) -> ComposeResult:
        yield self._text
        yield self._reply

    def sync(self) -> None:
        waiting = [each.asked for each in self._seat.session.transcript.waiting.values()] if self._seat.busy else []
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
            gap = "" if not used else "  " if used + 2 + size <= room else "\n"
            used = size + (used + 2 if gap == "  " else 0)
            spans += [(gap, ""), (key, f"{'key' if self.has_focus else 'muted'}!{action}"), (f" {title}", f"!{action}")]
        if asked.rules:
            spans.append((f"\nSession, Always: {one_line(', '.join(asked.rules), 300)}", "muted"))
        return spans

    def _answer(self, allowed: bool, text: str = "", *, lasting: bool = False) -> None:
        if self.asked:
            self._seat.session.granted += parse_rules(self.asked.rules) if lasting else ()
            self._seat.session.answer(Answered(self.asked.id, allowed, text))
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
            self._answer(True, lasting=True)

    def action_always(self) -> None:
        if self.asked and self.asked.rules:
            app = app_of(self)
            try:
                name = app.bench.always_allow(parse_rules(self.asked.rules))
                app.notify(f"Saved in the policy {name}: allow {', '.join(self.asked.rules)}")
            except AgentShellError as error:
                app.notify(f"Allowed for this session, but not saved. {error}", severity="error")
            self._answer(True, lasting=True)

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
