"""A transcript as rows that are addressed by position, since counting them would mean laying them all out."""

from collections.abc import Iterator
from typing import NamedTuple

from agentshell_core.model.events import Prompt, Steered
from agentshell_core.model.transcript import Speech, ToolCall, Transcript

from .blocks import Presenter, Section
from .rows import Row


class Position(NamedTuple):
    block: int = 0
    section: int = 0
    piece: int = 0
    row: int = 0


class Line(NamedTuple):
    position: Position
    row: Row
    folds: object = None


_LAST = 2**62
END = Position(_LAST, _LAST, _LAST, _LAST)


def _span(count: int, start: int | None, step: int) -> range:
    if step > 0:
        return range(max(0, start or 0), count)
    return range(count - 1 if start is None else min(start, count - 1), -1, -1)


class Document:
    def __init__(self, transcript: Transcript, width: int = 80) -> None:
        self.transcript, self.width = transcript, width
        self.presenter = Presenter()

    def _sections(self, index: int) -> list[Section]:
        blocks = self.transcript.blocks
        live = self.transcript.open and index == len(blocks) - 1
        return self.presenter.sections(blocks[index], blocks[index - 1] if index else None, live, self.width)

    def lines(self, start: Position, step: int = 1, holding: str = "") -> Iterator[Line]:
        """From `start` on, forwards or backwards. Pieces that lack the case-folded `holding` are skipped."""
        for block in _span(len(self.transcript.blocks), start.block, step):
            sections = self._sections(block)
            for number in _span(len(sections), start.section if block == start.block else None, step):
                section, text = sections[number], sections[number].text
                here = (block, number) == start[:2]
                for piece in _span(1 if text is None else len(text), start.piece if here else None, step):
                    if holding and text is not None and holding not in text.source(piece).casefold():
                        continue
                    rows = section.rows or [] if text is None else text.rows(piece, self.width, section.margin)
                    for row in _span(len(rows), start.row if here and piece == start.piece else None, step):
                        yield Line(Position(block, number, piece, row), rows[row], section.folds)

    def find(self, text: str, start: Position, step: int) -> Position | None:
        """The next row past `start` in which a match begins. What is folded and holds one is unfolded."""
        folded = text.casefold()
        for block in self.transcript.blocks:
            for each in block.family() if isinstance(block, ToolCall) else [block]:
                if (
                    isinstance(each, ToolCall)
                    and folded in f"{each.title}\n{each.diff or ''}\n{each.output}".casefold()
                ):
                    self.presenter.unfolded[id(each)] = True
                    for holder in block.family() if isinstance(block, ToolCall) else ():
                        if holder.children and any(member is each for member in holder.family()):
                            self.presenter.unfolded[id(holder)] = True
                if isinstance(each, Prompt | Steered) and folded in each.text.casefold():
                    self.presenter.unfolded[id(each)] = True
                if isinstance(each, Speech) and each.thinking and folded in str(each.text).casefold():
                    self.presenter.unfolded[id(each)] = True
        for line in self.lines(start, step, max(folded.split(), key=len, default=folded)):
            if line.position != start and line.row.spans:
                own = whole = line.row.text.casefold()
                for following in self.lines(line.position._replace(row=line.position.row + 1)):
                    if not following.row.continues or len(whole) >= len(own) + len(folded):
                        break
                    whole += following.row.text.casefold()
                if 0 <= whole.find(folded) < len(own):
                    return line.position
        return None

    def _weights(self) -> list[int]:
        return [
            1 + (len(b.text) // 60 if isinstance(b, Speech) and not b.thinking else 1) for b in self.transcript.blocks
        ]

    def fraction(self, position: Position) -> float:
        """Roughly how far down a position is."""
        weights, sections = self._weights(), self._sections(position.block)
        inside = 0.0
        if position.section < len(sections) and (text := sections[position.section].text) is not None:
            piece = min(position.piece, len(text) - 1)
            rows = text.rows(piece, self.width, sections[position.section].margin)
            inside = (piece + min(1, position.row / max(1, len(rows)))) / len(text)
        return (sum(weights[: position.block]) + inside * weights[position.block]) / sum(weights)

    def at_fraction(self, fraction: float) -> Position:
        weights = self._weights()
        left = fraction * sum(weights)
        for block, weight in enumerate(weights):
            sections = self._sections(block) if left < weight else []
            if sections and (text := sections[-1].text) is not None:
                piece, share = divmod(left / weight * len(text), 1)
                rows = text.rows(int(piece), self.width, sections[-1].margin)
                return Position(block, len(sections) - 1, int(piece), int(share * len(rows)))
            if left < weight:
                return Position(block)
            left -= weight
        return END
