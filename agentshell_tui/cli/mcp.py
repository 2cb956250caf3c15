"""`agentshell mcp`."""

import click
import msgspec

from agentshell_core.client import local
from agentshell_core.model.commands.agents import AddMcpServer, ListMcpServers, RemoveMcpServer
from agentshell_core.model.errors import UsageError
from agentshell_core.model.mcp import MCPServerSpec

from . import output
from .calling import call
from .common import options


def _agents(specs: tuple[str, ...]) -> list[str]:
    return local.load_config().expand(specs)


def _pairs(texts: tuple[str, ...], what: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        cuts = [text.index(mark) for mark in ("=:" if what == "--header" else "=") if mark in text]
        if not cuts or not min(cuts):
            raise UsageError(f"{what} takes NAME=VALUE.")
        pairs[text[: min(cuts)].strip()] = text[min(cuts) + 1 :].strip()
    return pairs


def _conclude(outcomes: dict[str, str | None], done: str) -> int:
    data = {"results": [{"agent": name, "ok": not error, "error": error} for name, error in outcomes.items()]}
    text = "\n".join(f"{name}: {done}" for name, error in outcomes.items() if not error)
    if errors := [error for error in outcomes.values() if error]:
        return output.fail(" ".join(errors), data, text=text)
    return output.succeed(data, text)


@click.group("mcp")
def mcp_command() -> None:
    """Manage your MCP servers in one agent, or in all that are installed.

    \b
    Example:
      agentshell mcp list
    """


@mcp_command.command("list")
@options("agents")
def list_servers(agents: tuple[str, ...]) -> int:
    """List the servers, with header and environment values masked.

    \b
    Example:
      agentshell mcp list -a claude
    """
    listed = call(ListMcpServers(_agents(agents)))
    found = [(each.agent, server) for each in listed for server in each.servers]
    errors = [each.error for each in listed if each.error]
    data = {"servers": [{"agent": name} | msgspec.to_builtins(server.masked()) for name, server in found]}
    text = output.table([[name, server.name, server.summary()] for name, server in found])
    if errors:
        return output.fail(" ".join(errors), data, text=text)
    return output.succeed(data, text or "No MCP servers. Add one with: agentshell mcp add")


@mcp_command.command("add")
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("--url", metavar="URL", help="An HTTP server.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="For an HTTP server.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="For a command.")
@options("agents")
def add(
    name: str,
    command: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    env: tuple[str, ...],
    agents: tuple[str, ...],
) -> int:
    """Add a server: a command after --, or a --url.

    \b
    Example:
      agentshell mcp add notes -a claude -- python notes_server.py
    """
    program = command[0] if command else None
    server = MCPServerSpec(name, program, list(command[1:]), _pairs(env, "--env"), url, _pairs(headers, "--header"))
    return _conclude(call(AddMcpServer(server, _agents(agents))), f"added {name}")


@mcp_command.command("remove")
@click.argument("name")
@options("agents")
def remove(name: str, agents: tuple[str, ...]) -> int:
    """Remove a server.

    \b
    Example:
      agentshell mcp remove notes
    """
    return _conclude(call(RemoveMcpServer(name, _agents(agents))), f"removed {name}")
