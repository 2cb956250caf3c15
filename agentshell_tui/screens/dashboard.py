"""The look that the health screen and the MCP screen share: an answer, a table, and the details of one row."""

from collections.abc import Sequence

from ..render.rows import Span
from ..widgets.fact_panel import FactPanel
from ..widgets.label import Label
from .base import COLUMN_GAP, Page, Table, column_widths

Cell = Sequence[Span]
_BESIDE_FROM_WIDTH = 120
_ROOMY_FROM_HEIGHT = 30
_WIDEST_DETAILS = 72
_MOST_ADDED_TO_A_GAP = 3
_FRAME_WIDTH = 4  # A table's border and padding, on both sides.


class Dashboard(Page):
    """Shows the details beside the table where the window is wide, and else below it.

    A subclass composes `#body` from a `#list`, which holds the table, and the details.
    """

    DEFAULT_CSS = """
    Dashboard #verdict { padding: 0 1; }
    Dashboard.roomy #verdict { margin: 1 0; }
    Dashboard #body { height: 1fr; }
    Dashboard #list { height: auto; max-height: 65%; }
    Dashboard #details { height: 1fr; }
    Dashboard Table { max-height: 100%; overflow-x: hidden; scrollbar-size-vertical: 1; }
    Dashboard.roomy Table { border: round $panel; border-title-color: $text-muted; }
    Dashboard.beside #body { layout: horizontal; }
    Dashboard.beside #list { width: 1fr; height: 100%; max-height: 100%; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.verdict = Label(id="verdict")
        self.table = Table(focusable=False)
        self.details = FactPanel("details")

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= _BESIDE_FROM_WIDTH

    @property
    def is_roomy(self) -> bool:
        return self.app.size.height >= _ROOMY_FROM_HEIGHT

    @property
    def _details_width(self) -> int:
        return min(_WIDEST_DETAILS, self.app.size.width * 35 // 100)

    @property
    def room_in_table(self) -> int:
        """The width that the table's cells can take, with the gaps between them."""
        beside_it = self._details_width if self.is_wide else 0
        frame = _FRAME_WIDTH if self.is_roomy else 2
        return self.app.size.width - beside_it - frame

    def on_resize(self) -> None:
        self.set_class(self.is_wide, "beside")
        self.set_class(self.is_roomy, "roomy")
        self.details.styles.width = self._details_width if self.is_wide else "100%"
        self.redraw()

    def fill_table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], cursor: int | None) -> None:
        """Show these rows. Spare room widens the gaps, and the rest of it makes the cursor as wide as the table."""
        titles = [self.text((title, "")) for title in header]
        cells = [[self.text(*cell) for cell in row] for row in rows]
        widths = [width - COLUMN_GAP for width in column_widths([titles, *cells])]
        spare = max(0, self.room_in_table - sum(widths) - COLUMN_GAP * (len(widths) - 1))
        more_for_each = min(_MOST_ADDED_TO_A_GAP, spare // len(widths))
        for title, width in zip(titles, widths, strict=True):
            title.pad_right(width + more_for_each - title.cell_len)
        titles[-1].pad_right(spare - more_for_each * len(widths))
        self.table.fill(titles, cells, cursor)
        # With an automatic height, a table that was empty when it was laid out can stay flat.
        self.table.styles.height = 1 + len(rows) + self.table.styles.gutter.height

    def show_details(self) -> None:
        """Show the details of the row under the cursor."""

    def on_data_table_row_highlighted(self) -> None:
        self.show_details()

    def next_row(self) -> None:
        self._move_to(self.table.at + 1)

    def previous_row(self) -> None:
        self._move_to(self.table.at - 1)

    def _move_to(self, row: int) -> None:
        self.table.move_cursor(row=max(0, row))
        self.details.scroll_home(animate=False)

    def page_down(self) -> None:
        self.details.scroll_page_down(animate=False)

    def page_up(self) -> None:
        self.details.scroll_page_up(animate=False)
