"""A transcript as rows that are addressed by position, since counting them would mean laying them all out."""

from collections.abc import Iterator
from typing import NamedTuple

from agentshell_core.model.events import Prompt, Steered
from agentshell_core.model.transcript import Speech, ToolCall, Transcript

from .blocks import Presenter, Section
from .rows import Row


class Position(NamedTuple):
    """A position names a row by its block, the section of that block, and the piece of that section."""

    block: int = 0
    section: int = 0
    piece: int = 0
    row: int = 0


class PlacedRow(NamedTuple):
    """This is a row with its position, and with the block that a click on it folds or unfolds."""

    position: Position
    row: Row
    folds: object = None


_NOT_HERE_YET = Row((("… loading what came before", "muted"),))  # It stands for all the blocks of an outline.
_LAST = 2**62
END = Position(_LAST, _LAST, _LAST, _LAST)


def _indexes(count: int, start: int | None, step: int) -> range:
    """Return the indexes below `count` in the direction of `step`, from `start` or else from the edge."""
    if step > 0:
        return range(max(0, start or 0), count)
    if start is None:
        return range(count - 1, -1, -1)
    return range(min(start, count - 1), -1, -1)


class Document:
    """A document lays out the rows of a transcript at one width, as they are asked for."""

    def __init__(self, transcript: Transcript, width: int = 80) -> None:
        self.transcript = transcript
        self.width = width
        self.presenter = Presenter()

    def _sections(self, index: int) -> list[Section]:
        blocks = self.transcript.blocks
        if index == self.transcript.outlined - 1:
            return [Section([_NOT_HERE_YET])]
        if index < self.transcript.outlined:
            return []
        live = self.transcript.open and index == len(blocks) - 1
        before = blocks[index - 1] if index else None
        return self.presenter.sections(blocks[index], before, live, self.width)

    def lines(self, start: Position, step: int = 1, holding: str = "") -> Iterator[PlacedRow]:
        """Yield the lines from `start` on, forwards or backwards.

        Pieces of text that lack the case-folded `holding` are skipped.
        """
        for block in _indexes(len(self.transcript.blocks), start.block, step):
            sections = self._sections(block)
            first_section = start.section if block == start.block else None
            for number in _indexes(len(sections), first_section, step):
                section = sections[number]
                text = section.text
                piece_count = 1
                if text is not None:
                    piece_count = len(text)
                first_piece = start.piece if number == first_section else None
                for piece in _indexes(piece_count, first_piece, step):
                    if text is None:
                        rows = section.rows or []
                    elif holding and holding not in text.source(piece).casefold():
                        continue
                    else:
                        rows = text.rows(piece, self.width, section.margin)
                    first_row = start.row if piece == first_piece else None
                    for row in _indexes(len(rows), first_row, step):
                        yield PlacedRow(Position(block, number, piece, row), rows[row], section.folds)

    def find(self, text: str, start: Position, step: int) -> Position | None:
        """Find the next row past `start` in which a match begins. What is folded and holds a match is unfolded."""
        sought = text.casefold()
        self._unfold_matches(sought)
        longest_word = max(sought.split(), key=len, default=sought)
        for line in self.lines(start, step, longest_word):
            if line.position == start or not line.row.spans:
                continue
            # A match may go on in the rows that continue this one.
            own = line.row.text.casefold()
            whole = own
            for following in self.lines(line.position._replace(row=line.position.row + 1)):
                if not following.row.continues or len(whole) >= len(own) + len(sought):
                    break
                whole += following.row.text.casefold()
            if 0 <= whole.find(sought) < len(own):
                return line.position
        return None

    def _unfold_matches(self, sought: str) -> None:
        for block in self.transcript.blocks:
            if isinstance(block, ToolCall):
                self._unfold_matching_calls(block.family(), sought)
                continue
            is_in_prompt = isinstance(block, Prompt | Steered) and sought in block.text.casefold()
            is_in_thinking = isinstance(block, Speech) and block.thinking and sought in str(block.text).casefold()
            if is_in_prompt or is_in_thinking:
                self.presenter.unfolded[id(block)] = True

    def _unfold_matching_calls(self, family: list[ToolCall], sought: str) -> None:
        """Unfold each call that holds the text, and the subagents that it is nested in."""
        for call in family:
            if sought not in f"{call.title}\n{call.diff or ''}\n{call.output}".casefold():
                continue
            self.presenter.unfolded[id(call)] = True
            for holder in family:
                if holder.children and any(member is call for member in holder.family()):
                    self.presenter.unfolded[id(holder)] = True

    def _weights(self) -> list[int]:
        """Guess the height of each block, without laying any out."""
        return [
            1 + len(block.text) // 60 if isinstance(block, Speech) and not block.thinking else 2
            for block in self.transcript.blocks
        ]

    def fraction(self, position: Position) -> float:
        """Estimate how far down a position is, from 0 to 1."""
        weights = self._weights()
        sections = self._sections(position.block)
        share_of_block = 0.0
        if position.section < len(sections):
            section = sections[position.section]
            if section.text is not None:
                piece = min(position.piece, len(section.text) - 1)
                rows = section.text.rows(piece, self.width, section.margin)
                share_of_piece = min(1, position.row / max(1, len(rows)))
                share_of_block = (piece + share_of_piece) / len(section.text)
        above = sum(weights[: position.block]) + share_of_block * weights[position.block]
        return above / sum(weights)

    def at_fraction(self, fraction: float) -> Position:
        """Return the position that is roughly this far down, from 0 to 1."""
        weights = self._weights()
        left = fraction * sum(weights)
        for block, weight in enumerate(weights):
            if left >= weight:
                left -= weight
                continue
            sections = self._sections(block)
            if not sections or sections[-1].text is None:
                return Position(block)
            text = sections[-1].text
            piece, share = divmod(left / weight * len(text), 1)
            rows = text.rows(int(piece), self.width, sections[-1].margin)
            return Position(block, len(sections) - 1, int(piece), int(share * len(rows)))
        return END
