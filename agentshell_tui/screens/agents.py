"""F2: the open panes, and the agents that could have one."""

from textual.app import ComposeResult

from agentshell_core.model.agents import AgentInfo, feature_names
from agentshell_core.model.commands.live import AddSession
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..keys import bindings
from ..render.rows import Span
from ..render.status import status_of
from ..widgets.label import KeyBar, Label
from . import session_actions
from .base import Page, Table
from .pickers import pick_model

_WIDE = 120  # From here on there is room to say what each agent can do.


class AgentsScreen(Page):
    SCOPES = ("agents",)
    BINDINGS = bindings("agents")
    DEFAULT_CSS = "AgentsScreen Table { height: 1fr; margin-top: 1; overflow-x: hidden; }"

    def __init__(self) -> None:
        super().__init__()
        self._table = Table()
        self._rows: list[SessionView | AgentInfo | str] = []

    def compose(self) -> ComposeResult:
        yield Label(("Agents", "bold"), ("  Enter adds an agent, or goes to a pane", "muted"), classes="title")
        yield from (self._table, KeyBar("agents"))

    def on_mount(self) -> None:
        self.redraw()
        self.load("agents", self._look_again)

    async def _look_again(self) -> None:
        await self.bench.refresh_agents()
        self.redraw()

    def _cells(self, number: int, item: SessionView | AgentInfo | str) -> list[Span]:
        bench = self.bench
        if isinstance(item, SessionView):
            gets = ("☑ gets prompts", "") if bench.is_targeted(item) else ("☐ left out", "muted")
            name = (one_line(bench.name_of(item), 30), bench.accent(item))
            return [(f"pane {number}", "bold"), name, status_of(item).span, gets]
        if isinstance(item, str):
            members = one_line(", ".join(bench.startup.config.lineups[item]))
            return [("add", "muted"), (item, "bold"), ("line-up", "muted"), (members, "")]
        if item.is_installed:
            about = item.label + ("" if item.tested_version else " (unverified)")
            about = f"{about:<14} {', '.join(feature_names(item))}" if self.app.size.width >= _WIDE else about
            return [("add", "muted"), (item.name, f"@{item.name}"), ("✓ installed", "success"), (about, "")]
        return [("", ""), (item.name, f"@{item.name}"), ("✗ missing", "muted"), (item.fix, "muted")]

    def redraw(self) -> None:
        bench, cursor = self.bench, self._chosen
        usable = sorted((agent for agent in bench.agents if agent.is_installed), key=lambda agent: agent.is_scripted)
        missing = [agent for agent in bench.agents if not agent.is_installed]
        self._rows = [*bench.sessions, *usable, *bench.startup.config.lineups, *missing]
        rows = [[self.text(cell) for cell in self._cells(number, item)] for number, item in enumerate(self._rows, 1)]
        header = [self.text((title, "")) for title in ("", "Agent", "State", "")]
        self._table.fill(header, rows, self._rows.index(cursor) if cursor in self._rows else None)

    @property
    def _chosen(self) -> SessionView | AgentInfo | str | None:
        return self._rows[self._table.at] if self._rows else None

    def on_data_table_row_selected(self) -> None:
        if isinstance(session := self._chosen, SessionView):
            self.bench.select(session.id)
            self.action_back()
        else:
            self.action_add()

    def action_add(self) -> None:
        item = self._chosen
        spec = item.label if isinstance(item, SessionView) else item.name if isinstance(item, AgentInfo) else item
        self.attempt(session_actions.add(self, spec or ""))

    def action_model(self) -> None:
        if isinstance(item := self._chosen, SessionView):
            self.attempt(session_actions.set_model(self, item))
        elif isinstance(item, AgentInfo):
            self.attempt(self._add_with_model(item))

    async def _add_with_model(self, agent: AgentInfo) -> None:
        if (model := await pick_model(self, agent.name)) is not None:
            await self.call(AddSession(self.bench.task.id, f"{agent.name}:{model}"))

    def action_target(self) -> None:
        if isinstance(session := self._chosen, SessionView):
            self.bench.set_targeted(session.id, not self.bench.is_targeted(session))

    def action_close(self) -> None:
        if isinstance(session := self._chosen, SessionView):
            self.attempt(session_actions.close(self, session))
