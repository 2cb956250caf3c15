"""A transcript of any length in one widget. Only the rows on the screen are ever laid out."""

from collections.abc import Awaitable, Callable
from itertools import islice

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from agentshell_core.model.events import Asked
from agentshell_core.model.transcript import Transcript

from ..base_app import app_of, bind_actions
from ..render.document import END, Document, PlacedRow, Position
from ..render.rows import BLANK, Row, Span, width_of, wrap
from .lean_strip import LeanStrip

Point = tuple[Position, int]
_STRIPS_KEPT = 300
_FOLD_MARKS = ("▸", "▾")


def _restyled(strip: Strip, start: int, end: int, style: Style) -> Strip:
    """Return the strip with a style laid over the cells from `start` to `end`."""
    middle = Strip(Segment.apply_style(strip.crop(start, end), post_style=style))
    return Strip.join([strip.crop(0, start), middle, strip.crop(end, strip.cell_length)])


class TranscriptView(Widget, can_focus=True):
    """This view scrolls, searches, folds and selects in a transcript. `top` is None while it follows the tail."""

    ALLOW_SELECT = False  # Textual selects by absolute rows, which nobody has counted.
    FOCUS_ON_CLICK = False  # The next keys are nearly always meant for the prompt.
    DEFAULT_CSS = "TranscriptView { height: 1fr; }"

    def __init__(self, transcript: Transcript | None = None, *, follow: bool = True) -> None:
        super().__init__()
        bind_actions(self, "pane")
        self.document = Document(transcript or Transcript())
        self.top: Position | None = None
        if not follow:
            self.top = Position()
        self.empty: list[Span] = []
        self.fill_outline: Callable[[], Awaitable[object]] | None = None  # It fetches the start of a long transcript.
        self._is_fetching = False
        self.sought = ""
        self._shows_a_request = False
        self._match: Position | None = None
        self._cursor: object = None
        self._selection: tuple[Point, Point] | None = None
        self._anchor: Point = (END, 0)
        self._base = Style()
        self._dragging: str | None = None
        self._lines: list[PlacedRow] | None = None
        self._thumb: int | None = None
        self._strips: dict[tuple[Row, bool], Strip] = {}
        self._painted_for: object = None

    def load(self, transcript: Transcript, *, follow: bool = False) -> None:
        self.document = Document(transcript)
        self.top = None
        if not follow:
            self.top = Position()
        self._selection = None
        self.redraw()

    def redraw(self) -> None:
        self._lines = None
        self.refresh()

    def on_resize(self) -> None:
        self._selection = None
        self.redraw()
        if self.lines and self.lines[0].position.block < self.document.transcript.outlined:
            self._fetch_all_soon()

    # The start of a long transcript.

    @property
    def is_being_read(self) -> bool:
        """Whether the user has scrolled away from the end, is searching, or has selected something."""
        return self.top is not None or bool(self.sought) or self._selection is not None

    def forget_layout(self) -> None:
        """Let go of all that was laid out, since the transcript has dropped some of its text."""
        self.document.presenter.forget_texts()
        self._lines = None

    async def fetch_all(self) -> None:
        """Have the whole transcript in this view, as a search needs. A failure is shown as a message."""
        if self.fill_outline and self.document.transcript.outlined:
            await app_of(self).guarded(self.fill_outline)
            self.redraw()

    def _fetch_all_soon(self) -> None:
        if self.document.transcript.outlined and not self._is_fetching:
            self._is_fetching = True
            self.run_worker(self._fetch_in_background())

    async def _fetch_in_background(self) -> None:
        await self.fetch_all()
        self._is_fetching = False

    # Laying out.

    @property
    def lines(self) -> list[PlacedRow]:
        if self._lines is None:
            self._lines = self._lay_out()
        return self._lines

    def _lay_out(self) -> list[PlacedRow]:
        """Return the lines on the screen, and place the scrollbar's thumb if there are more than fit."""
        document = self.document
        height = self.size.height
        document.width = max(8, self.size.width - 1)
        self._thumb = None
        if not document.transcript.blocks:
            return [PlacedRow(END, row) for span in self.empty for row in wrap([span], document.width)]
        if self.top is not None:
            lines = list(islice(document.lines(self.top), height + 1))
            if len(lines) > height:
                self._thumb = min(height - 2, int(document.fraction(lines[0].position) * height))
                return lines[:height]
        lines = list(islice(document.lines(END, -1), height + 1))
        if len(lines) > height:
            self._thumb = height - 1
        return lines[:height][::-1]

    def render_lines(self, crop: Region) -> list[Strip]:
        look = (app_of(self).palette, self.size.width, self.rich_style)
        if look != self._painted_for or len(self._strips) > _STRIPS_KEPT:
            self._painted_for = look
            self._strips = {}
        self._base = look[2]
        if self.styles.gutter != (0, 0, 0, 0) or self.app.no_color:
            return super().render_lines(crop)
        # With no frame or filter to add, Textual would only rebuild every strip that we have cached.
        return [self.render_line(y).crop(crop.x, crop.right) for y in crop.line_range]

    def _strip(self, row: Row, thumb: bool) -> Strip:
        strip = self._strips.get((row, thumb))
        if strip is None:
            style = app_of(self).palette.style
            width = max(0, self.size.width - 1)
            fill = self._base + style(row.fill)
            segments = [Segment(text, self._base + style(names)) for text, names in row.margin if text]
            segments += [Segment(text, fill + style(names)) for text, names in row.spans if text]
            bar = Segment("▐" if thumb else " ", self._base + style("muted"))
            strip = LeanStrip([*Segment.adjust_line_length(segments, width, fill), bar], width + 1)
            self._strips[row, thumb] = strip
        return strip

    def render_line(self, y: int) -> Strip:
        lines = self.lines
        has_thumb = y == self._thumb
        if y >= len(lines):
            return self._strip(BLANK, has_thumb)
        strip = self._strip(lines[y].row, has_thumb)
        if self.sought or self._selection or self._cursor is not None:
            return self._marked(strip, lines[y])
        return strip

    def _marked(self, strip: Strip, line: PlacedRow) -> Strip:
        """Return the strip with the fold cursor, the matches of a search and the selection marked in it."""
        style = app_of(self).palette.style
        is_under_cursor = self._cursor is not None and line.folds is self._cursor
        if is_under_cursor and line.row.text[:1] in _FOLD_MARKS and self.has_focus:
            strip = _restyled(strip, 0, strip.cell_length, style("reverse"))
        if self.sought:
            text = strip.text
            lowered = text.lower()
            sought = self.sought.lower()
            mark = "warning underline"
            if line.position == self._match:
                mark = "warning reverse"
            at = lowered.find(sought)
            while at >= 0:
                start = cell_len(text[:at])
                strip = _restyled(strip, start, start + cell_len(self.sought), style(mark))
                at = lowered.find(sought, at + 1)
        selected = self._selected(line)
        if selected:
            strip = _restyled(strip, *selected, style("reverse"))
        return strip

    # Scrolling.

    def _moved(self, start: Position, rows: int) -> Position:
        """Return the position that is this many rows below, or above if negative. It stops at the ends."""
        step = 1 if rows > 0 else -1
        passed = list(islice(self.document.lines(start, step), abs(rows) + 1))
        return passed[-1].position

    def scroll_rows(self, rows: int) -> None:
        if self.lines and self._thumb is not None:
            self.go_to(self._moved(self.lines[0].position, rows))

    def go_to(self, position: Position) -> None:
        """Put a row at the top, or follow the tail if it is on the last page."""
        if position != END:
            self._fetch_all_soon()  # The user is leaving the end, and may go on to the start.
        if position.block < self.document.transcript.outlined:
            self.top = position
            self.redraw()
            return
        below = sum(1 for _ in islice(self.document.lines(position), self.size.height + 1))
        if below > self.size.height:
            self.top = position
        else:
            self.top = None
        self.redraw()

    def show_request(self, asked: Asked | None) -> None:
        """Show a request from its start, however long it is. Once none waits, follow the tail again."""
        blocks = self.document.transcript.blocks
        places = (at for at in reversed(range(len(blocks))) if getattr(blocks[at], "asked", None) is asked)
        if asked and (self.top is None or self._shows_a_request):
            self.top = Position(next(places, 0))
            self._shows_a_request = True
            if self.top.block < self.document.transcript.outlined:
                self._fetch_all_soon()
        elif not asked and self._shows_a_request:
            self.top = None
            self._shows_a_request = False
        self.redraw()

    def bring_request_into_view(self, asked: Asked | None) -> bool:
        """Scroll to a request if no row of it is on the screen, and return whether that was needed."""
        blocks = self.document.transcript.blocks
        if any(getattr(blocks[line.position.block], "asked", None) is asked for line in self.lines):
            return False
        self.top = None
        self.show_request(asked)
        return True

    @property
    def has_more_below(self) -> bool:
        return self.top is not None and bool(self.lines) and self._thumb not in (None, self.size.height - 1)

    def _reveal(self, position: Position) -> None:
        """Bring a row that is off the screen to a third of the way down."""
        self.redraw()
        if all(line.position != position for line in self.lines):
            above = list(islice(self.document.lines(position, -1), self.size.height // 3 + 1))
            self.go_to(above[-1].position)

    def action_up(self) -> None:
        self.scroll_rows(-1)

    def action_down(self) -> None:
        self.scroll_rows(1)

    def action_page_up(self) -> None:
        self.scroll_rows(1 - max(2, self.size.height))

    def action_page_down(self) -> None:
        self.scroll_rows(max(2, self.size.height) - 1)

    def action_top(self) -> None:
        self.go_to(Position())

    def action_follow(self) -> None:
        self.go_to(END)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(3)

    # Searching and folding.

    def find(self, text: str, step: int = -1) -> bool:
        """Go to the next match, upwards by default, round the ends."""
        edge = END if step < 0 else Position(row=-1)
        start = edge
        if text == self.sought and self._match:
            start = self._match
        self.sought = text
        self._match = None
        if text:
            self._match = self.document.find(text, start, step) or self.document.find(text, edge, step)
        if self._match:
            self._reveal(self._match)
        else:
            self.redraw()
        return self._match is not None

    def unfold_all(self) -> None:
        presenter = self.document.presenter
        presenter.all_unfolded = not presenter.all_unfolded
        presenter.unfolded = {}
        self.redraw()

    def _toggle(self, block: object) -> None:
        header = next((line for line in self.lines if line.folds is block), None)
        presenter = self.document.presenter
        is_open = presenter.is_open(block)
        if header:  # What shows is what counts, since a block can be open by default.
            is_open = header.row.text.startswith("▾")
        presenter.unfolded[id(block)] = not is_open
        if self.lines:
            self.go_to(self.lines[0].position)

    def _move_cursor(self, step: int) -> None:
        """Move the cursor to the next header that folds, from where it is or else from the edge of the screen."""
        if not self.lines:
            return
        here = None
        if self._cursor is not None:
            here = next((line for line in self.lines if line.folds is self._cursor), None)
        if here:
            start = here
        elif step > 0:
            start = self.lines[0]
        else:
            start = self.lines[-1]
        for line in self.document.lines(start.position, step, holding="\0"):  # No text needs laying out for this.
            is_header = line.folds is not None and line.row.text[:1] in _FOLD_MARKS
            if is_header and not (here and line.folds is here.folds):
                self._cursor = line.folds
                self._reveal(line.position)
                return

    def action_previous_fold(self) -> None:
        self._fetch_all_soon()
        self._move_cursor(-1)

    def action_next_fold(self) -> None:
        self._move_cursor(1)

    def action_fold(self) -> None:
        if self._cursor is None:
            self._move_cursor(-1)
        if self._cursor is not None:
            self._toggle(self._cursor)

    # Selecting.

    def _selected(self, line: PlacedRow) -> tuple[int, int] | None:
        """Return the cells at which the selection starts and ends in a line, or None if the line is outside it."""
        if self._selection is None:
            return None
        (first, left), (last, right) = sorted(self._selection)
        if not first <= line.position <= last:
            return None
        start = width_of(line.row.margin)
        end = start + width_of(line.row.spans)
        if line.position == first:
            start = max(start, left)
        if line.position == last:
            end = min(end, right + 1)
        return start, max(start, end)

    @property
    def selected_text(self) -> str:
        if not self._selection:
            return ""
        first, _ = min(self._selection)
        parts: list[str] = []
        for line in self.document.lines(first):
            selected = self._selected(line)
            if selected is None:
                break
            if parts and not line.row.continues:
                parts.append("\n")
            whole = Strip([Segment(text) for text, _ in (*line.row.margin, *line.row.spans)])
            parts.append(whole.crop(*selected).text)
        return "".join(parts)

    def _point(self, event: events.MouseEvent) -> Point:
        offset = event.get_content_offset_capture(self)
        return self.lines[max(0, min(offset.y, len(self.lines) - 1))].position, max(0, offset.x)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.document.transcript.blocks and self.lines and event.button == 1:
            on_bar = event.get_content_offset_capture(self).x >= self.size.width - 1 and self._thumb is not None
            self._dragging = "bar" if on_bar else "text"
            self._anchor = self._point(event)
            self._selection = None
            self.capture_mouse()
            self._drag(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging:
            self._drag(event)

    def _drag(self, event: events.MouseEvent) -> None:
        y = event.get_content_offset_capture(self).y
        height = self.size.height
        if self._dragging == "bar":
            self.go_to(self.document.at_fraction(max(0, y) / max(1, height - 1)))
            return
        if y < 0:
            self.scroll_rows(-1)
        elif y >= height:
            self.scroll_rows(1)
        if self._selection or self._point(event) != self._anchor:
            self._selection = (self._anchor, self._point(event))
        self.refresh()

    def on_mouse_up(self) -> None:
        dragged = self._dragging
        self._dragging = None
        self.release_mouse()
        if dragged == "text" and self._selection:
            self.action_copy()
        elif dragged == "text":
            for line in self.lines:
                if line.position == self._anchor[0] and line.folds is not None:
                    self._toggle(line.folds)

    def action_copy(self) -> None:
        text = self.selected_text
        if text:
            app_of(self).copy(text, "the selection")
