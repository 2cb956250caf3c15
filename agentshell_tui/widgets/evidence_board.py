"""The compare screen's table of evidence, with its cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.message import Message

from ..render.evidence_rows import EvidenceRow, RowKind
from ..render.evidence_table import Cursor, lay_out
from ..render.rows import Span, joined
from .label import Label

_PAGE_OF_ROWS = 10


class EvidenceBoard(Label, can_focus=True):
    """Shows a column for each candidate. Left and Right choose a candidate, and Up and Down a row.

    The board keeps its row. The chosen candidate belongs to the whole task, so the board only asks for another.
    """

    DEFAULT_CSS = "EvidenceBoard { text-wrap: nowrap; text-overflow: clip; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_row(-1)"),
        Binding("down", "move_row(1)"),
        Binding("pageup", f"move_row(-{_PAGE_OF_ROWS})"),
        Binding("pagedown", f"move_row({_PAGE_OF_ROWS})"),
        Binding("home", "first_row"),
        Binding("end", "last_row"),
        Binding("left", "move_column(-1)"),
        Binding("right", "move_column(1)"),
    ]

    @dataclass
    class Moved(Message):
        """The user has moved the cursor. `column` is the index of the candidate that it is on."""

        column: int

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[EvidenceRow] = []
        self._cursor = Cursor(0, 0)
        self._room = (0, 0)

    @property
    def row(self) -> EvidenceRow | None:
        """The row under the cursor."""
        if not self._rows:
            return None
        return self._rows[self._cursor.row]

    def fill(self, rows: Sequence[EvidenceRow], column: int, *, width: int, height: int) -> None:
        """Replace the rows. The cursor stays on its row if that is still there."""
        identities = [row.identity for row in rows]
        row_index = 0
        if self.row and self.row.identity in identities:
            row_index = identities.index(self.row.identity)
        self._rows = rows
        self._cursor = Cursor(row_index, column)
        self._room = (width, height)
        self._paint()

    def select(self, row_index: int, column: int) -> None:
        """Move the cursor to the nearest cell that has a detail to show."""
        selectable = [index for index, row in enumerate(self._rows) if row.kind != "figure"]
        if not selectable:
            return
        nearest_row = min(selectable, key=lambda index: abs(index - row_index))
        last_column = len(self._rows[0].cells) - 1
        self._cursor = Cursor(nearest_row, min(max(0, column), last_column))
        self._paint()
        self.post_message(self.Moved(self._cursor.column))

    def select_first(self, kind: RowKind) -> None:
        """Move the cursor to the first row of a kind, if there is one."""
        kinds = [row.kind for row in self._rows]
        if kind in kinds:
            self.select(kinds.index(kind), self._cursor.column)

    def select_next_kind(self) -> None:
        """Move the cursor to the next row that shows another kind of detail, and from the last to the first."""
        if self.row is None:
            return
        kinds = list(dict.fromkeys(row.kind for row in self._rows if row.kind not in ("run", "figure")))
        position = kinds.index(self.row.kind) if self.row.kind in kinds else 0
        self.select_first(kinds[(position + 1) % len(kinds)])

    def action_move_row(self, step: int) -> None:
        self.select(self._cursor.row + step, self._cursor.column)

    def action_first_row(self) -> None:
        self.select(0, self._cursor.column)

    def action_last_row(self) -> None:
        self.select(len(self._rows), self._cursor.column)

    def action_move_column(self, step: int) -> None:
        self.select(self._cursor.row, self._cursor.column + step)

    def _paint(self) -> None:
        lines: list[list[Span]] = []
        if self._rows:
            lines = lay_out(self._rows, self._cursor, *self._room)
        self.show(joined(lines, ("\n", "")))
