"""The actions of the MCP screen: adding and removing servers."""

import shlex

from agentshell_core.model.commands.agents import AddMcpServer, RemoveMcpServer
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.mcp import MCPServerSpec

from ..action_types import MOVING, Action, ActionGroup
from ..render.rows import Span
from ..screens.dialogs import ChoiceDialog, LineDialog, ask
from ..screens.mcp import McpScreen

_FORMAT = """A name, then a command or a URL. Variables go before a command, and headers after a URL:

  notes TOKEN=abc python server.py
  docs https://example.com/mcp 'Authorization=Bearer abc'\
"""


def parse_server(line: str) -> MCPServerSpec:
    """Read a server from one line, in the format that the dialog explains."""
    try:
        name, first, *others = shlex.split(line)
    except ValueError:
        raise UsageError("Give a name, then a command or a URL, and close any quotes.") from None

    is_url = "://" in first.partition("=")[0]  # A variable's value may hold a URL too.
    if is_url:
        if not all("=" in header for header in others):
            raise UsageError("A header is NAME=VALUE.")
        return MCPServerSpec(name, url=first, headers=dict(header.split("=", 1) for header in others))

    words = [first, *others]
    variables = {}
    while words and "=" in words[0]:
        variable, _, value = words.pop(0).partition("=")
        variables[variable] = value
    command = words[0] if words else None
    return MCPServerSpec(name, command, words[1:], variables)


def no_server(screen: McpScreen) -> str | None:
    if screen.chosen is None:
        return "There is no server in the list."
    return None


async def _ask_for_server(screen: McpScreen) -> MCPServerSpec | None:
    """Ask until the line is well formed or the user gives up. A malformed line stays in the field, below its fault."""
    line: str | None = ""
    body: list[Span] = [(_FORMAT, "")]
    while line := await ask(screen, LineDialog("Add an MCP server", line or "", body)):
        try:
            server = parse_server(line)
            server.check()
        except UsageError as error:
            body = [(_FORMAT, ""), (f"\n\n{error}", "warning")]
        else:
            return server
    return None


async def add(screen: McpScreen) -> None:
    server = await _ask_for_server(screen)
    if server is None:
        return
    able = [agent.name for agent in screen.bench.installed if agent.has_mcp]
    choices = [("All agents that support it", able)]
    choices += [(agent, [agent]) for agent in able]
    agents = await ask(screen, ChoiceDialog(f"Add {server.name} to", choices))
    if agents is not None:
        errors = await screen.call(AddMcpServer(server, agents))
        _report(screen, errors, f"Added {server.name} to")


def remove(screen: McpScreen) -> None:
    if screen.chosen:
        screen.ui.attempt(_ask_and_remove(screen, screen.chosen))


async def _ask_and_remove(screen: McpScreen, name: str) -> None:
    having = list(screen.definitions(name))
    choices = [(f"From {agent}", [agent]) for agent in having]
    if len(having) > 1:
        choices.append(("From all agents that have it", having))
    agents = await ask(screen, ChoiceDialog(f"Remove {name}", choices))
    if agents is not None:
        errors = await screen.call(RemoveMcpServer(name, agents))
        _report(screen, errors, f"Removed {name} from")


def _report(screen: McpScreen, error_by_agent: dict[str, str | None], what_was_done: str) -> None:
    """Say which agents were changed and which failed, and list the servers anew."""
    changed = [agent for agent, error in error_by_agent.items() if not error]
    if changed:
        screen.notify(f"{what_was_done} {', '.join(changed)}.")
    for error in error_by_agent.values():
        if error:
            screen.ui.complain(AgentShellError(error))
    if screen.is_attached:
        screen.reload()


ACTIONS = ActionGroup(
    McpScreen,
    "MCP servers",
    [
        Action("back", "escape", "Go back", McpScreen.go_back, footer="Back", section=MOVING),
        Action("add", "+", "Add a server", add, footer="Add"),
        Action("remove", "x", "Remove the server", remove, unavailable=no_server, footer="Remove"),
        Action("refresh", "r", "Read the agents' settings again", McpScreen.reload, footer="Refresh"),
        Action("next", "down,j", "Go to the next server", McpScreen.next_row, section=MOVING),
        Action("previous", "up,k", "Go to the previous server", McpScreen.previous_row, section=MOVING),
    ],
)
