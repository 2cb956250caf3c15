"""Cutting a text of any length into small pieces that can each be laid out alone.

A cut depends only on the text before it and a fixed stretch after, so a streamed text is cut as the whole one is.
"""

from array import array
from functools import lru_cache

from agentshell_core.model.transcript import Rope

from . import fences
from .fences import Fence
from .rows import Row, Span, printable

PIECE = 2000


@lru_cache(maxsize=256)
def _rows(text: str, mode: str, fence: Fence | None, midline: bool, width: int, margin: tuple[Span, ...]) -> list[Row]:
    # Imported here, so that the first screen does not wait for the parser and the lexers.
    from .code import plain_rows
    from .markdown import markdown_rows

    if mode == "markdown":
        return markdown_rows(printable(text), fence, midline, width, margin)
    return plain_rows(printable(text), mode, width, margin)


def _where_to_cut(window: str) -> int:
    """Return the length of the next piece, which ends after a paragraph, or else a line, or else a word."""
    gap = window.rfind("\n\n", PIECE // 4)
    if gap >= 0:
        return gap + 2
    return window.rfind("\n") + 1 or window.rfind(" ") + 1 or PIECE


class Pieces:
    """This is a text that may still grow, cut into pieces. `mode` is `markdown`, or a mode of `plain_rows`."""

    def __init__(self, text: Rope, mode: str) -> None:
        self.text = text
        self._mode = mode
        self._starts = array("q", [0])
        # For each piece, this holds the fence that is open at its start, and whether it starts inside a line.
        self._states: list[tuple[Fence | None, bool]] = [(None, False)]

    def __len__(self) -> int:
        """Cut what has been added to the text, and return the number of pieces."""
        while len(self.text) - self._starts[-1] > PIECE:
            start = self._starts[-1]
            window = self.text.slice(start, start + PIECE)
            cut = _where_to_cut(window)
            state = self._states[-1]
            fence, midline = state
            if self._mode == "markdown" and ("```" in window or "~~~" in window):
                piece = window[:cut]
                if not midline:
                    piece = f"\n{piece}"  # The pattern finds a line by the line break before it.
                for line in fences.FENCE_LINE.finditer(piece):
                    fence = fences.after(fence, line)
            following = (fence, window[cut - 1] != "\n")
            if following == state:
                following = state  # Sharing the tuple saves memory.
            self._states.append(following)
            self._starts.append(start + cut)
        return len(self._starts)

    def source(self, index: int) -> str:
        """Return the text of one piece."""
        if index == len(self) - 1:
            return self.text.slice(self._starts[index], len(self.text))
        return self.text.slice(self._starts[index], self._starts[index + 1])

    def rows(self, index: int, width: int, margin: tuple[Span, ...]) -> list[Row]:
        """Lay out one piece. Empty lines at either end of the whole text are left out."""
        text = self.source(index)
        is_last = index == len(self) - 1
        text = text.rstrip("\r\n") if is_last else text.removesuffix("\n").removesuffix("\r")
        if index == 0:
            text = text.lstrip("\n")
        fence, midline = self._states[index]
        rows = _rows(text, self._mode, fence, midline, width, margin)
        if midline and rows:
            return [rows[0]._replace(continues=True), *rows[1:]]
        return rows
