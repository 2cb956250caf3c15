"""F2: the open panes, and the agents that could have one."""

from textual.app import ComposeResult

from agentshell_core import planning
from agentshell_core.agents.adapter import Agent
from agentshell_core.text import one_line

from ..keys import bindings
from ..seat import Seat
from ..widgets.label import KeyBar, Label
from . import pane_actions
from .base import Page, Table
from .pickers import pick_model


class AgentsScreen(Page):
    SCOPES = ("agents",)
    BINDINGS = bindings("agents")
    DEFAULT_CSS = "AgentsScreen Table { height: 1fr; margin-top: 1; overflow-x: hidden; }"

    def __init__(self) -> None:
        super().__init__()
        self._table = Table()
        self._rows: list[Seat | Agent | str] = []

    def compose(self) -> ComposeResult:
        yield Label(("Agents", "bold"), ("  Enter adds an agent, or goes to a pane", "muted"), classes="title")
        yield from (self._table, KeyBar("agents"))

    def on_mount(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        bench = self.ui.bench
        config, cursor = bench.catalog.config, self._chosen
        agents = config.all_agents()
        usable = [*planning.installed(agents), agents["demo"]]
        self._rows = [*bench.seats, *usable, *config.lineups, *(each for each in agents.values() if each not in usable)]
        rows = []
        for number, item in enumerate(self._rows, 1):
            if isinstance(item, Seat):
                gets = ("☑ gets prompts", "") if item.targeted else ("☐ left out", "muted")
                cells = [(f"pane {number}", "bold"), (one_line(item.name, 30), item.accent), item.state, gets]
            elif isinstance(item, str):
                cells = [
                    ("add", "muted"),
                    (item, "bold"),
                    ("line-up", "muted"),
                    (one_line(", ".join(config.lineups[item])), ""),
                ]
            elif item in usable:
                about = item.adapter.label + ("" if item.adapter.tested_version else " (unverified)")
                cells = [("add", "muted"), (item.name, f"@{item.name}"), ("✓ installed", "success"), (about, "")]
            else:
                fix = planning.absence(item, planning.environment(item))[1]
                cells = [("", ""), (item.name, f"@{item.name}"), ("✗ missing", "muted"), (fix, "muted")]
            rows.append([self.text(cell) for cell in cells])
        header = [self.text((title, "")) for title in ("", "Agent", "State", "")]
        self._table.fill(header, rows, self._rows.index(cursor) if cursor in self._rows else None)

    @property
    def _chosen(self) -> Seat | Agent | str | None:
        return self._rows[self._table.at] if self._rows else None

    def on_data_table_row_selected(self) -> None:
        if isinstance(seat := self._chosen, Seat):
            self.ui.main.select(seat)
            self.action_back()
        else:
            self.action_add()

    def action_add(self) -> None:
        item = self._chosen
        spec = item.session.label if isinstance(item, Seat) else item.name if isinstance(item, Agent) else item
        self.attempt(pane_actions.add(self, spec or ""))

    def action_model(self) -> None:
        if isinstance(item := self._chosen, Seat):
            self.attempt(pane_actions.set_model(self, item))
        elif isinstance(item, Agent):
            self.attempt(self._add_with_model(item))

    async def _add_with_model(self, agent: Agent) -> None:
        if (model := await pick_model(self, agent)) is not None:
            self.ui.bench.add(self.ui.bench.new_session(f"{agent.name}:{model}"))

    def action_target(self) -> None:
        if isinstance(seat := self._chosen, Seat):
            seat.targeted = not seat.targeted
            self.ui.bench.changed()

    def action_close(self) -> None:
        if isinstance(seat := self._chosen, Seat):
            self.attempt(pane_actions.close(self, seat))
