"""How an adapter describes where its CLI keeps MCP servers, and how they are changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..model.json_values import Json
from ..model.mcp import MCPServerSpec
from .adapter import flags


class McpSupport(NamedTuple):
    """A change goes through the CLI's own `mcp` command where there are arguments for it, and else into its file."""

    files: Callable[[Mapping[str, str]], list[Path]]  # A new server goes into the first that exists.
    table: str = "mcpServers"
    add_arguments: Callable[[MCPServerSpec], list[str] | None] = lambda _: None
    remove_options: tuple[str, ...] | None = None
    file_entry: Callable[[MCPServerSpec], Json] = lambda server: usual_entry(server)


def usual_entry(server: MCPServerSpec) -> Json:
    if server.url:
        return {"url": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}


def entry_with_http_url(server: MCPServerSpec) -> Json:
    """For a CLI to which `url` means the older SSE transport."""
    return {"httpUrl": server.url, "headers": server.headers} if server.url else usual_entry(server)


def with_url_option(server: MCPServerSpec, *more: str) -> list[str]:
    """For a command that takes `--url URL --header NAME=VALUE`."""
    return _for_command(server, more) or [server.name, *_headers(server, "="), *more, *flags({"--url": server.url})]


def with_transport_option(server: MCPServerSpec, *more: str) -> list[str]:
    """For a command that takes `--transport http NAME URL --header 'NAME: VALUE'`."""
    return _for_command(server, more) or [
        "--transport",
        "http",
        server.name,
        server.url or "",
        *_headers(server, ": "),
        *more,
    ]


def _for_command(server: MCPServerSpec, more: tuple[str, ...]) -> list[str] | None:
    variables = flags({"--env": tuple(f"{key}={value}" for key, value in server.env.items())})
    return [server.name, *variables, *more, "--", server.command, *server.args] if server.command else None


def _headers(server: MCPServerSpec, separator: str) -> list[str]:
    return flags({"--header": tuple(f"{key}{separator}{value}" for key, value in server.headers.items())})
