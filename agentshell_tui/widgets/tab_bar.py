"""The top line: every pane's state, hidden ones too, and the access level."""

from agentshell_core.text import one_line

from ..render.rows import Span, width_of
from ..seat import Seat
from .label import Label, app_of


class TabBar(Label):
    _current: Seat | None = None

    def sync(self, current: Seat | None) -> None:
        self._current = current
        self.on_resize()

    def on_resize(self) -> None:
        self.show(self._spans())

    def _spans(self) -> list[Span]:
        bench = app_of(self).bench
        status: list[Span] = [("DEMO  ", "warning bold")] if app_of(self).startup.demo else []
        status.append((f"access {bench.policy.access}", "muted!app.rules"))
        if not bench.isolation:
            status.append(("  shared tree", "warning!screen.isolation"))
        for length, wordy in ((24, True), (24, False), (8, False), (0, False)):  # As much as there is room for.
            tabs: list[Span] = []
            for number, seat in enumerate(bench.seats):
                click, (state, style) = f"!screen.show({number})", seat.state
                mark = "underline bold" if seat is self._current else ""
                name = f"{number + 1} {one_line(seat.name, length)}" if length else str(number + 1)
                words = state if wordy or (length > 8 and state[0] == "?") else state[0]
                tabs += [(name, f"{seat.accent} {mark}{click}"), (f" {words}  ", f"{style}{click}")]
            if (room := self.app.size.width - 2 - width_of(tabs + status)) >= 0:
                break
        return [*tabs, (" " * room, ""), *status]
