"""F3: the sessions of all agents. A newer query cancels the one before it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from agentshell_core.model import figures
from agentshell_core.model.commands.stored import (
    DeleteSession,
    ListGroup,
    ListSessions,
    ListWorkStatuses,
    NativeCommand,
    ReadSession,
    RenameSession,
)
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.options import Options
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.text import one_line, plural, tilde
from agentshell_core.model.transcript import Transcript
from agentshell_core.model.work import WorkStatus

from ..keys import bindings
from ..render.status import STATUSES
from ..widgets.label import KeyBar, Label
from ..widgets.transcript_view import TranscriptView
from .base import Page, Table
from .dialogs import Choose, Enter, ask, confirm
from .pickers import pick_agent
from .resuming import resume

PAGE = 60


class SessionsScreen(Page):
    SCOPES = ("sessions", "pane")
    BINDINGS = bindings("sessions", priority=True)
    DEFAULT_CSS = """
    SessionsScreen Container { height: 1fr; }
    SessionsScreen Table { height: 1fr; overflow-x: hidden; }
    SessionsScreen.wide Container { layout: horizontal; }
    SessionsScreen.wide Table { width: 3fr; }
    SessionsScreen.wide TranscriptView { width: 2fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._search = Input(placeholder="Search titles and contents")
        self._table = Table(focusable=False)
        self._preview = TranscriptView().add_class("framed")
        self.records: list[SessionRecord] = []
        self._work: dict[str, WorkStatus] = {}
        self._everywhere = False
        self._agent: str | None = None
        self._limit = PAGE
        self._previewed: SessionRecord | None = None
        self.searching = True

    def compose(self) -> ComposeResult:
        yield from (self._title, self._search, Container(self._table, self._preview), KeyBar("sessions"))

    def on_mount(self) -> None:
        self._query()

    def on_resize(self) -> None:
        self.set_class(self.size.width >= 160, "wide")
        self._show()

    def on_input_changed(self) -> None:
        self._limit = PAGE
        self._query(pause=0.08)

    def _query(self, pause: float = 0) -> None:
        self.searching = True
        self.load("query", partial(self._load, pause))

    async def _load(self, pause: float) -> None:
        """Our own sessions first, since those of the CLIs take longer to find."""
        await asyncio.sleep(pause)
        cwd = None if self._everywhere else self.bench.cwd
        for outside in (False,) if self.ui.startup.demo else (False, True):
            try:
                found = await self.call(ListSessions(cwd, self._agent, self._search.value, self._limit, outside))
            except AgentShellError as error:
                self.ui.complain(error)
                break
            if found != self.records and (outside or self._limit == PAGE or self.ui.startup.demo):
                self.records = found
                self._show(None if self._limit > PAGE else 0)
                self.load("work", self._load_work)
        self.searching = False
        self._caption()

    async def _load_work(self) -> None:
        with_work = [each for each in self.records if each.worktree or each.comparison]
        if (work := await self.call(ListWorkStatuses(with_work)) if with_work else {}) != self._work:
            self._work = work
            self._show()

    def _work_cell(self, record: SessionRecord) -> Text:
        work = self._work.get(record.id, WorkStatus())
        rank = {"picked": "★ ", "best": "☆ ", None: ""}[work.rank]
        fate = "not applied" if work.fate == "unapplied" else work.fate or work.rank or ""
        return self.text((rank, "warning"), (fate, "warning" if work.fate == "unapplied" else "success"))

    def _caption(self) -> None:
        count = plural(len(self.records), "session") + ("+" if len(self.records) >= self._limit else "")
        scope = ("all projects" if self._everywhere else "this project", "primary!screen.scope")
        agent = (self._agent or "all agents", "primary!screen.agent")
        self._title.show(
            [
                ("Sessions  ", "bold"),
                scope,
                (" · ", "muted"),
                agent,
                (f" · {'searching…' if self.searching else count}", "muted"),
                ("  ★ picked ☆ best" * any(each.rank for each in self._work.values()), "muted"),
            ]
        )
        if not self.records:
            wider = "" if self._everywhere else f" {self.key('sessions.scope')} shows all projects."
            words = (
                "Nothing matches."
                if self._search.value or self._agent
                else "No sessions yet. Go back and send a prompt."
            )
            self._preview.empty, self._previewed = [("Searching…" if self.searching else words + wider, "muted")], None
            self._preview.border_title = ""
            self._preview.load(Transcript())

    def _cells(self, record: SessionRecord, grouped: bool, model_width: int) -> list[Text]:
        model = (record.model or figures.UNKNOWN).rpartition("/")[2].removeprefix("claude-")
        return [
            self.text(("≡ " if grouped and record.comparison else "", "muted"), (one_line(record.title), "")),
            self.text((one_line(record.agent, 12), f"@{record.agent}")),
            self.text((one_line(model, model_width), "muted")),
            self.text((figures.age(record.updated), "")),
            self.text((figures.tokens(record.turns), "")),
            self.text((figures.dollars(record.cost), "")),
            self.text(STATUSES[record.status].span if record.status else ("– outside", "muted")),
        ]

    def _show(self, cursor: int | None = None) -> None:
        width = self.size.width * 3 // 5 if self.has_class("wide") else self.size.width
        groups = Counter(each.comparison for each in self.records)
        header = [self.text((title, "")) for title in ("Title", "Agent", "Model", "Age", "Turns", "Cost", "Status")]
        rows = [self._cells(each, groups[each.comparison] > 1, 22 if width >= 110 else 9) for each in self.records]
        if self._work:  # In a narrow window it takes the place of the model and the turns.
            header.append(self.text(("Work", "")))
            for record, row in zip(self.records, rows, strict=True):
                row.append(self._work_cell(record))
            for row in [header, *rows] if width < 110 else []:
                del row[4], row[2]
        taken = sum(max(cell.cell_len for cell in column) + 2 for column in list(zip(header, *rows, strict=True))[1:])
        for row in rows:
            row[0].truncate(max(12, width - taken - 3), overflow="ellipsis", pad=True)
        self._table.fill(header, rows, cursor)
        self._caption()
        self.on_data_table_row_highlighted()

    @property
    def _chosen(self) -> SessionRecord | None:
        return self.records[self._table.at] if self._table.at < len(self.records) else None

    def on_data_table_row_highlighted(self) -> None:
        if (record := self._chosen) and record != self._previewed:
            self._previewed = record
            self.load("preview", partial(self._show_preview, record))
        if self._table.at >= self._limit - 5 and len(self.records) >= self._limit:
            self._limit *= 2
            self._query()

    async def _show_preview(self, record: SessionRecord) -> None:
        await asyncio.sleep(0.05)  # Not for every row that the cursor passes.
        try:
            self._preview.empty = []
            self._preview.load(await asyncio.to_thread(Transcript.of, await self.call(ReadSession(record))))
        except AgentShellError as error:
            self.ui.complain(error)
        self._preview.border_title = self.text(
            (one_line(f"{record.id} · {record.origin or tilde(record.home or record.cwd)}"), "")
        )
        if self._search.value.strip():
            self._preview.find(self._search.value.strip(), 1)

    def action_up(self) -> None:
        if self._preview.has_focus:
            self._preview.action_up()
        else:
            self._table.action_cursor_up()

    def action_down(self) -> None:
        if self._preview.has_focus:
            self._preview.action_down()
        else:
            self._table.action_cursor_down()

    def action_scope(self) -> None:
        self._everywhere, self._limit = not self._everywhere, PAGE
        self._query()

    def action_agent(self) -> None:
        self.attempt(self._choose_agent())

    async def _choose_agent(self) -> None:
        choices = [([(agent.name, f"@{agent.name}")], agent.name) for agent in self.bench.agents]
        if (name := await ask(self, Choose("Show the sessions of", [("All agents", ""), *choices]))) is not None:
            self._agent, self._limit = name or None, PAGE
            self._query()

    def _on_record(self, flow: Callable[[SessionRecord], Awaitable[None]]) -> None:
        if record := self._chosen:
            self.attempt(flow(record))

    async def _resume(self, record: SessionRecord, *, fork: bool = False, hand_over: bool = False) -> None:
        spec, agent = None, self.bench.agent_named(record.agent)
        if hand_over and not (spec := await pick_agent(self, "Continue with", "It gets the transcript so far.")):
            return
        retold = bool(spec) or (fork and agent is not None and "fork" not in agent.options)
        if await resume(self, record, Options(fork=fork or hand_over, from_transcript=retold), spec):
            self.ui.go_home()

    def on_data_table_row_selected(self) -> None:
        self.action_resume()

    def action_resume(self) -> None:
        self._on_record(self._resume)

    def action_fork(self) -> None:
        self._on_record(partial(self._resume, fork=True))

    def action_hand_over(self) -> None:
        self._on_record(partial(self._resume, hand_over=True))

    def action_rename(self) -> None:
        async def rename(record: SessionRecord) -> None:
            if title := await ask(self, Enter("Rename", record.title)):
                renamed = await self.call(RenameSession(record, title))
                self.records = [renamed if each.id == record.id else each for each in self.records]
                self._show()

        self._on_record(rename)

    def action_delete(self) -> None:
        async def delete(record: SessionRecord) -> None:
            body = f"{record.title}\n\nThis cannot be undone. The CLI's own copy stays, but is no longer listed."
            if await confirm(self, "Delete this session?", body, "Delete it"):
                await self.call(DeleteSession(record))
                self._query()

        self._on_record(delete)

    def action_command(self) -> None:
        async def copy(record: SessionRecord) -> None:
            if not (command := await self.call(NativeCommand(record))):
                raise UsageError(f"agentshell knows no command that opens this session in {record.agent}.")
            self.ui.copy(command, command)

        self._on_record(copy)

    def action_export(self) -> None:
        self._on_record(self._export)

    async def _export(self, record: SessionRecord) -> None:
        from .export import export

        group = await self.call(ListGroup(record))
        choices = [("This session", [record]), (f"All {len(group)} that ran together", group)]
        if records := [record] if len(group) == 1 else await ask(self, Choose("Export", choices)):
            await export(self, [each.id for each in records], record.comparison if len(records) > 1 else None)
