"""The list of tasks that stands beside the panes on a wide screen."""

import os
import time

from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..open_tasks import ListedTask, OpenTasks
from ..render import pull_request_words, task_words
from ..render.rows import Span, clipped, joined
from .label import Label, styled

SIDEBAR_FROM = 150  # Columns. Three panes still fit beside it.
_WIDTH = 32
_TEXT_WIDTH = _WIDTH - 5  # Without the frame, the mark of the task on screen, and a margin.
_LINES_PER_TASK = 3
_RECENT_SECONDS = 24 * 3600  # Tasks that ended earlier are only in the full list.


def other_tasks(tasks: OpenTasks) -> list[ListedTask]:
    """Return the tasks off screen that the main screen mentions, with those that need the user first."""
    recent = time.time() - _RECENT_SECONDS
    return [row for row in tasks.off_screen() if row.task.is_at_work or row.task.updated > recent]


def state_of(row: ListedTask) -> Span:
    return task_words.state(row.task, is_reachable=row.client.view.link_problem is None)


class TaskSidebar(Label):
    """The sidebar lists the tasks, newest first, so that a row keeps its place. A click on one shows it."""

    DEFAULT_CSS = f"""
    TaskSidebar {{
        width: {_WIDTH}; height: 1fr; display: none; text-wrap: nowrap;
        border: round $panel; border-title-color: $text-muted; border-subtitle-align: left;
    }}
    """

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[ListedTask] = []
        self.border_title = "Tasks"

    def on_resize(self) -> None:
        self.sync()

    def sync(self) -> None:
        app = app_of(self)
        others = other_tasks(app.tasks)
        self.display = bool(others) and app.size.width >= SIDEBAR_FROM
        if not self.display:
            return
        room_for_others = max(1, ((self.size.height or app.size.height) + 1) // _LINES_PER_TASK - 1)
        on_screen = [row for row in app.tasks.listed() if row.key == app.bench.key]
        self.rows = sorted([*on_screen, *others[:room_for_others]], key=lambda row: -row.task.created)
        entries = [self._entry(index, row) for index, row in enumerate(self.rows)]
        if not on_screen:  # A task is listed only from its first prompt on.
            entries.insert(0, _lines([(app.bench.title, "bold")], [("○ no prompt yet", "muted")], is_on_screen=True))
        self.show(joined(entries, ("\n\n", "")))

        left_out = len(others) - room_for_others
        hint = f" lists {left_out} more" if left_out > 0 else " lists them"
        self.border_subtitle = styled(self, [(app.keymap.label("app.tasks"), "key"), (hint, "muted")])

    def _entry(self, index: int, row: ListedTask) -> list[Span]:
        """Give a task's title, and below it its state, its pull request, and its project if that is another."""
        bench = app_of(self).bench
        task = row.task
        is_on_screen = row.key == bench.key
        facts = [[state_of(row)]]
        if task.pull_request:
            facts.append([(f"#{task.pull_request.number}", pull_request_words.style(task.pull_request))])
        if row.client is not bench.client or task.cwd != bench.cwd:
            place = ":".join(filter(None, [row.client.host, os.path.basename(task.cwd)]))
            facts.append([(one_line(place), "muted")])
        title = [(one_line(task.title), "bold" if is_on_screen else "")]
        spans = _lines(title, joined(facts), is_on_screen=is_on_screen)
        return [(text, f"{style}!screen.show_task({index})") for text, style in spans]


def _lines(title: list[Span], facts: list[Span], *, is_on_screen: bool) -> list[Span]:
    mark = ("▌ " if is_on_screen else "  ", "primary")
    return [mark, *clipped(title, _TEXT_WIDTH).spans, ("\n", ""), mark, *clipped(facts, _TEXT_WIDTH).spans]
