"""The files beside a diff. It paints only the rows that show, since a diff can have thousands."""

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from ..base_app import app_of
from ..render.rows import Span


class FileList(Widget):
    """`describe` gives the spans of a row, for a width."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "FileList { width: 21%; min-width: 34; max-width: 56; height: 1fr; border-right: solid $panel; }"

    class Chosen(Message):
        def __init__(self, row: int) -> None:
            super().__init__()
            self.row = row

    def __init__(self, describe: Callable[[int, int], list[Span]]) -> None:
        super().__init__()
        self._describe, self._count, self._current, self._top = describe, 0, 0, 0

    def show(self, count: int, current: int) -> None:
        self._count, self._current = count, current
        self._show_from(max(current - self.size.height + 2, min(self._top, current - 1)))

    def _show_from(self, top: int) -> None:
        self._top = max(0, min(top, self._count - self.size.height))
        self.refresh()

    def on_mouse_scroll_up(self) -> None:
        self._show_from(self._top - 3)

    def on_mouse_scroll_down(self) -> None:
        self._show_from(self._top + 3)

    def on_click(self, event: events.Click) -> None:
        if (row := self._top + event.y) < self._count:
            self.post_message(self.Chosen(row))

    def render_line(self, y: int) -> Strip:
        style, row, width = app_of(self).palette.style, self._top + y, self.size.width
        is_current = row == self._current
        fill = self.rich_style + style("block" * (is_current and row < self._count))
        spans = [("▶" if is_current else " ", "primary"), *self._describe(row, width - 1)] if row < self._count else []
        segments = [Segment(text, fill + style(names)) for text, names in spans]
        return Strip(Segment.adjust_line_length(segments, width, fill), width)
