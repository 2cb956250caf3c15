"""What all full screens share."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.screen import Screen
from textual.widgets import DataTable

from agentshell_core.model.commands import Command, Reply
from agentshell_core.model.errors import CannotConfine

from ..base_app import BaseApp, app_of, bind_actions
from ..render.rows import Span
from ..widgets.label import styled
from ..workbench import Workbench
from .dialogs import ChoiceDialog, ask

COLUMN_GAP = 2


class Page(Screen[None]):
    """A full screen, as opposed to a dialog."""

    SCOPES: ClassVar[tuple[str, ...]] = ()  # The scope of its own actions, and then those of its widgets.
    DEFAULT_CSS = """
    Page .title { height: 1; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis; }
    Page .note { padding: 0 1; }
    Page Input { border: round $panel; background: $background; padding: 0 1; border-title-color: $text-muted; }
    Page Input:focus { border: round $primary; background-tint: $foreground 0%; }
    Page DataTable, Page DataTable:focus { background: $background; background-tint: $foreground 0%; }
    Page DataTable > .datatable--header, Page DataTable:focus > .datatable--header {
        background: $background; background-tint: $foreground 0%; color: $text-muted;
    }
    Page .framed { border: round $panel; border-title-color: $text-muted; padding-left: 1; }
    Page .framed:focus { border: round $primary; }
    """

    def __init__(self) -> None:
        super().__init__()
        bind_actions(self, self.SCOPES[0])

    @property
    def scopes_in_reach(self) -> tuple[str, ...]:
        """The scopes of all actions that work on this screen, in the order in which F1 and the palette list them."""
        if self.SCOPES[0] == "main":  # The other screens are opened from there, so they come first.
            return "app", *self.SCOPES
        return self.SCOPES[0], "app", *self.SCOPES[1:]

    @property
    def ui(self) -> BaseApp:
        return app_of(self)

    @property
    def bench(self) -> Workbench:
        return self.ui.bench

    async def call(self, command: Command[Reply]) -> Reply:
        """Send a command to the host of the task that is on screen, and return its reply."""
        return await self.bench.client.call(command, self._ask_consent)

    async def _ask_consent(self, error: CannotConfine) -> bool:
        choices = [("Cancel", False), ("Run checks unconfined on this machine from now on", True)]
        return bool(await ask(self, ChoiceDialog("Checks cannot be confined", choices, str(error))))

    def text(self, *spans: Span) -> Text:
        """Return spans as text in the present theme's colours."""
        return styled(self, spans)

    def key(self, action_id: str) -> str:
        """Return the key that a hint should name for an action."""
        return self.ui.keymap.label(action_id)

    def redraw(self) -> None:
        """Show the present state. The app calls this when the workbench or the theme has changed."""

    def load(self, what: str, work: Callable[[], Awaitable[None]]) -> None:
        """Fetch something for this screen. The next fetch of the same thing cancels it, as does closing the screen."""
        run: Callable[[], Awaitable[None]] = partial(self.ui.guarded, work)
        self.run_worker(run, group=what, exclusive=True)

    def go_back(self) -> None:
        if self.app.screen is self:  # A second key or click may come before the screen has gone.
            self.app.pop_screen()


def column_widths(rows: list[list[Text]]) -> list[int]:
    """Return the width that each column of a table needs, with the gap after it."""
    return [max(cell.cell_len for cell in column) + COLUMN_GAP for column in zip(*rows, strict=True)]


class Table(DataTable[Text]):
    """Shows rows of inert text, under a cursor that keeps their colours."""

    def __init__(self, *, focusable: bool = True) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self.can_focus = focusable

    @property
    def at(self) -> int:
        """The number of the row under the cursor, which is 0 in an empty table."""
        return max(0, self.cursor_row)

    def fill(self, header: list[Text], rows: list[list[Text]], cursor: int | None = None) -> None:
        """Replace the contents. The scrolling stays, and so does the cursor unless one is given."""
        if cursor is None:
            cursor = self.at
        scroll_offset = self.scroll_offset
        widths = column_widths([header, *rows])
        self.clear(columns=True)
        # The columns are joined into one, since DataTable's cost grows with the number of cells.
        self.add_column(_join(header, widths), width=sum(widths) - COLUMN_GAP)
        self.add_rows([_join(row, widths)] for row in rows)
        self.scroll_to(*scroll_offset, animate=False, immediate=True)
        self.move_cursor(row=cursor)


def _join(cells: list[Text], widths: list[int]) -> Text:
    line = Text(no_wrap=True)
    for cell, width in zip(cells, widths, strict=True):
        line.append_text(cell)
        line.append(" " * (width - cell.cell_len))
    return line
