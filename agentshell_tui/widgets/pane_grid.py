"""Arranges the panes, and paces their repaints so that typing stays quick."""

import asyncio
import math
import time

from textual.message import Message

from agentshell_core.model.views import SessionView

from .backdrop import Backdrop
from .pane import Pane

MIN_WIDTH = 39
MIN_HEIGHT = 12
FRAME = 1 / 25
YIELD_TO_KEY = 0.03


def columns_for(count: int, width: int, height: int) -> int | None:
    """Return the number of columns: side by side if the panes fit, and else a grid. None means tabs."""
    rows = math.ceil(count / max(1, width // MIN_WIDTH))
    if rows == 1 or height // rows >= MIN_HEIGHT:
        return math.ceil(count / rows)
    return None


class PaneGrid(Backdrop):
    """The grid holds a pane for each session, and repaints those whose agents have said something."""

    DEFAULT_CSS = "PaneGrid { layout: grid; height: 1fr; }"

    class Rearranged(Message):
        """The panes have gone from all being in view to one at a time, or back."""

    def __init__(self) -> None:
        super().__init__()
        self.panes: list[Pane] = []
        self._by_session: dict[str, Pane] = {}
        self.current: Pane | None = None
        self.zoomed = False
        self.hides_panes = False
        self._stale: dict[Pane, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._not_before = self._painted = 0.0

    def sync(self, sessions: list[SessionView], current: SessionView | None) -> None:
        """Open, close and order the panes to match the sessions, and bring each up to date."""
        unused = {pane.session: pane for pane in self.panes}
        panes: list[Pane] = []
        for session in sessions:
            if session in unused:
                panes.append(unused.pop(session))
            else:
                panes.append(self._open(session))
        for pane in unused.values():
            self._stale.pop(pane, None)
            pane.remove()
        if panes != self.panes:
            self.panes = panes
            self._by_session = {pane.session.id: pane for pane in panes}
            self.sort_children(key=lambda child: panes.index(child) if child in panes else -1)
        self.current = None
        if current:
            self.current = self._by_session[current.id]
        self._arrange()
        for number, pane in enumerate(panes, 1):
            pane.sync(number, pane is self.current and len(panes) > 1)

    def _open(self, session: SessionView) -> Pane:
        pane = Pane(session)
        self.mount(pane)
        return pane

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        count = len(self.panes)
        size = self.size
        if not size.width:  # It has not been laid out yet.
            size = self.app.size
        columns = None
        if count and not self.zoomed:
            columns = columns_for(count, size.width, size.height)
        self.styles.grid_size_columns = columns or 1
        hides_panes = columns is None and count > 1
        if hides_panes != self.hides_panes:
            self.hides_panes = hides_panes
            self.post_message(self.Rearranged())
        for pane in self.panes:
            pane.display = columns is not None or pane is self.current
            span = 1
            if columns and pane is self.panes[-1]:
                empty_cells = -count % columns
                span += empty_cells
            if pane.styles.column_span != span:
                pane.styles.column_span = span

    def note_output(self, session_id: str) -> None:
        """Have a session's pane repainted soon."""
        pane = self._by_session.get(session_id)
        if pane and pane not in self._stale:
            pane.heard_at = time.monotonic()
            self._stale[pane] = None
            self._schedule()

    def yield_to_key(self) -> None:
        """Put off the next repaint, so that a key is echoed first."""
        self._not_before = max(self._not_before, time.monotonic() + YIELD_TO_KEY)

    def _schedule(self) -> None:
        if self._timer is None and self._stale:
            delay = max(0, self._not_before - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(delay, self._paint)

    def _paint(self) -> None:
        """Repaint the pane that has waited longest. There is one pane a frame, so that no frame is long."""
        self._timer = None
        if self._stale and self.is_attached:
            if time.monotonic() >= self._not_before or time.monotonic() - self._painted > 0.25:
                pane = next(iter(self._stale))
                del self._stale[pane]
                self._painted = time.monotonic()
                self._not_before = self._painted + FRAME / min(2, 1 + len(self._stale))
                pane.view.redraw()
                pane.tick()
            self._schedule()
