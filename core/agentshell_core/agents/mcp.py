"""How an adapter describes where its CLI keeps MCP servers, and how they are changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..model.json_values import Json
from ..model.mcp import MCPServerSpec
from .adapter import flags


class McpSupport(NamedTuple):
    """Describes where a CLI keeps its MCP servers, and how to add and remove one.

    A change goes through the CLI's own `mcp` command if `add_arguments` or `remove_options` gives arguments for it.
    Where they give None, and for a server that may hold a secret, agentshell edits the CLI's file.
    """

    files: Callable[[Mapping[str, str]], list[Path]]  # A new server goes into the first that exists.
    table: str = "mcpServers"
    add_arguments: Callable[[MCPServerSpec], list[str] | None] = lambda _: None
    remove_options: tuple[str, ...] | None = None
    file_entry: Callable[[MCPServerSpec], Json] = lambda server: usual_entry(server)


def usual_entry(server: MCPServerSpec) -> Json:
    """Return a server's entry in the form that most CLIs' files have."""
    if server.url:
        return {"url": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}


def entry_with_type(server: MCPServerSpec) -> Json:
    """Return a server's entry for a CLI that wants the transport named."""
    transport = "http" if server.url else "stdio"
    return {"type": transport} | usual_entry(server)


def entry_with_http_url(server: MCPServerSpec) -> Json:
    """Return a server's entry for a CLI to which the key `url` means the older SSE transport."""
    if server.url:
        return {"httpUrl": server.url, "headers": server.headers}
    return usual_entry(server)


def with_url_option(server: MCPServerSpec, *more: str) -> list[str]:
    """Return the arguments for an `mcp add` that takes `NAME --url URL`."""
    if server.command:
        return [server.name, *more, "--", server.command, *server.args]
    return [server.name, *more, *flags({"--url": server.url})]


def with_transport_option(server: MCPServerSpec, *more: str) -> list[str]:
    """Return the arguments for an `mcp add` that takes `--transport http NAME URL`."""
    if server.command:
        return [server.name, *more, "--", server.command, *server.args]
    return ["--transport", "http", server.name, server.url or "", *more]
