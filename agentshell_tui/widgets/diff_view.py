"""A diff of any size under a cursor. Only the rows on the screen are ever laid out."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from agentshell_core.model.diffs import FileDiff

from ..base_app import app_of
from ..render.diff.colours import marked
from ..render.diff.document import Bookmark, DiffDocument, Place
from ..render.diff.items import Item
from ..render.rows import BLANK, Row, Span, wrap
from .lean_strip import LeanStrip

SIDE_BY_SIDE_FROM = 156  # Columns.
_GUTTER = 2  # The cursor, and the mark of what is chosen or read.
_STRIPS_KEPT = 400
_ROWS_AHEAD = 3  # These stay in view beyond the cursor.
_PAINTING_SECONDS = 0.005  # For the painted page to reach the terminal.
_NO_MARK: Span = (" ", "")


class DiffView(Widget):
    """This shows a diff. `mark` gives the symbol that stands before an item. Its screen has the keys, and calls it."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "DiffView { width: 1fr; height: 1fr; }"

    class Moved(Message):
        """The cursor has moved, or the document has changed."""

    class Activated(Message):
        """The row under the cursor was clicked."""

    def __init__(self, mark: Callable[[FileDiff, Item], Span | None]) -> None:
        super().__init__()
        self.document = DiffDocument([], lambda _: False)
        self.cursor = self._top = Place()
        self.range_start: Place | None = None
        self.sought = self.empty = ""
        self.wants_side_by_side: bool | None = None
        self.wanted_path: str | None = None  # Where the cursor goes in the next document that has it.
        self._mark = mark
        self._shown: list[tuple[Place, Row]] | None = None
        self._kept_strip = lru_cache(_STRIPS_KEPT)(self._strip)
        self._look: object = None
        self._base = Style()
        self._is_painted = asyncio.Event()

    @property
    def is_side_by_side(self) -> bool:
        if self.wants_side_by_side is None:
            return self.size.width >= SIDE_BY_SIDE_FROM
        return self.wants_side_by_side

    def load(self, document: DiffDocument) -> None:
        """Show another document. The cursor stays on its file and its line, if the new one has them."""
        self.keeping_the_place(lambda: setattr(self, "document", document))

    def keeping_the_place(self, change: Callable[[], None] = lambda: None) -> None:
        """Make a change and lay out again, with the cursor on the same line and at the same height."""
        bookmark = None
        if self.document.files:
            bookmark = self.document.bookmark(self.cursor)
        rows_above = next((y for y, (place, _) in enumerate(self._shown or ()) if place == self.cursor), 0)
        change()
        if self.wanted_path and any(file.path == self.wanted_path for file in self.document.files):
            bookmark = Bookmark(self.wanted_path, None)
            rows_above = 0
            self.wanted_path = None
        self.document.set_layout(max(20, self.size.width - _GUTTER), self.is_side_by_side)
        self.cursor = Place()
        if bookmark:
            self.cursor = self.document.place_of(bookmark)
        self._top = self.cursor
        self.range_start = None
        if self.document.files:
            self._top = self._filling(self._moved(self.cursor, -rows_above))
        self.redraw()
        self.post_message(self.Moved())

    def on_resize(self) -> None:
        self.keeping_the_place()

    def redraw(self) -> None:
        if self.document.files:
            self._top = self.document.nearest(self._top)
            self.go_to(self.document.nearest(self.cursor))
        else:
            self._shown = None
            self.refresh()

    # The cursor.

    def _moved(self, place: Place, rows: int) -> Place:
        """Return the place that is this many rows below, or above if negative. It stops at the ends."""
        step = 1 if rows > 0 else -1
        passed = list(islice(self.document.walk(place, step), abs(rows) + 1))
        last_place, _ = passed[-1]
        return last_place

    def _filling(self, top: Place) -> Place:
        """Return this top, or an earlier one if rows would stay empty below it."""
        rows = max(0, self.size.height - 1)
        return self._moved(self._moved(top, rows), -rows)

    def go_to(self, place: Place, *, near_top: bool = False) -> None:
        """Move the cursor, and scroll as little as possible unless the place is to come `near_top`."""
        height = max(1, self.size.height)
        ahead = min(_ROWS_AHEAD, (height - 1) // 2)
        earliest_top = self._moved(self._moved(place, ahead), 1 - height)
        latest_top = max(self._moved(place, -ahead), Place(place.file))  # A heading may stand at the very top.
        if near_top:
            self._top = self._filling(latest_top)
        else:
            self._top = max(earliest_top, min(self._top, latest_top))
        if place != self.cursor:
            self.post_message(self.Moved())
        self.cursor = place
        self._shown = None
        self._is_painted.clear()
        self.refresh()

    @property
    def visible_files(self) -> list[int]:
        if not self.document.files:
            return []
        return list(dict.fromkeys(place.file for place, _ in self._rows))

    def shows_well(self, place: Place) -> bool:
        """Tell whether a place is on the screen, with room below it."""
        return any(each == place for each, _ in self._rows[: self.size.height * 2 // 3])

    def move(self, rows: int) -> None:
        if self.document.files:
            self.go_to(self._moved(self.cursor, rows))

    def scroll_rows(self, rows: int) -> None:
        if self.document.files:
            self._top = self._filling(self._moved(self._top, rows))
            self.move(rows)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(3)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and self.document.files and offset.y < len(self._rows):
            self.go_to(self._rows[offset.y][0])
            self.post_message(self.Activated())

    @property
    def selected(self) -> list[Item]:
        """The selection is the range within the cursor's file, or else the item under the cursor."""
        start = self.cursor
        if self.range_start and self.range_start.file == self.cursor.file:
            start = self.range_start
        first, last = sorted((start.item, self.cursor.item))
        return self.document.items(self.cursor.file)[first : last + 1]

    # Painting.

    @property
    def _rows(self) -> list[tuple[Place, Row]]:
        if self._shown is None and self.document.files:
            self._shown = list(islice(self.document.walk(self._top), self.size.height))
        elif self._shown is None:
            self._shown = [(Place(), row) for row in wrap([(self.empty, "muted")], max(8, self.size.width - _GUTTER))]
        return self._shown

    async def prepare_next_page(self) -> None:
        """Lay out and paint the next page while the user reads this one, a row at a time, so that no key waits."""
        await self._is_painted.wait()
        await asyncio.sleep(_PAINTING_SECONDS)
        document = self.document
        if not document.files or not self._rows:
            return
        place = self._rows[-1][0]
        for _ in range(self.size.height + _ROWS_AHEAD):
            this_and_next = list(islice(document.walk(document.nearest(place)), 2))
            place, row = this_and_next[-1]
            self._strip_of(row, _NO_MARK, _NO_MARK).render(self.app.console)  # A strip keeps its escape codes.
            await asyncio.sleep(0)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._is_painted.set()
        look = (app_of(self).palette, self.size.width, self.rich_style)
        if look != self._look:
            self._look = look
            self._kept_strip.cache_clear()
            self._base = look[2]
        if self.app.no_color:
            return super().render_lines(crop)
        return [self.render_line(y).crop(crop.x, crop.right) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        if y >= len(self._rows):
            return self._strip_of(BLANK, _NO_MARK, _NO_MARK)
        place, row = self._rows[y]
        if not self.document.files:
            return self._strip_of(row, _NO_MARK, _NO_MARK)
        start = self.cursor
        if self.range_start and self.range_start.file == self.cursor.file:
            start = self.range_start
        pointer = _NO_MARK
        if place == self.cursor:
            pointer = ("▶", "primary bold")
        elif min(start, self.cursor)[:2] <= place[:2] <= max(start, self.cursor)[:2]:
            pointer = ("┃", "primary bold")
        mark = self._mark(self.document.files[place.file], self.document.item_at(place))
        return self._strip_of(row, pointer, mark or _NO_MARK)

    def _strip_of(self, row: Row, pointer: Span, mark: Span) -> Strip:
        """Return the painted row, from the cache if it is there."""
        return self._kept_strip(row, pointer, mark, self.sought)

    def _strip(self, row: Row, pointer: Span, mark: Span, sought: str) -> Strip:
        style = app_of(self).palette.style
        base = self._base
        width = self.size.width
        fill = base + style(row.fill)
        spans: Sequence[Span] = row.spans
        if sought:
            found = re.finditer(re.escape(sought), row.text, re.IGNORECASE)
            matches = [range(*match.span()) for match in found]
            if matches:
                spans = marked(row.spans, matches, "warning reverse")
        segments = [Segment(part, base + style(names)) for part, names in (pointer, mark, *row.margin) if part]
        segments += [Segment(part, fill + style(names)) for part, names in spans if part]
        return LeanStrip(Segment.adjust_line_length(segments, width, fill), width)
