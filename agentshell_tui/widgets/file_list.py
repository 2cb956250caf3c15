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
    """This lists files, one on a row. `describe` gives the spans of a row, for a width."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "FileList { width: 21%; min-width: 34; max-width: 56; height: 1fr; border-right: solid $panel; }"

    class Chosen(Message):
        """The user has clicked a row."""

        def __init__(self, row: int) -> None:
            super().__init__()
            self.row = row

    def __init__(self, describe: Callable[[int, int], list[Span]]) -> None:
        super().__init__()
        self._describe = describe
        self._count = 0
        self._current = 0
        self._top = 0

    def show(self, count: int, current: int) -> None:
        """Show `count` rows, and scroll just enough to keep the current one and its neighbours in view."""
        self._count = count
        self._current = current
        self._show_from(max(current - self.size.height + 2, min(self._top, current - 1)))

    def on_resize(self) -> None:
        self.show(self._count, self._current)

    def _show_from(self, top: int) -> None:
        self._top = max(0, min(top, self._count - self.size.height))
        self.refresh()

    def on_mouse_scroll_up(self) -> None:
        self._show_from(self._top - 3)

    def on_mouse_scroll_down(self) -> None:
        self._show_from(self._top + 3)

    def on_click(self, event: events.Click) -> None:
        row = self._top + event.y
        if row < self._count:
            self.post_message(self.Chosen(row))

    def render_line(self, y: int) -> Strip:
        style = app_of(self).palette.style
        row = self._top + y
        width = self.size.width
        pointer = " "
        background = ""
        if row == self._current and row < self._count:
            pointer = "▶"
            background = "block"
        fill = self.rich_style + style(background)
        spans: list[Span] = []
        if row < self._count:
            spans = [(pointer, "primary"), *self._describe(row, width - 1)]
        segments = [Segment(text, fill + style(names)) for text, names in spans]
        return Strip(Segment.adjust_line_length(segments, width, fill), width)
