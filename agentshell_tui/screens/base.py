"""What all screens share."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.screen import Screen
from textual.widgets import DataTable

from agentshell_core.model.commands import Command, Reply
from agentshell_core.model.errors import AgentShellError

from ..base_app import BaseApp, app_of
from ..render.rows import Span
from ..widgets.label import styled
from ..workbench import Workbench


class Page(Screen[None]):
    """A full screen. `SCOPES` name its groups of actions in keys.py, its own first."""

    SCOPES: ClassVar[tuple[str, ...]] = ()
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

    @property
    def ui(self) -> BaseApp:
        return app_of(self)

    @property
    def bench(self) -> Workbench:
        return self.ui.bench

    async def call(self, command: Command[Reply]) -> Reply:
        return await self.bench.client.call(command)

    def text(self, *spans: Span) -> Text:
        return styled(self, spans)

    def key(self, action: str) -> str:
        return self.ui.keymap.label(action)

    def redraw(self) -> None:
        """The workbench or the theme has changed."""

    def attempt(self, work: Awaitable[object]) -> None:
        """Run a flow of dialogs and slow steps. What the user can put right becomes a message."""
        self.app.run_worker(self._guarded(lambda: work))

    def load(self, what: str, work: Callable[[], Awaitable[None]]) -> None:
        """Fetch something for this screen. The next fetch of the same cancels it, and so does closing the screen."""
        run: Callable[[], Awaitable[None]] = partial(self._guarded, work)
        self.run_worker(run, group=what, exclusive=True)

    async def _guarded(self, work: Callable[[], Awaitable[object]]) -> None:
        ui = self.ui
        try:
            await work()
        except AgentShellError as error:
            ui.complain(error)

    def action_back(self) -> None:
        if self.app.screen is self:  # A second key or click may come before it has gone.
            self.app.pop_screen()


class Table(DataTable[Text]):
    """Rows of inert text, under a cursor that keeps their colours."""

    def __init__(self, *, focusable: bool = True) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self.can_focus = focusable

    @property
    def at(self) -> int:
        return max(0, self.cursor_row)

    def fill(self, header: list[Text], rows: list[list[Text]], cursor: int | None = None, gap: int = 2) -> None:
        """The columns are joined into one, since DataTable's cost is per cell."""
        at, scrolled = self.at if cursor is None else cursor, self.scroll_offset
        widths = [max(cell.cell_len for cell in column) + gap for column in zip(header, *rows, strict=True)]
        lines = [Text(no_wrap=True) for _ in (header, *rows)]
        for line, cells in zip(lines, (header, *rows), strict=True):
            for cell, width in zip(cells, widths, strict=True):
                line.append_text(cell).append(" " * (width - cell.cell_len))
        self.clear(columns=True)
        self.add_column(lines[0], width=sum(widths) - gap)
        self.add_rows([line] for line in lines[1:])
        self.scroll_to(*scrolled, animate=False, immediate=True)
        self.move_cursor(row=at)
