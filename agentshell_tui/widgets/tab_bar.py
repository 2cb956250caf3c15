"""The line of tabs, which shows every pane's state while some are hidden."""

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..render.rows import Span, width_of
from ..render.status import NEEDS_USER
from .label import Label


class TabBar(Label):
    """The tab bar has a tab for each pane."""

    DEFAULT_CSS = "TabBar { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; display: none; }"

    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        """Show the tabs with as much detail as there is room for."""
        for name_length, wordy in ((24, True), (24, False), (8, False), (0, False)):
            tabs = self._tabs(name_length, wordy)
            if width_of(tabs) <= self.app.size.width:
                break
        self.show(tabs)

    def _tabs(self, name_length: int, wordy: bool) -> list[Span]:
        bench = app_of(self).bench
        tabs: list[Span] = []
        for index, session in enumerate(bench.sessions):
            click = f"!screen.show({index})"
            status = bench.status_of(session)
            mark = ""
            if session is bench.current:
                mark = "underline bold"
            name = str(index + 1)
            if name_length:
                name += f" {one_line(bench.name_of(session), name_length)}"
            words = status.symbol
            if wordy or (name_length > 8 and status is NEEDS_USER):
                words += f" {status.words}"
            tabs += [(name, f"{bench.accent(session)} {mark}{click}"), (f" {words}  ", f"{status.style}{click}")]
        return tabs
