"""The agents screen: the open panes, and the agents that could have one."""

from textual.app import ComposeResult

from agentshell_core.model.agents import AgentInfo, feature_names
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..render.rows import Span
from ..render.status import status_of
from ..widgets.label import KeyBar, Label
from .base import Page, Table

AgentsRow = SessionView | AgentInfo | str
"""A row is an open pane, an agent, or the name of a line-up."""

_WIDE = 120  # From this width on, there is room to say what each agent can do.


class AgentsScreen(Page):
    SCOPES = ("agents",)
    DEFAULT_CSS = "AgentsScreen Table { height: 1fr; margin-top: 1; overflow-x: hidden; }"

    def __init__(self) -> None:
        super().__init__()
        self._table = Table()
        self._rows: list[AgentsRow] = []

    def compose(self) -> ComposeResult:
        yield Label(("Agents", "bold"), ("  Enter adds an agent, or goes to a pane", "muted"), classes="title")
        yield self._table
        yield KeyBar("agents")

    def on_mount(self) -> None:
        self.redraw()
        self.load("agents", self._refresh_agents)

    async def _refresh_agents(self) -> None:
        await self.bench.refresh_agents()
        self.redraw()

    @property
    def chosen(self) -> AgentsRow | None:
        """The row under the cursor."""
        if not self._rows:
            return None
        return self._rows[self._table.at]

    async def on_data_table_row_selected(self) -> None:
        chosen = self.chosen
        if isinstance(chosen, SessionView):
            self.bench.select(chosen.id)
            self.go_back()
        else:
            await self.ui.perform("agents.add")

    def redraw(self) -> None:
        bench = self.bench
        chosen = self.chosen
        installed = [agent for agent in bench.agents if agent.is_installed]
        installed.sort(key=lambda agent: agent.is_scripted)
        missing = [agent for agent in bench.agents if not agent.is_installed]
        self._rows = [*bench.sessions, *installed, *bench.startup.config.lineups, *missing]

        header = [self.text((title, "")) for title in ("", "Agent", "State", "")]
        rows = [[self.text(cell) for cell in self._cells(number, row)] for number, row in enumerate(self._rows, 1)]
        cursor = self._rows.index(chosen) if chosen in self._rows else None
        self._table.fill(header, rows, cursor)

    def _cells(self, number: int, row: AgentsRow) -> list[Span]:
        if isinstance(row, SessionView):
            return self._pane_cells(number, row)
        if isinstance(row, AgentInfo):
            return self._agent_cells(row)
        members = one_line(", ".join(self.bench.startup.config.lineups[row]))
        return [("add", "muted"), (row, "bold"), ("line-up", "muted"), (members, "")]

    def _pane_cells(self, number: int, session: SessionView) -> list[Span]:
        bench = self.bench
        name = (one_line(bench.name_of(session), 30), bench.accent(session))
        targeting = ("☑ gets prompts", "") if bench.is_targeted(session) else ("☐ left out", "muted")
        return [(f"pane {number}", "bold"), name, status_of(session).span, targeting]

    def _agent_cells(self, agent: AgentInfo) -> list[Span]:
        name = (agent.name, f"@{agent.name}")
        if not agent.is_installed:
            return [("", ""), name, ("✗ missing", "muted"), (agent.fix, "muted")]
        about = agent.label
        if not agent.tested_version:
            about += " (unverified)"
        if self.app.size.width >= _WIDE:
            about = f"{about:<14} {', '.join(feature_names(agent))}"
        return [("add", "muted"), name, ("✓ installed", "success"), (about, "")]
