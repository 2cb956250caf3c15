"""Arranges the panes, and paces their repaints so that typing stays quick."""

import asyncio
import math
import time

from textual.containers import Container

from agentshell_core.model.views import SessionView

from .pane import Pane

MIN_WIDTH, MIN_HEIGHT = 39, 12
FRAME = 1 / 25
YIELD_TO_KEY = 0.03


def columns_for(count: int, width: int, height: int) -> int | None:
    """Side by side if they fit, then a grid. None means tabs."""
    rows = math.ceil(count / max(1, width // MIN_WIDTH))
    return math.ceil(count / rows) if rows == 1 or height // rows >= MIN_HEIGHT else None


class PaneGrid(Container):
    DEFAULT_CSS = "PaneGrid { layout: grid; height: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.panes: list[Pane] = []
        self._by_session: dict[str, Pane] = {}
        self.current: Pane | None = None
        self.zoomed = False
        self._stale: dict[Pane, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._not_before = self._painted = 0.0

    def sync(self, sessions: list[SessionView], current: SessionView | None) -> None:
        known = {pane.session: pane for pane in self.panes}
        panes = [known.pop(session) if session in known else self._open(session) for session in sessions]
        for pane in known.values():
            self._stale.pop(pane, None)
            pane.remove()
        if panes != self.panes:
            self.panes, self._by_session = panes, {pane.session.id: pane for pane in panes}
            self.sort_children(key=lambda child: panes.index(child) if child in panes else -1)
        self.current = self._by_session[current.id] if current else None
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
        count, size = len(self.panes), self.size if self.size.width else self.app.size
        columns = None if self.zoomed or not count else columns_for(count, size.width, size.height)
        self.styles.grid_size_columns = columns or 1
        for pane in self.panes:
            pane.display = columns is not None or pane is self.current
            span = 1 + -count % columns if columns and pane is self.panes[-1] else 1
            if pane.styles.column_span != span:
                pane.styles.column_span = span

    def note_output(self, session_id: str) -> None:
        pane = self._by_session.get(session_id)
        if pane and pane not in self._stale:
            pane.heard_at = time.monotonic()
            self._stale[pane] = None
            self._schedule()

    def yield_to_key(self) -> None:
        self._not_before = max(self._not_before, time.monotonic() + YIELD_TO_KEY)

    def _schedule(self) -> None:
        if self._timer is None and self._stale:
            self._timer = asyncio.get_running_loop().call_later(
                max(0, self._not_before - time.monotonic()), self._paint
            )

    def _paint(self) -> None:
        """One pane a frame, so that no frame is long."""
        self._timer = None
        if self._stale and self.is_attached:
            if time.monotonic() >= self._not_before or time.monotonic() - self._painted > 0.25:
                del self._stale[pane := next(iter(self._stale))]
                self._painted = time.monotonic()
                self._not_before = self._painted + FRAME / min(2, 1 + len(self._stale))
                pane.view.redraw()
                pane.tick()
            self._schedule()
