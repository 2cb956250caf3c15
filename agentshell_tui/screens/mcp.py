"""The MCP screen: a row for each server, with the agents that have it."""

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from agentshell_core.model.commands.agents import AgentServers, ListMcpServers
from agentshell_core.model.mcp import MCPServerSpec
from agentshell_core.model.text import one_line, plural

from ..render.rows import Span
from ..widgets.fact_panel import Line, fact
from ..widgets.label import KeyBar, Label
from .base import COLUMN_GAP
from .dashboard import Cell, Dashboard

_LEAST_ROOM_FOR_NAMES = 18
_WHAT_IT_IS = "An MCP server gives an agent more tools, such as a database or your issue tracker."
_WHERE_IT_GOES = "Changes go into each CLI's own settings, and reach a pane when it restarts."


class McpScreen(Dashboard):
    SCOPES = ("mcp",)
    DEFAULT_CSS = "McpScreen.beside Table { min-height: 100%; }"

    def __init__(self) -> None:
        super().__init__()
        self._listings: list[AgentServers] | None = None  # None until they have been read.
        self._names: list[str] = []  # In the order of the table's rows.

    def compose(self) -> ComposeResult:
        yield Label(("MCP servers", "bold"), classes="title")
        yield self.verdict
        yield Container(Vertical(self.table, id="list"), self.details, id="body")
        yield KeyBar("mcp")

    def on_mount(self) -> None:
        self.table.border_title = "Servers"
        self.verdict.show([("● Reading the agents' settings…", "primary bold")])
        self.reload()

    @property
    def chosen(self) -> str | None:
        """The name of the server under the cursor."""
        if not self._names:
            return None
        return self._names[self.table.at]

    def definitions(self, name: str) -> dict[str, MCPServerSpec]:
        """Return a server as each agent that has it defines it, by agent."""
        listings = self._listings or []
        return {listing.agent: server for listing in listings for server in listing.servers if server.name == name}

    def reload(self) -> None:
        self.load("servers", self._load_servers)

    async def _load_servers(self) -> None:
        self._listings = await self.call(ListMcpServers())
        self.redraw()

    def redraw(self) -> None:
        listings = self._listings
        if listings is None:
            return
        chosen = self.chosen
        self._names = sorted({server.name for listing in listings for server in listing.servers})
        header = ["server", *(listing.agent for listing in listings)]
        rows = [self._row(name, listings) for name in self._names]
        self.fill_table(header, rows, self._names.index(chosen) if chosen in self._names else None)
        self.verdict.show(self._verdict_on(listings))
        self.show_details()

    def _row(self, name: str, listings: list[AgentServers]) -> list[Cell]:
        having = self.definitions(name)
        room = self.room_in_table - sum(len(listing.agent) + COLUMN_GAP for listing in listings)
        cells: list[Cell] = [[(one_line(name, max(_LEAST_ROOM_FOR_NAMES, room)), "bold")]]
        for listing in listings:
            if listing.error:
                cells.append([("?", "error")])
            elif listing.agent in having:
                cells.append([("✓", "success")])
            else:
                cells.append([("·", "muted")])
        return cells

    def _verdict_on(self, listings: list[AgentServers]) -> list[Span]:
        """Say how many servers there are, and whose settings cannot be read."""
        if not listings:
            return [("○ No installed agent takes MCP servers", "bold")]
        spans: list[Span] = [("○ No servers yet", "bold")]
        if self._names:
            equipped = sum(bool(listing.servers) for listing in listings)
            whose = f"  in {equipped} of {plural(len(listings), 'agent')}"
            spans = [(f"● {plural(len(self._names), 'server')}", "bold"), (whose, "muted")]
        return spans + [(f"\n✗ {one_line(listing.error, 300)}", "error") for listing in listings if listing.error]

    def show_details(self) -> None:
        name = self.chosen
        if name is None:
            adding = Line([(self.key("mcp.add"), "key!mcp.add"), (" adds one, to one agent or to all.", "")])
            lines = [Line([(_WHAT_IT_IS, "")]), adding]
        else:
            lines = self._definition_lines(name)
        title = (one_line(name), "bold") if name else ("Add a server", "muted")
        self.details.fill([title], [*lines, Line(), Line([(_WHERE_IT_GOES, "muted")])])

    def _definition_lines(self, name: str) -> list[Line]:
        """Return each way in which the server is defined, with the agents that have it so."""
        agents_by_summary: dict[str, list[str]] = {}
        definitions = self.definitions(name)
        for agent, server in definitions.items():
            agents_by_summary.setdefault(one_line(server.summary(), 1000), []).append(agent)
        lines = []
        if len(agents_by_summary) > 1:
            lines.append(Line([("The agents have different servers under this name.", "bold")]))
        for summary, agents in agents_by_summary.items():
            lines.append(fact("URL" if definitions[agents[0]].url else "Command", (summary, "")))
            lines.append(fact("In", (", ".join(agents), "")))
        lacking = [each.agent for each in self._listings or [] if each.agent not in definitions and not each.error]
        if lacking:
            lines.append(fact("Not in", (", ".join(lacking), "muted")))
        return lines
