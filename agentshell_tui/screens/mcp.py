"""The MCP screen: the MCP servers of all agents."""

from typing import NamedTuple

from textual.app import ComposeResult

from agentshell_core.model.commands.agents import ListMcpServers
from agentshell_core.model.mcp import MCPServerSpec
from agentshell_core.model.text import one_line

from ..widgets.label import KeyBar, Label
from .base import Page, Table


class ServerRow(NamedTuple):
    agent: str
    server: MCPServerSpec


class McpScreen(Page):
    SCOPES = ("mcp",)
    DEFAULT_CSS = "McpScreen Table { height: 1fr; } McpScreen .note { margin: 1 0; }"

    def __init__(self) -> None:
        super().__init__()
        self._table = Table()
        self._note = Label(classes="note")
        self._rows: list[ServerRow] = []

    def compose(self) -> ComposeResult:
        yield Label(("MCP servers", "bold"), classes="title")
        yield self._note
        yield self._table
        yield KeyBar("mcp")

    def on_mount(self) -> None:
        self.reload()

    @property
    def chosen(self) -> ServerRow | None:
        """The server under the cursor."""
        if not self._rows:
            return None
        return self._rows[self._table.at]

    def reload(self) -> None:
        self.load("servers", self._load_servers)

    async def _load_servers(self) -> None:
        listings = await self.call(ListMcpServers())
        self._rows = [ServerRow(listing.agent, server) for listing in listings for server in listing.servers]

        note = "Changes go into each CLI's own settings, and reach a pane when it restarts."
        if not self._rows:
            note = f"No servers yet. {self.key('mcp.add')} adds one."
        problems = [(f"\n✗ {listing.error}", "error") for listing in listings if listing.error]
        self._note.show([(note, "muted"), *problems])

        header = [self.text((title, "")) for title in ("Agent", "Name", "Server")]
        rows = []
        for agent, server in self._rows:
            cells = [(agent, f"@{agent}"), (one_line(server.name), "bold"), (one_line(server.summary()), "")]
            rows.append([self.text(cell) for cell in cells])
        self._table.fill(header, rows)
