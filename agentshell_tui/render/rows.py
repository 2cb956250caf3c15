"""Rows of styled text, and wrapping into them. A style is a few names, which the theme resolves when painting."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from agentshell_core.model.text import inert, uncoloured

Span = tuple[str, str]


class Row(NamedTuple):
    """A copy leaves out the `margin`, and adds no line break before a row that `continues`."""

    spans: tuple[Span, ...] = ()
    margin: tuple[Span, ...] = ()
    continues: bool = False
    fill: str = ""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK = Row()


def printable(text: str) -> str:
    return inert(uncoloured(text)).expandtabs(4)


def width_of(spans: Sequence[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def _fitting(text: str, start: int, width: int) -> int:
    """Where the longest run from `start` that fits ends."""
    if text[start : start + width + 1].isascii():
        return min(len(text), start + width)
    return start + max(1, len(chop_cells(text[start : start + width * 8], width)[0]))


def wrap(
    spans: Sequence[Span],
    width: int,
    margin: tuple[Span, ...] = (),
    hang: int = 0,
    *,
    words: bool = True,
    fill: str = "",
) -> list[Row]:
    """One line as rows. Those after the first are indented by `hang` more."""
    text, rows = "".join(part for part, _ in spans), list[Row]()
    room = max(2, width - width_of(margin))
    hang = hang if hang < room // 2 else 0
    start = index = offset = 0  # `offset` is where span `index` starts.
    while start < len(text) or not rows:
        end = _fitting(text, start, room - (hang if rows else 0))
        if words and end < len(text):
            space = text.rfind(" ", start + (0 if rows else hang) + 1, end + 1)
            end = space + 1 if space > 0 else end
        parts = []
        while index < len(spans) and offset < end:
            part, style = spans[index]
            parts.append((part[max(0, start - offset) : end - offset], style))
            if offset + len(part) > end:
                break
            index, offset = index + 1, offset + len(part)
        rows.append(Row(tuple(parts), (*margin, (" " * hang, "")) if rows and hang else margin, bool(rows), fill))
        start = end
    return rows


def clipped(spans: Sequence[Span], width: int, margin: tuple[Span, ...] = ()) -> Row:
    """One line as one row, with an ellipsis if it is too long."""
    if width_of(margin) + width_of(spans) <= width:
        return Row(tuple(spans), margin)
    first = wrap(spans, width - 1, margin, words=False)[0]
    return first._replace(spans=(*first.spans, ("…", "muted")))
