"""Lists, adds and removes the user's MCP servers in each CLI.

Listing reads the CLI's config file. Changes go through the CLI's own command where it has one, unless they hold a
secret, which `ps` would show there.
"""

import json
import os
import stat
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..agents import locating
from ..agents.adapter import Agent
from ..agents.mcp import McpSupport
from ..agents.registry import adapter_named
from ..execution.command import run_program
from ..execution.executor import Executor
from ..model import jsonc
from ..model.agents import BUILT_IN_CLIS
from ..model.errors import AgentShellError, UsageError
from ..model.json_values import Json, first_string, obj, string, strings
from ..model.mcp import MCPServerSpec
from ..model.text import one_line, uncoloured
from ..system.files import read_text, read_toml, write_atomic

_OPEN_TO_OTHERS = stat.S_IRWXG | stat.S_IRWXO


class NoSuchServer(UsageError):
    """Reports that an agent has no server of the name that was to be removed."""


def _support(agent: Agent) -> McpSupport:
    if agent.adapter.mcp is None:
        able = ", ".join(sorted(name for name in BUILT_IN_CLIS if adapter_named(name).mcp))
        raise UsageError(f"agentshell cannot manage MCP servers for {agent.name}. It can for: {able}.")
    return agent.adapter.mcp


def _parse_file(path: Path) -> Any:
    """Return the content of a TOML or JSON file. A missing or blank JSON file reads as an empty object."""
    if path.suffix == ".toml":
        return read_toml(path)
    if not path.exists():
        return {}
    text = read_text(path)
    if not text.strip():
        return {}
    return jsonc.loads(text)


def _servers_in(path: Path, table: str) -> Json:
    """Return the entries by name that a config file holds under the key `table`."""
    try:
        document = _parse_file(path)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON, so it is left as it is: {error}.") from None
    if not isinstance(document, dict) or not isinstance(document.get(table, {}), dict):
        raise UsageError(f"{path} does not hold an object of servers under {table!r}, so it is left as it is.")
    return obj(document, table)


def _as_strings(table: Json) -> dict[str, str]:
    return {string(key): string(value) for key, value in table.items()}


def _spec(name: str, entry: Any) -> MCPServerSpec:
    """Read a server's entry, in the spelling of any of the CLIs."""
    command, *args = strings(entry, "command") or [""]
    return MCPServerSpec(
        name=string(name),
        command=command or None,
        args=args + strings(entry, "args"),
        env=_as_strings(obj(entry, "env") or obj(entry, "environment")),
        url=first_string(entry, "url", "httpUrl") or None,
        headers=_as_strings(obj(entry, "headers") or obj(entry, "http_headers")),
    )


def list_servers(agent: Agent, env: Mapping[str, str] | None = None) -> list[MCPServerSpec]:
    """Return the servers in all of an agent's config files."""
    support = _support(agent)
    servers = []
    for path in support.files(env or locating.environment(agent)):
        for name, entry in _servers_in(path, support.table).items():
            servers.append(_spec(name, entry))
    return servers


async def _run_own_command(executor: Executor, agent: Agent, arguments: list[str]) -> None:
    """Run the CLI's own `mcp` command. A file that was private stays so, even if the CLI replaces it."""
    env = locating.environment(agent)
    argv = [*locating.require(agent, env), "mcp", *arguments]
    private_files = [path for path in _support(agent).files(env) if _is_private(path)]
    done = await run_program(executor, argv, env.get("HOME", "/"), env, 30)
    for path in private_files:
        _make_private(path)
    if done.exit_code != 0:
        said = one_line(uncoloured(done.output), 400)
        raise AgentShellError(f"`{agent.name} mcp {arguments[0]}` failed: {said}")


def _is_private(path: Path) -> bool:
    return os.path.isfile(path) and not path.stat().st_mode & _OPEN_TO_OTHERS


