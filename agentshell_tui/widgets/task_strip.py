"""Above the panes: a connection that is down, and the other tasks where there is no room for their sidebar."""

from collections import Counter

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..open_tasks import ListedTask
from ..render import task_words
from ..render.rows import Span, joined
from .label import Label
from .task_sidebar import other_tasks, state_of

_MAX_ROWS = 5


class TaskStrip(Label):
    """This strip counts the other tasks. Until the task on screen has had a prompt, there is room to name them."""

    DEFAULT_CSS = "TaskStrip { padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; display: none; }"

    def sync(self, *, shows_tasks: bool) -> None:
        app = app_of(self)
        others = other_tasks(app.tasks) if shows_tasks else []
        lines: list[list[Span]] = []
        problem = app.bench.client.view.link_problem
        if problem:
            lines.append([(f"✗ Not connected, so this is out of date. {one_line(problem, 300)}", "error bold")])
        if others:
            lines.append(self._counts(others))
        if app.bench.is_unused:
            lines += map(self._row, others[:_MAX_ROWS])
        self.display = bool(lines)
        self.show(joined(lines, ("\n", "")))

    def _counts(self, others: list[ListedTask]) -> list[Span]:
        states = Counter(state_of(row) for row in others)
        spans: list[Span] = [("Other tasks ", "muted!app.tasks")]
        for (state, style), count in states.items():
            symbol, _, words = state.partition(" ")
            spans.append((f" {symbol} {count} {words} ", f"{style}!app.tasks"))
        return [*spans, (f" {app_of(self).keymap.label('app.tasks')}", "key!app.tasks"), (" lists", "muted!app.tasks")]

    def _row(self, row: ListedTask) -> list[Span]:
        words, style = state_of(row)
        verdict = ""
        verdict_style = ""
        if row.task.best:
            verdict, verdict_style = task_words.verdict(row.task)
        title = one_line(row.task.title, max(20, self.app.size.width - 24 - len(verdict)))
        return [(f"  {words:<15}", f"{style}!app.tasks"), (f"{title}  ", "!app.tasks"), (verdict, verdict_style)]
