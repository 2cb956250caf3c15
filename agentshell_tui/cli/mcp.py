"""`agentshell mcp`, which lists, adds and removes the user's MCP servers."""

import re

import click
import msgspec

from agentshell_core.client import local
from agentshell_core.model import caller
from agentshell_core.model.commands.agents import AddMcpServer, ListMcpServers, RemoveMcpServer
from agentshell_core.model.errors import UsageError
from agentshell_core.model.mcp import MCPServerSpec

from . import output
from .calling import call
from .common import options

_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HEADER = re.compile(r"(?P<name>[^=:]*[^=:\s])\s*[=:](?P<value>.*)", re.DOTALL)


def _expand_lineups(specs: tuple[str, ...]) -> list[str]:
    return local.load_config().expand(specs)


def _value_of_variable(name: str, flag: str) -> str:
    """Return the value of an environment variable. An error does not repeat the name, which may be a secret itself."""
    name = name.strip()
    value = caller.variables().get(name, "").strip()
    if not _VARIABLE_NAME.fullmatch(name) or not value:
        raise UsageError(f"{flag} names a variable that is empty or not set. Give its name without $, and export it.")
    return value


def _read_variables(texts: tuple[str, ...]) -> dict[str, str]:
    """Read each `--env NAME=VALUE`. A name alone takes its value from our own environment."""
    variables = {}
    for text in texts:
        name, has_value, value = text.partition("=")
        if not name.strip():
            raise UsageError("--env takes NAME=VALUE, or NAME alone.")
        if not has_value:
            value = _value_of_variable(name, "--env")
        variables[name.strip()] = value.strip()
    return variables


def _split_header(text: str, usage: str) -> tuple[str, str]:
    """Split a header at its first `=` or `:`. `usage` is the error for a text that has neither."""
    header = _HEADER.fullmatch(text)
    if not header:
        raise UsageError(usage)
    return header["name"].strip(), header["value"].strip()


def _read_headers(given: tuple[str, ...], from_env: tuple[str, ...], bearer_variable: str | None) -> dict[str, str]:
    """Read the values of `--header`, `--header-env` and `--bearer-env`."""
    headers = dict(_split_header(text, "--header takes NAME=VALUE.") for text in given)
    for text in from_env:
        name, variable = _split_header(text, "--header-env takes NAME=VARIABLE.")
        headers[name] = _value_of_variable(variable, "--header-env")
    if bearer_variable is not None:
        headers["Authorization"] = f"Bearer {_value_of_variable(bearer_variable, '--bearer-env')}"
    return headers


def _report_changes(errors_by_agent: dict[str, str | None], what_was_done: str) -> int:
    """Print what became of a change in each agent, and return the exit code."""
    results = [{"agent": agent, "ok": not error, "error": error} for agent, error in errors_by_agent.items()]
    text = "\n".join(f"{agent}: {what_was_done}" for agent, error in errors_by_agent.items() if not error)
    errors = [error for error in errors_by_agent.values() if error]
    if errors:
        return output.fail(" ".join(errors), {"results": results}, text=text)
    return output.succeed({"results": results}, text)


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
    servers = []
    rows = []
    errors = []
    for listed in call(ListMcpServers(_expand_lineups(agents))):
        if listed.error:
            errors.append(listed.error)
        for server in listed.servers:
            servers.append({"agent": listed.agent} | msgspec.to_builtins(server.masked()))
            rows.append([listed.agent, server.name, server.summary()])

    text = output.table(rows)
    if errors:
        return output.fail(" ".join(errors), {"servers": servers}, text=text)
    return output.succeed({"servers": servers}, text or "No MCP servers. Add one with: agentshell mcp add")


@mcp_command.command("add")
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("--url", metavar="URL", help="An HTTP server.")
@click.option("--header", "headers", multiple=True, metavar="NAME=VALUE", help="For an HTTP server.")
@click.option("--header-env", multiple=True, metavar="NAME=VARIABLE", help="A header whose value is in a variable.")
@click.option("--bearer-env", metavar="VARIABLE", help="A bearer token that is in a variable.")
@click.option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="For a command. NAME alone takes its value.")
@options("agents")
def add(
    name: str,
    command: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    header_env: tuple[str, ...],
    bearer_env: str | None,
    env: tuple[str, ...],
    agents: tuple[str, ...],
) -> int:
    """Add a server: a command after --, or a --url.

    A token that comes from a variable shows neither in ps nor in your shell's history.

    \b
    Example:
      agentshell mcp add notes -a claude -e NOTES_TOKEN -- python notes_server.py
    """
    server = MCPServerSpec(
        name=name,
        command=command[0] if command else None,
        args=list(command[1:]),
        env=_read_variables(env),
        url=url,
        headers=_read_headers(headers, header_env, bearer_env),
    )
    errors_by_agent = call(AddMcpServer(server, _expand_lineups(agents)))
    return _report_changes(errors_by_agent, f"added {name}")


@mcp_command.command("remove")
@click.argument("name")
@options("agents")
def remove(name: str, agents: tuple[str, ...]) -> int:
    """Remove a server.

    \b
    Example:
      agentshell mcp remove notes
    """
    errors_by_agent = call(RemoveMcpServer(name, _expand_lineups(agents)))
    return _report_changes(errors_by_agent, f"removed {name}")
