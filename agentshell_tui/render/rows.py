"""Rows of styled text, and wrapping into them. A style is a few names, which the theme resolves when painting."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from agentshell_core.model.text import inert, uncoloured

Span = tuple[str, str]


class Row(NamedTuple):
    """A row is one line of the screen, as spans of text with their styles.

    A copy leaves out the `margin`, and adds no line break before a row that `continues`.
    """

    spans: tuple[Span, ...] = ()
    margin: tuple[Span, ...] = ()
    continues: bool = False
    fill: str = ""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK = Row()


def printable(text: str) -> str:
    """Return the text without colours, control characters or tabs."""
    return inert(uncoloured(text)).expandtabs(4)


def width_of(spans: Sequence[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def _fitting(text: str, start: int, width: int) -> int:
    """Return the end of the longest run of text from `start` that fits the width."""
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
    """Wrap one line into rows. Those after the first are indented by `hang` more."""
    text = "".join(part for part, _ in spans)
    room = max(2, width - width_of(margin))
    if hang >= room // 2:
        hang = 0
    rows: list[Row] = []
    start = 0
    span_index = 0
    span_start = 0
    while start < len(text) or not rows:
        row_margin = margin
        if rows:
            end = _fitting(text, start, room - hang)
            earliest_break = start + 1
            if hang:
                row_margin = (*margin, (" " * hang, ""))
        else:
            end = _fitting(text, start, room)
            earliest_break = start + hang + 1
        if words and end < len(text):
            space = text.rfind(" ", earliest_break, end + 1)
            if space > 0:
                end = space + 1
        parts = []
        while span_index < len(spans) and span_start < end:
            part, style = spans[span_index]
            parts.append((part[max(0, start - span_start) : end - span_start], style))
            if span_start + len(part) > end:
                break  # The next row takes the rest of this span.
            span_index += 1
            span_start += len(part)
        rows.append(Row(tuple(parts), row_margin, bool(rows), fill))
        start = end
    return rows


def clipped(spans: Sequence[Span], width: int, margin: tuple[Span, ...] = ()) -> Row:
    """Return one line as one row, which ends in an ellipsis if the line is too long."""
    if width_of(margin) + width_of(spans) <= width:
        return Row(tuple(spans), margin)
    first = wrap(spans, width - 1, margin, words=False)[0]
    return first._replace(spans=(*first.spans, ("…", "muted")))


def joined(parts: Sequence[Sequence[Span]], separator: Span = (" · ", "muted")) -> list[Span]:
    """Return the parts that are not empty as one run of spans, with the separator between them."""
    spans: list[Span] = []
    for part in parts:
        if spans and part:
            spans.append(separator)
        spans += part
    return spans


def at_both_ends(left: Sequence[Span], right: Sequence[Span], width: int) -> list[Span]:
    """Return one line with spans at its left and its right end. If both do not fit, the left ones are cut."""
    gap = 2 if right else 0
    room = max(2, width - width_of(right) - gap)
    shown = clipped(left, room).spans
    return [*shown, (" " * (room - width_of(shown) + gap), ""), *right]
