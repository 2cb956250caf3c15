"""The tasks screen: every host's tasks, with those that need the user first."""

import contextlib
import os

from rich.text import Text
from textual.app import ComposeResult

from agentshell_core.client.link import HostClient
from agentshell_core.client.pull_requests import list_tasks
from agentshell_core.model import figures
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.scoreboard import standing_in_words
from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line, plural, tilde

from ..open_tasks import ListedTask
from ..render import pull_request_words, task_words
from ..render.rows import Span
from ..widgets.label import KeyBar, Label
from .base import Page, Table, column_widths

_WIDE = 110  # From this width on, there is room for a column that says where a task works.
_REDRAW_AGES_SECONDS = 20


class TasksScreen(Page):
    SCOPES = ("tasks",)
    DEFAULT_CSS = """
    TasksScreen Table { height: 1fr; padding-left: 1; overflow-x: hidden; }
    TasksScreen #detail { max-height: 9; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[ListedTask] = []
        self._title = Label(classes="title")
        self._host_problems = Label(classes="note")
        self._table = Table()
        self._detail = Label(id="detail", classes="framed")

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._host_problems
        yield self._table
        yield self._detail
        yield KeyBar("tasks")

    def on_mount(self) -> None:
        self.redraw()
        self.set_interval(_REDRAW_AGES_SECONDS, self.redraw)
        self.load("hosts", self._connect_and_refresh)

    async def _connect_and_refresh(self) -> None:
        await self.ui.tasks.connect_to_the_others()
        self.redraw()
        for client in list(self.ui.tasks.clients.values()):
            if client.view.link_problem is None:
                with contextlib.suppress(AgentShellError):  # The line about its host says why.
                    await list_tasks(client)

    def on_resize(self) -> None:
        self.redraw()

    def on_data_table_row_highlighted(self) -> None:
        self._show_detail()

    async def on_data_table_row_selected(self) -> None:
        await self.ui.perform("tasks.open")

    @property
    def chosen(self) -> ListedTask | None:
        """The task under the cursor."""
        if self._table.at >= len(self._rows):
            return None
        return self._rows[self._table.at]

    def redraw(self) -> None:
        """List the tasks anew. The cursor stays on its task when the order changes."""
        chosen = self.chosen
        self._rows = self.ui.tasks.listed()
        keys = [row.key for row in self._rows]
        cursor = max(0, min(self._table.at, len(keys) - 1))
        if chosen and chosen.key in keys:
            cursor = keys.index(chosen.key)
        self._show_title()
        self._show_host_problems()
        self._fill_table(cursor)
        self._show_detail()

    def _show_title(self) -> None:
        spans = [("Tasks", "bold"), (f"  {plural(len(self._rows), 'task')}", "muted")]
        waiting = [row for row in self._rows if row.task.state == "waiting"]
        if waiting:
            spans.append((f"  {len(waiting)} waiting for you", "warning bold"))
        self._title.show(spans)

    def _show_host_problems(self) -> None:
        problems = [
            f"{client.host or 'This machine'}: {client.view.link_problem}"
            for client in self.ui.tasks.clients.values()
            if client.view.link_problem
        ]
        self._host_problems.display = bool(problems)
        self._host_problems.show([("\n".join(problems), "warning")])

    def _fill_table(self, cursor: int) -> None:
        """Fill every column but the title first, since the title takes the room that they leave."""
        is_wide = self.app.size.width >= _WIDE
        names = ["State", "Agents", "Age", "Cost", "Best"]
        if self._is_any_behind:
            names.append("Behind")
        if is_wide:
            names.append("Where")
        header = [self.text((name, "")) for name in names]
        rows = [[self.text(fact) for fact in self._facts(row, is_wide)] for row in self._rows]

        room = max(12, self.app.size.width - sum(column_widths([header, *rows])) - 3)
        header.insert(1, self.text(("Title", "")))
        for row, cells in zip(self._rows, rows, strict=True):
            cells.insert(1, self._title_of(row, room, is_wide))
        self._table.fill(header, rows, cursor)

    @property
    def _is_any_behind(self) -> bool:
        return any(row.task.behind for row in self._rows)

    def _title_of(self, row: ListedTask, room: int, is_wide: bool) -> Text:
        is_on_screen = row.key == self.bench.key
        spans = [(row.task.title, "bold" if is_on_screen else "")]
        if row.client.host and not is_wide:
            spans.insert(0, (f"{row.client.host}: ", "muted"))
        title = self.text(*spans)
        title.truncate(room, overflow="ellipsis")
        return title

    def _is_blind(self, row: ListedTask) -> bool:
        bench = self.ui.tasks.bench_of(row.client, row.task.id)
        return bench is not None and bench.blind

    def _facts(self, row: ListedTask, is_wide: bool) -> list[Span]:
        """Return a task's cells, apart from its title."""
        task = row.task
        agents = " ".join(sorted(session.agent.partition(":")[0] for session in task.sessions))
        verdict, verdict_style = task_words.verdict(task, names_agent=not self._is_blind(row))
        if task.pull_request:  # From then on, the forge has the last word on the work.
            verdict = task.pull_request.headline
            verdict_style = pull_request_words.style(task.pull_request)
        facts = [
            task_words.state(task, is_reachable=row.client.view.link_problem is None),
            (one_line(agents, 26 if is_wide else 13), ""),
            (figures.age(task.created), "muted"),
            (task_words.cost(task), ""),
            (one_line(verdict, 28 if is_wide else 16), verdict_style),
        ]
        if self._is_any_behind:
            facts.append((task_words.behind(task), "warning" if task.behind else "muted"))
        if is_wide:
            place = describe_place(row.client, os.path.basename(task.cwd))
            facts.append((one_line(place, 24), "muted"))
        return facts

    def _show_detail(self) -> None:
        row = self.chosen
        if row is None:
            self._detail.border_title = None
            self._detail.show([("No task has had a prompt yet. Esc goes back to the panes.", "muted")])
            return
        task = row.task
        self._detail.border_title = self.text((f"{task.id} in {describe_place(row.client, task.cwd)}", ""))
        spans: list[Span] = [(task.title, "bold")]
        if task.branch:
            spans.append((f"  {standing_in_words(task.branch, task.target, task.behind)}", "muted"))
        if task.pull_request:
            spans.append((f"\nPull request {task.pull_request.in_words}", pull_request_words.style(task.pull_request)))
        if not self._is_blind(row):
            spans += _describe_sessions(task)
        self._detail.show(spans)


def _describe_sessions(task: TaskSummary) -> list[Span]:
    """Return a line for each of a task's agents, with its state or its request."""
    spans: list[Span] = []
    for session in task.sessions:
        agent_name = session.agent.partition(":")[0]
        spans.append((f"\n{one_line(session.agent, 24):<14} ", f"@{agent_name}"))
        if session.asked:
            spans += [("asks: ", "warning bold"), (session.asked.in_words, "")]
        elif session.state == "done":
            spans.append(((session.status or "ready").replace("_", " "), "muted"))
        else:
            spans.append((session.state, "muted"))
        if task.best and task.best.id == session.id:
            _, verdict_style = task_words.verdict(task)
            spans.append((f"  best: {task.best.verdict}", verdict_style))
    return spans


def describe_place(client: HostClient, folder: str) -> str:
    """Return a folder as the user would type it: `host:folder` if it is on another machine."""
    if client.host:
        return f"{client.host}:{folder}"
    return tilde(folder)
