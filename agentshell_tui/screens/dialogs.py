"""Small questions over a screen. Each answers None when the user presses Esc."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.dom import DOMNode
from textual.events import Click
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList

from agentshell_core.model.text import inert, one_line

from ..render.rows import Span
from ..widgets.choice_list import ChoiceList
from ..widgets.label import Label, styled
from ..widgets.text_box import TextBox

T = TypeVar("T")

_MAX_CHOICES_WITHOUT_FILTER = 7


def _as_spans(text: str | Sequence[Span]) -> list[Span]:
    if isinstance(text, str):
        return [(text, "")]
    return list(text)


class Dialog(ModalScreen[T | None], Generic[T]):
    """A frame with a title and some text. A subclass adds its widgets in `content`."""

    HINT = "Esc closes"  # The bottom of the frame names the dialog's keys.
    BINDINGS = [Binding("escape", "dismiss", priority=True)]
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 55%; }
    Dialog > Vertical {
        width: 78; max-width: 96%; height: auto; max-height: 94%; padding: 0 1;
        background: $surface; border: round $primary; border-title-style: bold; border-subtitle-color: $text-muted;
    }
    Dialog .body { margin-bottom: 1; max-height: 50vh; }
    Dialog Input, Dialog Input:focus { background: $panel; margin-bottom: 1; padding: 0 1; }
    Dialog OptionList, Dialog OptionList:focus {
        height: auto; max-height: 55vh; background: $surface; background-tint: $foreground 0%;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    Dialog TextArea, Dialog TextArea:focus { height: auto; min-height: 3; max-height: 50vh; background: $panel; }
    Dialog VerticalScroll { height: auto; max-height: 84vh; }
    """

    def __init__(self, title: str, body: str | Sequence[Span] = "") -> None:
        super().__init__()
        self._heading = title
        self._body = body

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = styled(self, [(one_line(self._heading), "")])
            frame.border_subtitle = self.HINT
            if self._body:
                yield Label(*_as_spans(self._body), classes="body")
            yield from self.content()

    def content(self) -> ComposeResult:
        yield from ()

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Close with an answer, but only once. Keys arrive in bursts, and a second would close the screen below."""
        if not self.is_active:
            return AwaitComplete()
        return super().dismiss(result)

    def on_click(self, event: Click) -> None:
        """Close at a click outside the frame."""
        if not self.is_active:
            return
        clicked, _ = self.get_widget_at(event.screen_x, event.screen_y)
        if clicked is self:
            self.dismiss(None)


class ChoiceDialog(Dialog[T]):
    """Lets the user choose among pairs of a label and a value, and answers with the value.

    `typed` turns whatever is in the filter into one more choice. `preview` is called with each value that the cursor
    reaches, and `start` is where the cursor begins. `filters` shows the filter even for a short list.
    """

    HINT = "Enter chooses · Esc closes"
    BINDINGS = [Binding("up", "up", priority=True), Binding("down", "down", priority=True)]

    def __init__(
        self,
        title: str,
        choices: Sequence[tuple[str | Sequence[Span], T]],
        body: str | Sequence[Span] = "",
        *,
        typed: Callable[[str], T] | None = None,
        preview: Callable[[T], None] | None = None,
        start: int = 0,
        filters: bool = False,
    ) -> None:
        super().__init__(title, body)
        self._all = [(_as_spans(label), value) for label, value in choices]
        self._shown = self._all
        self._typed = typed
        self._preview = preview
        self._start = start
        self._has_filter = filters or typed is not None or len(choices) > _MAX_CHOICES_WITHOUT_FILTER
        self._list = ChoiceList(compact=True)

    def content(self) -> ComposeResult:
        if self._has_filter:
            placeholder = "Type to filter, or any other name" if self._typed else "Type to filter"
            yield Input(placeholder=placeholder, compact=True)
        yield self._list

    def on_mount(self) -> None:
        self._fill(self._start)

    def _fill(self, highlighted: int) -> None:
        self._list.set_options([styled(self, label) for label, _ in self._shown])
        self._list.highlighted = highlighted if self._shown else None

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        self._shown = [(label, value) for label, value in self._all if _has_all_words(label, words)]
        self._shown.sort(key=lambda choice: _words_of(choice[0])[: len(words)] != words)  # An exact name comes first.
        if self._typed and words:
            text = event.value.strip()
            self._shown.append(([("Use ", "muted"), (text, "")], self._typed(text)))
        self._fill(0)

    def action_up(self) -> None:
        self._list.action_cursor_up()

    def action_down(self) -> None:
        self._list.action_cursor_down()

    def on_input_submitted(self) -> None:
        self._list.action_select()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if self._preview and event.option_index < len(self._shown):
            _, value = self._shown[event.option_index]
            self._preview(value)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index < len(self._shown):
            _, value = self._shown[event.option_index]
            self.dismiss(value)


def _words_of(label: list[Span]) -> list[str]:
    return "".join(part for part, _ in label).lower().split()


def _has_all_words(label: list[Span], words: list[str]) -> bool:
    text = " ".join(_words_of(label))
    return all(word in text for word in words)


class LineDialog(Dialog[str]):
    """Asks for one line of text."""

    HINT = "Enter confirms · Esc closes"

    def __init__(self, title: str, value: str = "", body: str | Sequence[Span] = "") -> None:
        super().__init__(title, body)
        self._value = value

    def content(self) -> ComposeResult:
        yield Input(one_line(self._value, 4000), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class TextDialog(Dialog[str]):
    """Asks for text that may have several lines."""

    HINT = "Enter confirms · Ctrl+J adds a line · Esc closes"
    BINDINGS = [
        Binding("enter", "submit", priority=True),
        Binding("shift+enter,alt+enter,ctrl+j", "newline", priority=True),
    ]

    def __init__(self, title: str, value: str = "", body: Sequence[Span] = ()) -> None:
        super().__init__(title, body)
        self._text = TextBox(inert(value), compact=True, highlight_cursor_line=False)
        self._text.cursor_blink = False

    def content(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._text.move_cursor(self._text.document.end)

    def action_newline(self) -> None:
        self._text.insert("\n")

    def action_submit(self) -> None:
        self.dismiss(self._text.text.strip())


class InfoDialog(Dialog[None]):
    """Shows text that can be scrolled, and asks nothing."""

    def __init__(self, title: str, spans: Sequence[Span]) -> None:
        super().__init__(title)
        self._spans = spans

    def content(self) -> ComposeResult:
        yield VerticalScroll(Label(*self._spans))


async def ask(node: DOMNode, dialog: Dialog[T]) -> T | None:
    """Show a dialog and wait for its answer. The caller must run in a worker, as actions do."""
    return await node.app.push_screen_wait(dialog)


async def confirm(node: DOMNode, title: str, body: str, yes: str) -> bool:
    """Offer the choice labelled `yes`, and Cancel. Return whether the user chose the first."""
    answer = await ask(node, ChoiceDialog(title, [(yes, True), ("Cancel", False)], body))
    return bool(answer)