def _make_private(path: Path) -> None:
    """Take from all other users their access to a file, if it exists."""
    if not os.path.isfile(path) or _is_private(path):
        return
    try:
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OPEN_TO_OTHERS)
    except OSError as error:
        raise UsageError(f"Cannot make {path} private, as a file with a token must be: {error.strerror}.") from None


def _with_toml_member(text: str, table: str, name: str, entry: Json) -> str:
    """Return TOML text with one entry added. The file is the user's, so its comments and layout stay."""
    import tomlkit  # It is slow to load, and only adding a server to a TOML file needs it.

    document = tomlkit.parse(text)
    document.setdefault(table, tomlkit.table(is_super_table=True))[name] = entry
    return tomlkit.dumps(document)


async def add_server(executor: Executor, agent: Agent, server: MCPServerSpec) -> None:
    """Add a server through the CLI's own command if that can, or else by editing the CLI's config file."""
    support = _support(agent)
    if any(each.name == server.name for each in list_servers(agent)):
        raise UsageError(f"{agent.name} already has a server named {server.name}. Remove it first.")
    arguments = support.add_arguments(server)
    if arguments and not server.may_hold_secret:
        await _run_own_command(executor, agent, ["add", *arguments])
        return
    files = support.files(locating.environment(agent))
    path = next(filter(Path.exists, files), files[0])
    text = ""
    if path.exists():
        text = read_text(path)
    with_member = _with_toml_member if path.suffix == ".toml" else jsonc.with_member
    if server.may_hold_secret:
        _make_private(path)  # A file that does not exist yet is written as a private one.
    write_atomic(path, with_member(text, support.table, server.name, support.file_entry(server)))


async def remove_server(executor: Executor, agent: Agent, name: str) -> None:
    """Remove a server through the CLI's own command if it has one, or else from each of its config files."""
    support = _support(agent)
    if not any(each.name == name for each in list_servers(agent)):
        raise NoSuchServer(f"{agent.name} has no MCP server named {name!r}.")
    if support.remove_options is not None:
        arguments = ["remove", *support.remove_options]
        if name.startswith("-"):
            arguments.append("--")
        await _run_own_command(executor, agent, [*arguments, name])
        return
    for path in support.files(locating.environment(agent)):
        if name in _servers_in(path, support.table):
            write_atomic(path, jsonc.without(read_text(path), support.table, name))


async def _each(
    agents: Sequence[Agent], change: Callable[[Agent], Awaitable[None]]
) -> dict[str, AgentShellError | None]:
    """Make a change for each agent in turn, since profiles can share a file. Return each one's error, or None."""
    if not agents:
        raise UsageError("No installed agent has MCP servers that agentshell can manage.")
    outcomes: dict[str, AgentShellError | None] = {}
    for agent in agents:
        try:
            await change(agent)
            outcomes[agent.name] = None
        except AgentShellError as error:
            outcomes[agent.name] = error
    return outcomes


def _in_words(outcomes: dict[str, AgentShellError | None]) -> dict[str, str | None]:
    return {agent: str(error) if error else None for agent, error in outcomes.items()}


async def add_everywhere(executor: Executor, agents: Sequence[Agent], server: MCPServerSpec) -> dict[str, str | None]:
    """Add a server to each agent, and return each one's error message or None."""
    server.check()
    return _in_words(await _each(agents, lambda agent: add_server(executor, agent, server)))


async def remove_everywhere(
    executor: Executor, agents: Sequence[Agent], name: str, *, must_exist: bool
) -> dict[str, str | None]:
    """Remove a server from each agent, and return each one's error message or None.

    Unless it `must_exist`, the agents that lack the server are passed over, as long as one has it.
    """
    outcomes = await _each(agents, lambda agent: remove_server(executor, agent, name))
    having = {agent: error for agent, error in outcomes.items() if not isinstance(error, NoSuchServer)}
    if having and not must_exist:
        return _in_words(having)
    return _in_words(outcomes)
