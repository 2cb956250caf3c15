"""A question about a long text, which the user can read whole before they answer."""

from collections.abc import Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll

from ..render.rows import Span
from ..widgets.label import Label
from .dialogs import ChoiceDialog

T = TypeVar("T")


class PreviewDialog(ChoiceDialog[T]):
    """Shows a text that scrolls, above the choices of what to do with it."""

    AUTO_FOCUS = "OptionList"
    BINDINGS = [Binding("pageup", "page(-1)", priority=True), Binding("pagedown", "page(1)", priority=True)]
    DEFAULT_CSS = """
    PreviewDialog > Vertical { width: 110; }
    PreviewDialog #text { max-height: 50vh; margin-bottom: 1; padding: 0 1; background: $background; }
    """

    def __init__(self, title: str, text: Sequence[Span], choices: Sequence[tuple[str, T]], body: str = "") -> None:
        super().__init__(title, choices, body)
        self._text = text

    def content(self) -> ComposeResult:
        yield VerticalScroll(Label(*self._text), id="text", can_focus=False)
        yield from super().content()

    def on_mount(self) -> None:
        self.watch(self.query_one("#text"), "show_vertical_scrollbar", self._show_hint)

    def _show_hint(self, can_scroll: bool) -> None:
        self.query_one("Vertical").border_subtitle = f"PgUp and PgDn scroll · {self.HINT}" if can_scroll else self.HINT

    def action_page(self, direction: int) -> None:
        text = self.query_one("#text", VerticalScroll)
        text.scroll_relative(y=direction * text.size.height, animate=False)
