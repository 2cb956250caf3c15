"""The MCP servers of all agents."""

import shlex

from textual.app import ComposeResult

from agentshell_core.model.commands.agents import AddMcpServer, ListMcpServers, RemoveMcpServer
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.mcp import MCPServerSpec
from agentshell_core.model.text import one_line

from ..keys import bindings
from ..widgets.label import KeyBar, Label
from .base import Page, Table
from .dialogs import Choose, Enter, ask

_FORMAT = """A name, then a command or a URL. Variables go before a command, and headers after a URL:

  notes TOKEN=abc python server.py
  docs https://example.com/mcp 'Authorization=Bearer abc'\
"""


def read_server(line: str) -> MCPServerSpec:
    try:
        name, first, *others = shlex.split(line)
    except ValueError:
        raise UsageError("Give a name, then a command or a URL, and close any quotes.") from None
    if "://" in first.partition("=")[0]:
        if not all("=" in each for each in others):
            raise UsageError("A header is NAME=VALUE.")
        return MCPServerSpec(name, url=first, headers=dict(each.split("=", 1) for each in others))
    words, env = [first, *others], {}
    while words and "=" in words[0]:
        variable, _, env[variable] = words.pop(0).partition("=")
    return MCPServerSpec(name, words[0] if words else None, words[1:], env)


class McpScreen(Page):
    SCOPES = ("mcp",)
    BINDINGS = bindings("mcp")
    DEFAULT_CSS = "McpScreen Table { height: 1fr; } McpScreen .note { margin: 1 0; }"

    def __init__(self) -> None:
        super().__init__()
        self._table = Table()
        self._note = Label(classes="note")
        self._agents: list[str] = []
        self._servers: list[tuple[str, MCPServerSpec]] = []

    def compose(self) -> ComposeResult:
        yield from (Label(("MCP servers", "bold"), classes="title"), self._note, self._table, KeyBar("mcp"))

    def on_mount(self) -> None:
        self._agents = [agent.name for agent in self.bench.installed if agent.has_mcp]
        self.load("servers", self._load)

    async def _load(self) -> None:
        listed = await self.call(ListMcpServers())
        self._servers = [(each.agent, server) for each in listed for server in each.servers]
        problems = [(f"\n✗ {each.error}", "error") for each in listed if each.error]
        about = "Changes go into each CLI's own settings, and reach a pane when it restarts."
        self._note.show(
            [(about if self._servers else f"No servers yet. {self.key('mcp.add')} adds one.", "muted"), *problems]
        )
        rows = [
            [
                self.text((agent, f"@{agent}")),
                self.text((one_line(server.name), "bold")),
                self.text((one_line(server.summary()), "")),
            ]
            for agent, server in self._servers
        ]
        self._table.fill([self.text((title, "")) for title in ("Agent", "Name", "Server")], rows)

    def _report(self, outcomes: dict[str, str | None], done: str) -> None:
        if changed := [name for name, error in outcomes.items() if not error]:
            self.notify(f"{done} {', '.join(changed)}.")
        for error in filter(None, outcomes.values()):
            self.ui.complain(AgentShellError(error))
        if self.is_attached:
            self.load("servers", self._load)

    def action_add(self) -> None:
        async def add() -> None:
            if line := await ask(self, Enter("Add an MCP server", body=_FORMAT)):
                (server := read_server(line)).check()
                choices = [
                    ("All agents that support it", self._agents),
                    *((each, [each]) for each in self._agents),
                ]
                if (agents := await ask(self, Choose(f"Add {server.name} to", choices))) is not None:
                    self._report(await self.call(AddMcpServer(server, agents)), f"Added {server.name} to")

        self.attempt(add())

    def action_remove(self) -> None:
        async def remove(agent: str, name: str) -> None:
            choices = [(f"From {agent}", [agent]), ("From all agents that have it", [])]
            if (agents := await ask(self, Choose(f"Remove {name}", choices))) is not None:
                self._report(await self.call(RemoveMcpServer(name, agents)), f"Removed {name} from")

        if self._servers:
            agent, server = self._servers[self._table.at]
            self.attempt(remove(agent, server.name))
