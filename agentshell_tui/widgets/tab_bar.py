"""The top line: every pane's state, hidden ones too, and the access level."""

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..render.rows import Span, width_of
from ..render.status import NEEDS_USER, status_of
from .label import Label


class TabBar(Label):
    """The tab bar has a tab for each pane on the left, and the task's settings on the right."""

    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        """Show the tabs with as much detail as there is room for."""
        summary = self._summary()
        for name_length, wordy in ((24, True), (24, False), (8, False), (0, False)):
            tabs = self._tabs(name_length, wordy)
            room = self.app.size.width - 2 - width_of(tabs + summary)
            if room >= 0:
                break
        self.show([*tabs, (" " * room, ""), *summary])

    def _summary(self) -> list[Span]:
        bench = app_of(self).bench
        summary: list[Span] = []
        if bench.startup.demo:
            summary.append(("DEMO  ", "warning bold"))
        if bench.client.host:
            summary.append((f"on {one_line(bench.client.host, 20)}  ", "primary bold!app.tasks"))
        access = f"access {bench.policy.access}"
        if bench.policy.sandbox:
            access += ", sandbox"
        elif bench.policy.no_sandbox:
            access += ", no sandbox"
        summary.append((access, "muted!app.rules"))
        if bench.task.state.isolation == "off":
            summary.append(("  shared tree", "warning!main.isolation"))
        return summary

    def _tabs(self, name_length: int, wordy: bool) -> list[Span]:
        bench = app_of(self).bench
        tabs: list[Span] = []
        for index, session in enumerate(bench.sessions):
            click = f"!screen.show({index})"
            status = status_of(session)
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
