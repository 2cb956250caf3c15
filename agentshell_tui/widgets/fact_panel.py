"""A frame of wrapped lines, in which a dashboard shows the details of what is selected."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import VerticalScroll

from ..render.rows import Span, wrap
from .label import Label, styled

NAME_WIDTH = 10


class Line(NamedTuple):
    """Is one line of a panel. Where it wraps, its further rows are indented by `hang`."""

    spans: Sequence[Span] = ()
    hang: int = 0


def fact(name: str, *value: Span) -> Line:
    """Return a line that has a name in the first column, and its value beside it."""
    return Line([(f"{name:<{NAME_WIDTH - 1}} ", "muted"), *value], NAME_WIDTH)


class FactPanel(VerticalScroll, can_focus=False):
    """Shows lines under a title, wrapped to its width. It scrolls if they do not fit."""

    DEFAULT_CSS = """
    FactPanel { scrollbar-size-vertical: 1; scrollbar-gutter: stable; scrollbar-background: $background; }
    FactPanel Label { text-wrap: nowrap; text-overflow: clip; }
    """

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="framed")
        self._label = Label()
        self._lines: Sequence[Line] = ()

    def compose(self) -> ComposeResult:
        yield self._label

    def fill(self, title: Sequence[Span], lines: Sequence[Line]) -> None:
        self.border_title = styled(self, title)
        self._lines = lines
        self._wrap()

    def on_resize(self) -> None:
        self._wrap()

    def _wrap(self) -> None:
        width = max(20, self.size.width - 1)
        rows = [row for line in self._lines for row in wrap(line.spans, width, hang=line.hang)]
        spans = [span for row in rows for span in (*row.margin, *row.spans, ("\n", ""))]
        self._label.styles.height = len(rows)
        self._label.show(spans[:-1])
        self._label.refresh()  # The theme may have changed.
