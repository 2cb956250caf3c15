"""Small questions over a screen. Each gives None when the user presses Esc."""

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
from ..widgets.label import Label, styled
from ..widgets.text_box import TextBox

T = TypeVar("T")
Choice = tuple[str | Sequence[Span], T]


class Dialog(ModalScreen[T | None], Generic[T]):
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
        self._heading, self._body = title, body

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title, frame.border_subtitle = styled(self, [(one_line(self._heading), "")]), "Esc closes"
            if self._body:
                yield Label(*([(self._body, "")] if isinstance(self._body, str) else self._body), classes="body")
            yield from self.content()

    def content(self) -> ComposeResult:
        yield from ()

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Keys arrive in bursts, and a second answer would close the screen below."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def on_click(self, event: Click) -> None:
        if self.is_active and self.get_widget_at(event.screen_x, event.screen_y)[0] is self:
            self.dismiss(None)


class _Choices(OptionList):
    def on_click(self, event: Click) -> None:
        """A click may come for a row that the filter has just taken away."""
        if event.style.meta.get("option", 0) >= self.option_count:
            event.prevent_default()


class Choose(Dialog[T]):
    """With `typed`, whatever is in the filter is a choice too."""

    BINDINGS = [Binding("up", "move(-1)", priority=True), Binding("down", "move(1)", priority=True)]

    def __init__(
        self,
        title: str,
        choices: Sequence[Choice[T]],
        body: str | Sequence[Span] = "",
        *,
        typed: Callable[[str], T] | None = None,
        preview: Callable[[T], None] | None = None,
        start: int = 0,
        filters: bool = False,
    ) -> None:
        super().__init__(title, body)
        self._all = [([(label, "")] if isinstance(label, str) else list(label), value) for label, value in choices]
        self._shown, self._typed, self._preview, self._start = self._all, typed, preview, start
        self._filters = filters or bool(typed) or len(self._all) > 7
        self._list = _Choices(compact=True)

    def content(self) -> ComposeResult:
        if self._filters:
            yield Input(
                placeholder="Type to filter, or any other name" if self._typed else "Type to filter", compact=True
            )
        yield self._list

    def on_mount(self) -> None:
        self._fill(self._start)

    def _fill(self, highlighted: int) -> None:
        self._list.set_options([styled(self, spans) for spans, _ in self._shown])
        self._list.highlighted = highlighted if self._shown else None

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        self._shown = [
            each for each in self._all if all(word in "".join(t for t, _ in each[0]).lower() for word in words)
        ]
        if self._typed and words:
            self._shown.append(([("Use ", "muted"), (event.value.strip(), "")], self._typed(event.value.strip())))
        self._fill(0)

    def action_move(self, step: int) -> None:
        if step > 0:
            self._list.action_cursor_down()
        else:
            self._list.action_cursor_up()

    def on_input_submitted(self) -> None:
        self._list.action_select()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if self._preview and event.option_index < len(self._shown):
            self._preview(self._shown[event.option_index][1])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index < len(self._shown):
            self.dismiss(self._shown[event.option_index][1])


class Enter(Dialog[str]):
    def __init__(self, title: str, value: str = "", body: str = "") -> None:
        super().__init__(title, body)
        self._value = value

    def content(self) -> ComposeResult:
        yield Input(one_line(self._value, 4000), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class Write(Dialog[str]):
    """For text that may have several lines."""

    BINDINGS = [Binding("enter", "submit", priority=True), Binding("shift+enter,ctrl+j", "newline", priority=True)]

    def __init__(self, title: str, value: str = "", body: Sequence[Span] = ()) -> None:
        super().__init__(title, body)
        self._text = TextBox(inert(value), compact=True, highlight_cursor_line=False)
        self._text.cursor_blink = False

    def content(self) -> ComposeResult:
        yield from (self._text, Label(("Enter when it is written. Ctrl+J adds a line.", "muted")))

    def on_mount(self) -> None:
        self._text.move_cursor(self._text.document.end)

    def action_newline(self) -> None:
        self._text.insert("\n")

    def action_submit(self) -> None:
        self.dismiss(self._text.text.strip())


class Read(Dialog[None]):
    def __init__(self, title: str, spans: Sequence[Span]) -> None:
        super().__init__(title)
        self._spans = spans

    def content(self) -> ComposeResult:
        yield VerticalScroll(Label(*self._spans))


async def ask(node: DOMNode, dialog: Dialog[T]) -> T | None:
    return await node.app.push_screen_wait(dialog)


async def confirm(node: DOMNode, title: str, body: str, yes: str) -> bool:
    return bool(await ask(node, Choose(title, [(yes, True), ("Cancel", False)], body)))
