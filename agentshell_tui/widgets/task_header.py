"""The top line: the project, its branch, the task's title and what the agents may do."""

import os

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..render.rows import Span, at_both_ends, joined, width_of
from .label import Label

_SHORTEST_NAME = 10  # The project's and the branch's name are not cut below this.


class TaskHeader(Label):
    """The header says where the user is on the left, and the task's settings on the right."""

    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        width = self.app.size.width - 2
        settings = self._settings()
        name_length = max(_SHORTEST_NAME, (width - width_of(settings)) // 4)
        title = (f"   {app_of(self).bench.title}", "")
        self.show(at_both_ends([*self._place(name_length), title], settings, width))

    def _place(self, name_length: int) -> list[Span]:
        """Name the project and its branch, and the machine if it is another."""
        bench = app_of(self).bench
        project = one_line(os.path.basename(bench.cwd) or bench.cwd, name_length)
        spans = [(project, "primary bold")]
        if bench.client.host:
            spans.append((f" on {one_line(bench.client.host, name_length)}", "primary!app.tasks"))
        if bench.branch is not None:
            spans.append((f" · {one_line(bench.branch, name_length) or 'no branch'}", "muted"))
        behind = bench.comparison.commits_behind(bench.comparison.standing)
        if behind:
            spans.append((f" ↓{behind}", "muted"))
        return spans

    def _settings(self) -> list[Span]:
        bench = app_of(self).bench
        parts: list[list[Span]] = []
        if bench.startup.demo:
            parts.append([("DEMO", "primary bold")])
        if bench.task.state.isolation == "off":
            parts.append([("no worktrees", "muted!main.isolation")])
        if bench.is_planning:
            parts.append([("plan first", "primary bold")])
        access = [("access ", "muted!app.rules"), (bench.policy.access, "bold!app.rules")]
        if bench.policy.sandbox:
            access.append((", sandbox", "muted!app.rules"))
        elif bench.policy.no_sandbox:
            access.append((", no sandbox", "muted!app.rules"))
        return joined([*parts, access])
