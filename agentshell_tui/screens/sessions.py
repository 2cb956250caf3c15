"""The sessions screen: a searchable list of all agents' sessions, with a preview of the chosen one."""

import asyncio
from collections import Counter
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from agentshell_core.model import figures
from agentshell_core.model.commands.stored import ListSessions, ListWorkStatuses, ReadSession
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.text import one_line, plural, tilde
from agentshell_core.model.transcript import Transcript
from agentshell_core.model.work import WorkStatus

from ..render.status import STATUSES
from ..widgets.label import KeyBar, Label
from ..widgets.transcript_view import TranscriptView
from .base import Page, Table, column_widths

_FIRST_PAGE = 60  # So many sessions are fetched at first. The number doubles whenever the cursor nears the end.
_ROWS_BEFORE_THE_END = 5
_PREVIEW_BESIDE_FROM = 160  # From this width on, the preview stands beside the list.
_WIDE_LIST = 110
_TYPING_PAUSE_SECONDS = 0.08
_CURSOR_PAUSE_SECONDS = 0.05
_RANK_MARKS = {"picked": "★ ", "best": "☆ ", None: ""}


class SessionsScreen(Page):
    SCOPES = ("sessions", "pane")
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
        self.table = Table(focusable=False)
        self.preview = TranscriptView().add_class("framed")
        self.records: list[SessionRecord] = []
        self.searching = True
        self._work: dict[str, WorkStatus] = {}
        self._shows_all_projects = False
        self._agent_filter: str | None = None
        self._limit = _FIRST_PAGE
        self._previewed: SessionRecord | None = None

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._search
        yield Container(self.table, self.preview)
        yield KeyBar("sessions")

    def on_mount(self) -> None:
        self.reload()

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _PREVIEW_BESIDE_FROM, "wide")
        self._show_list()

    async def on_data_table_row_selected(self) -> None:
        await self.ui.perform("sessions.resume")

    @property
    def chosen(self) -> SessionRecord | None:
        """The session under the cursor."""
        if self.table.at >= len(self.records):
            return None
        return self.records[self.table.at]

    # Which sessions it lists.

    def on_input_changed(self) -> None:
        self._limit = _FIRST_PAGE
        self.reload(after=_TYPING_PAUSE_SECONDS)

    def toggle_all_projects(self) -> None:
        self._shows_all_projects = not self._shows_all_projects
        self._limit = _FIRST_PAGE
        self.reload()

    def filter_by_agent(self, name: str | None) -> None:
        self._agent_filter = name
        self._limit = _FIRST_PAGE
        self.reload()

    def replace_record(self, changed: SessionRecord) -> None:
        self.records = [changed if record.id == changed.id else record for record in self.records]
        self._show_list()

    def reload(self, after: float = 0) -> None:
        """Search again after some seconds. This cancels the search before it."""
        self.searching = True
        self.load("query", partial(self._load_records, after))

    async def _load_records(self, pause: float) -> None:
        """Fetch our own sessions first, and then the CLIs' too, which take longer to find."""
        await asyncio.sleep(pause)
        is_demo = self.ui.startup.demo
        try:
            own = await self._fetch(with_outside=False)
            if is_demo or self._limit == _FIRST_PAGE:  # A longer list must not shrink under the cursor meanwhile.
                self._take_records(own)
            if not is_demo:
                self._take_records(await self._fetch(with_outside=True))
        except AgentShellError as error:
            self.ui.complain(error)
        self.searching = False
        self._show_caption()

    async def _fetch(self, *, with_outside: bool) -> list[SessionRecord]:
        cwd = None if self._shows_all_projects else self.bench.cwd
        return await self.call(ListSessions(cwd, self._agent_filter, self._search.value, self._limit, with_outside))

    def _take_records(self, records: list[SessionRecord]) -> None:
        if records == self.records:
            return
        self.records = records
        is_new_search = self._limit == _FIRST_PAGE
        self._show_list(cursor=0 if is_new_search else None)
        self.load("work", self._load_work)

    async def _load_work(self) -> None:
        """Fetch what became of each session's work: whether it was picked, and whether it was applied."""
        with_work = [record for record in self.records if record.worktree or record.comparison]
        work = {}
        if with_work:
            work = await self.call(ListWorkStatuses(with_work))
        if work != self._work:
            self._work = work
            self._show_list()

    # What it shows.

    def _show_caption(self) -> None:
        count = plural(len(self.records), "session")
        if self.searching:
            count = "searching…"
        elif len(self.records) >= self._limit:
            count += "+"
        spans = [
            ("Sessions  ", "bold"),
            ("all projects" if self._shows_all_projects else "this project", "primary!sessions.scope"),
            (" · ", "muted"),
            (self._agent_filter or "all agents", "primary!sessions.agent"),
            (f" · {count}", "muted"),
        ]
        if any(work.rank for work in self._work.values()):
            spans.append(("  ★ picked ☆ best", "muted"))
        self._title.show(spans)
        if not self.records:
            self._previewed = None
            self.preview.empty = [(self._why_empty(), "muted")]
            self.preview.border_title = ""
            self.preview.load(Transcript())

    def _why_empty(self) -> str:
        if self.searching:
            return "Searching…"
        reason = "No sessions yet. Go back and send a prompt."
        if self._search.value or self._agent_filter:
            reason = "Nothing matches."
        if self._shows_all_projects:
            return reason
        return f"{reason} {self.key('sessions.scope')} shows all projects."

    def _show_list(self, cursor: int | None = None) -> None:
        width = self.size.width
        if self.has_class("wide"):
            width = width * 3 // 5
        is_wide = width >= _WIDE_LIST
        titles = ["Title", "Agent", "Model", "Age", "Turns", "Cost", "Status"]
        if self._work:
            titles.append("Work")
            if not is_wide:
                titles.remove("Model")
                titles.remove("Turns")

        group_sizes = Counter(record.comparison for record in self.records)
        header = [self.text((title, "")) for title in titles]
        rows = []
        for record in self.records:
            is_in_group = bool(record.comparison) and group_sizes[record.comparison] > 1
            cells = self._cells(record, is_in_group, is_wide)
            rows.append([cells[title] for title in titles])

        other_columns = sum(column_widths([row[1:] for row in [header, *rows]]))
        for row in rows:
            row[0].truncate(max(12, width - other_columns - 3), overflow="ellipsis", pad=True)
        self.table.fill(header, rows, cursor)
        self._show_caption()
        self._follow_cursor()

    def _cells(self, record: SessionRecord, is_in_group: bool, is_wide: bool) -> dict[str, Text]:
        """Return a session's cells, by the title of their column."""
        model = (record.model or figures.UNKNOWN).rpartition("/")[2].removeprefix("claude-")
        status = STATUSES[record.status].span if record.status else ("– outside", "muted")
        cells = {
            "Title": self.text(("≡ " if is_in_group else "", "muted"), (one_line(record.title), "")),
            "Agent": self.text((one_line(record.agent, 12), f"@{record.agent}")),
            "Model": self.text((one_line(model, 22 if is_wide else 9), "muted")),
            "Age": self.text((figures.age(record.updated), "")),
            "Turns": self.text((figures.tokens(record.turns), "")),
            "Cost": self.text((figures.dollars(record.cost), "")),
            "Status": self.text(status),
        }
        if self._work:
            cells["Work"] = self._work_cell(record)
        return cells

    def _work_cell(self, record: SessionRecord) -> Text:
        work = self._work.get(record.id, WorkStatus())
        rank = (_RANK_MARKS[work.rank], "warning")
        if work.fate == "unapplied":
            return self.text(rank, ("not applied", "warning"))
        return self.text(rank, (work.fate or work.rank or "", "success"))

    def on_data_table_row_highlighted(self) -> None:
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        """Preview the chosen session, and fetch more sessions if the cursor is near the end."""
        record = self.chosen
        if record and record != self._previewed:
            self._previewed = record
            self.load("preview", partial(self._show_preview, record))
        may_have_more = len(self.records) >= self._limit
        if may_have_more and self.table.at >= self._limit - _ROWS_BEFORE_THE_END:
            self._limit *= 2
            self.reload()

    async def _show_preview(self, record: SessionRecord) -> None:
        await asyncio.sleep(_CURSOR_PAUSE_SECONDS)  # A row that the cursor only passes is not read.
        self.preview.empty = []
        try:
            events = await self.call(ReadSession(record))
            self.preview.load(await asyncio.to_thread(Transcript.of, events))
        except AgentShellError as error:
            self.ui.complain(error)
        origin = record.origin or tilde(record.home or record.cwd)
        self.preview.border_title = self.text((one_line(f"{record.id} · {origin}"), ""))
        sought = self._search.value.strip()
        if sought:
            self.preview.find(sought, 1)
