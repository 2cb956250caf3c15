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


class Pieces:
    def __init__(self, text: Rope, mode: str) -> None:
        self.text, self._mode = text, mode
        self._starts = array("q", [0])
        self._states: list[tuple[Fence | None, bool]] = [(None, False)]

    def __len__(self) -> int:
        while len(self.text) - self._starts[-1] > PIECE:
            window = self.text.slice(self._starts[-1], self._starts[-1] + PIECE)
            gap = window.rfind("\n\n", PIECE // 4)
            cut = gap + 2 if gap >= 0 else window.rfind("\n") + 1 or window.rfind(" ") + 1 or PIECE
            state = self._states[-1]
            fence, midline = state
            if self._mode == "markdown" and ("```" in window or "~~~" in window):
                for line in fences.FENCE_LINE.finditer(window[:cut] if midline else f"\n{window[:cut]}"):
                    fence = fences.after(fence, line)
            following = (fence, window[cut - 1] != "\n")
            self._states.append(state if following == state else following)
            self._starts.append(self._starts[-1] + cut)
        return len(self._starts)

    def source(self, index: int) -> str:
        is_last = index == len(self) - 1
        return self.text.slice(self._starts[index], len(self.text) if is_last else self._starts[index + 1])

    def rows(self, index: int, width: int, margin: tuple[Span, ...]) -> list[Row]:
        text = self.source(index)
        text = text.rstrip("\r\n") if index == len(self) - 1 else text.removesuffix("\n").removesuffix("\r")
        fence, midline = self._states[index]
        rows = _rows(text if index else text.lstrip("\n"), self._mode, fence, midline, width, margin)
        return [rows[0]._replace(continues=True), *rows[1:]] if midline and rows else rows
