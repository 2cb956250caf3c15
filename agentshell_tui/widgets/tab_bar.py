"""The top line: every pane's state, hidden ones too, and the access level."""

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..render.rows import Span, width_of
from ..render.status import NEEDS_USER, status_of
from .label import Label


class TabBar(Label):
    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        bench = app_of(self).bench
        summary: list[Span] = [("DEMO  ", "warning bold")] if bench.startup.demo else []
        if bench.client.host:
            summary.append((f"on {one_line(bench.client.host, 20)}  ", "primary bold!app.tasks"))
        summary.append((f"access {bench.policy.access}{', sandbox' * bench.policy.sandbox}", "muted!app.rules"))
        if bench.task.state.isolation == "off":
            summary.append(("  shared tree", "warning!main.isolation"))
        for name_length, wordy in ((24, True), (24, False), (8, False), (0, False)):  # As much as there is room for.
            tabs = self._tabs(name_length, wordy)
            if (room := self.app.size.width - 2 - width_of(tabs + summary)) >= 0:
                break
        self.show([*tabs, (" " * room, ""), *summary])

    def _tabs(self, name_length: int, wordy: bool) -> list[Span]:
        bench = app_of(self).bench
        tabs: list[Span] = []
        for index, session in enumerate(bench.sessions):
            click, status = f"!screen.show({index})", status_of(session)
            mark = "underline bold" if session is bench.current else ""
            name = f"{index + 1} {one_line(bench.name_of(session), name_length)}" if name_length else str(index + 1)
            has_room_for_words = wordy or (name_length > 8 and status is NEEDS_USER)
            words = status.span[0] if has_room_for_words else status.symbol
            tabs += [(name, f"{bench.accent(session)} {mark}{click}"), (f" {words}  ", f"{status.style}{click}")]
        return tabs
