"""The task list: every host's tasks, with those that need the user first."""

import contextlib
import os
from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from agentshell_core.client.link import HostClient
from agentshell_core.model import figures
from agentshell_core.model.commands.host import ListTasks, Release, StopTask
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.text import one_line, plural, tilde

from ..keys import bindings
from ..open_tasks import Listed
from ..render import task_words
from ..render.rows import Span
from ..widgets.label import KeyBar, Label
from . import switching
from .base import Page, Table
from .dialogs import Enter, ask, confirm

_WIDE = 110  # From here on there is room for a column that says where.
_AGE_SECONDS = 20


class TasksScreen(Page):
    SCOPES = ("tasks",)
    BINDINGS = bindings("tasks", priority=True)
    DEFAULT_CSS = """
    TasksScreen Table { height: 1fr; padding-left: 1; overflow-x: hidden; }
    TasksScreen #detail { max-height: 9; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Listed] = []
        self._title, self._hosts = Label(classes="title"), Label(classes="note")
        self._table, self._detail = Table(), Label(id="detail", classes="framed")

    def compose(self) -> ComposeResult:
        yield from (self._title, self._hosts, self._table, self._detail, KeyBar("tasks"))

    def on_mount(self) -> None:
        self.redraw()
        self.set_interval(_AGE_SECONDS, self.redraw)
        self.load("hosts", self._connect_and_refresh)

    async def _connect_and_refresh(self) -> None:
        await self.ui.tasks.connect_to_the_others()
        self.redraw()
        for client in list(self.ui.tasks.clients.values()):
            if client.view.link_problem is None:
                with contextlib.suppress(AgentShellError):  # The line about its host says why.
                    await client.call(ListTasks())

    def on_resize(self) -> None:
        self.redraw()

    def on_data_table_row_highlighted(self) -> None:
        self._show_detail()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    @property
    def _chosen(self) -> Listed | None:
        return self._rows[self._table.at] if self._table.at < len(self._rows) else None

    # What it shows.

    def redraw(self) -> None:
        """The cursor stays on its task when the order changes."""
        tasks, before = self.ui.tasks, self._chosen
        self._rows = tasks.listed()
        keys = [row.key for row in self._rows]
        cursor = keys.index(before.key) if before and before.key in keys else min(self._table.at, len(keys) - 1)
        waiting = sum(row.task.state == "waiting" for row in self._rows)
        needs = (f"  {waiting} waiting for you" if waiting else "", "warning bold")
        self._title.show([("Tasks", "bold"), (f"  {plural(len(self._rows), 'task')}", "muted"), needs])
        problems = [
            f"{client.host or 'This machine'}: {problem}"
            for client in tasks.clients.values()
            if (problem := client.view.link_problem)
        ]
        self._hosts.display = bool(problems)
        self._hosts.show([("\n".join(problems), "warning")])
        self._table.fill(*self._header_and_cells(), cursor=max(0, cursor))
        self._show_detail()

    def _header_and_cells(self) -> tuple[list[Text], list[list[Text]]]:
        """The title takes the room that the other columns leave."""
        is_wide = self.app.size.width >= _WIDE
        names = ["Agents", "Age", "Cost", "Best", *(["Where"] if is_wide else [])]
        states, facts = [self._state(row) for row in self._rows], [self._facts(row, is_wide) for row in self._rows]
        others = [[(name, "") for name in ("State", *names)], *([a, *b] for a, b in zip(states, facts, strict=True))]
        taken = sum(max(self.text(span).cell_len for span in column) + 2 for column in zip(*others, strict=True))
        room = max(12, self.app.size.width - taken - 3)
        cells = [
            [self.text(state), self._title_of(row, room, is_wide), *map(self.text, own_facts)]
            for row, state, own_facts in zip(self._rows, states, facts, strict=True)
        ]
        return [self.text((name, "")) for name in ("State", "Title", *names)], cells

    def _state(self, row: Listed) -> Span:
        return task_words.state(row.task, is_reachable=row.client.view.link_problem is None)

    def _title_of(self, row: Listed, room: int, is_wide: bool) -> Text:
        host = f"{row.client.host}: " if row.client.host and not is_wide else ""
        title = self.text((host, "muted"), (row.task.title, "bold" if row.key == self.bench.key else ""))
        title.truncate(room, overflow="ellipsis")
        return title

    def _is_blind(self, row: Listed) -> bool:
        bench = self.ui.tasks.bench_of(row.client, row.task.id)
        return bench is not None and bench.blind

    def _facts(self, row: Listed, is_wide: bool) -> list[Span]:
        task = row.task
        agents = " ".join(sorted(session.agent.partition(":")[0] for session in task.sessions))
        verdict, style = task_words.verdict(task, names_agent=not self._is_blind(row))
        facts = [(one_line(agents, 26 if is_wide else 13), ""), (figures.age(task.created), "muted")]
        facts += [(task_words.cost(task), ""), (one_line(verdict, 28 if is_wide else 16), style)]
        place = _place(row.client, os.path.basename(task.cwd))
        return [*facts, (one_line(place, 24), "muted")] if is_wide else facts

    def _show_detail(self) -> None:
        row = self._chosen
        if row is None:
            self._detail.border_title = None
            self._detail.show([("No task has had a prompt yet. Esc goes back to the panes.", "muted")])
            return
        task = row.task
        self._detail.border_title = self.text((f"{task.id} in {_place(row.client, task.cwd)}", ""))
        spans: list[Span] = [(task.title, "bold")]
        for session in [] if self._is_blind(row) else task.sessions:
            spans.append((f"\n{one_line(session.agent, 24):<14} ", f"@{session.agent.partition(':')[0]}"))
            if session.asked:
                spans += [("asks: ", "warning bold"), (session.asked.in_words, "")]
            elif session.state == "done":
                spans.append(((session.status or "ready").replace("_", " "), "muted"))
            else:
                spans.append((session.state, "muted"))
            if task.best and task.best.id == session.id:
                spans.append((f"  best: {task.best.verdict}", task_words.verdict(task)[1]))
        self._detail.show(spans)

    # Actions.

    def action_open(self) -> None:
        if row := self._chosen:
            self.attempt(self._open(row))

    async def _open(self, row: Listed) -> None:
        ui = self.ui
        ui.show_task(await ui.tasks.open(row.client, row.task.id))

    def action_new(self) -> None:
        self.attempt(switching.start_task(self.ui))

    def action_elsewhere(self) -> None:
        self.attempt(self._start_elsewhere())

    async def _start_elsewhere(self) -> None:
        ui, body = self.ui, "A folder on this machine, or host:folder for another."
        if place := await ask(self, Enter("New task in", _place(self.bench.client, self.bench.cwd), body)):
            await switching.start_task(ui, place)

    def action_request(self) -> None:
        ui = self.ui
        ui.go_home()
        ui.call_later(partial(ui.run_action, "request", ui.screen_stack[0]))

    def action_stop(self) -> None:
        if (row := self._chosen) and row.task.is_at_work:
            self.attempt(self._stop(row))

    async def _stop(self, row: Listed) -> None:
        ui = self.ui
        if await confirm(self, "Stop this task?", f"{row.task.title}\nWhat it has done so far is kept.", "Stop it"):
            bench = await ui.tasks.open(row.client, row.task.id)
            ui.take_back(bench, await row.client.call(StopTask(row.task.id)))

    def action_close(self) -> None:
        if row := self._chosen:
            self.attempt(self._close(row))

    async def _close(self, row: Listed) -> None:
        ui = self.ui
        if row.task.is_at_work:
            raise UsageError(f"This task is still at work. {self.key('tasks.stop')} stops it.")
        bench = ui.tasks.bench_of(row.client, row.task.id)
        if bench is ui.bench:
            others = [each for each in ui.tasks.benches if each is not bench]
            following = others[-1] if others else await ui.tasks.start_another(bench.client, bench.cwd, like=bench)
            ui.show_task(following, goes_home=False)
        if bench:
            ui.take_back(ui.bench, [bench.draft] if bench.draft else [])
            await ui.tasks.let_go(bench, unlist=True)
        else:
            await row.client.call(Release(row.task.id, unlist=True))
        ui.notify(f"Closed. Its sessions stay under {ui.keymap.label('app.sessions')}.", timeout=3)


def _place(client: HostClient, folder: str) -> str:
    return f"{client.host}:{folder}" if client.host else tilde(folder)
