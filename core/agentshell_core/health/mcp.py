"""The user's MCP servers in each CLI. Listing reads its file; changes go through its own command where it has one."""

import json
import re
import tomllib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w
from msgspec import Struct
from msgspec.structs import replace

from .. import planning
from ..agents.adapter import Agent, flags
from ..errors import AgentShellError, UsageError
from ..files import read_text, read_toml, write_atomic
from ..loose import Json, obj, string, strings
from ..process.command import run_program
from ..secrets import MASK, Masker
from ..sessions.native.sources import cli_home
from ..text import one_line, uncoloured
from . import jsonc

_TABLES = {"codex": "mcp_servers", "opencode": "mcp"} | dict.fromkeys(
    ("claude", "copilot", "pi", "cursor"), "mcpServers"
)


class MCPServerSpec(Struct, frozen=True):
    """A stdio server has a `command`, and an HTTP server a `url`."""

    name: str
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    def masked(self) -> "MCPServerSpec":
        mask, before = Masker(), ["", *self.args]
        return replace(
            self,
            args=[
                MASK if re.search("(?i)^-.*(key|token|secret|password)$", b) else mask(a)
                for b, a in zip(before, self.args, strict=False)
            ],
            env=dict.fromkeys(self.env, MASK),
            url=self.url and re.sub(r"=[^&]*", f"={MASK}", mask(self.url)),
            headers=dict.fromkeys(self.headers, MASK),
        )

    def summary(self) -> str:
        """One line, with values masked."""
        shown = self.masked()
        pairs = [f"{key}={value}" for key, value in (shown.env | shown.headers).items()]
        return " ".join([shown.url or shown.command or "", *shown.args, *pairs])

    def check(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_][\w-]*", self.name, re.ASCII):
            raise UsageError(f"{self.name!r} is no name for a server: use letters, digits, dashes and underscores.")
        if bool(self.command) == bool(self.url):
            raise UsageError("An MCP server needs either a command or a URL.")
        if self.url and not (re.match(r"https?://[^\s\[\]]+$|https?://\[", self.url) and urlsplit(self.url).netloc):
            raise UsageError("A server's URL starts with http:// or https://.")
        if (self.url and (self.env or self.args)) or (self.command and self.headers):
            raise UsageError("Arguments and environment go with a command, and headers with a URL.")


def supports(agent: Agent) -> bool:
    return agent.adapter.protocol in _TABLES


def _files(agent: Agent, env: Mapping[str, str]) -> list[Path]:
    if not supports(agent):
        raise UsageError(
            f"agentshell cannot manage MCP servers for {agent.name}. It can for: {', '.join(sorted(_TABLES))}."
        )
    home = Path(env.get("HOME", "~")).expanduser()
    match protocol := agent.adapter.protocol:
        case "claude":
            return [Path(env.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")]
        case "opencode":
            folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
            return [folder / "opencode.json", folder / "opencode.jsonc"]
        case "cursor":
            return [home / ".cursor" / "mcp.json"]
    return [
        cli_home(protocol, env) / {"codex": "config.toml", "copilot": "mcp-config.json", "pi": "mcp.json"}[protocol]
    ]


def _document(path: Path, table: str) -> Json:
    try:
        text = "" if path.suffix == ".toml" or not path.exists() else read_text(path)
        document = read_toml(path) if path.suffix == ".toml" else jsonc.loads(text) if text.strip() else {}
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON, so it is left as it is: {error}.") from None
    if not isinstance(document, dict) or not isinstance(document.get(table, {}), dict):
        raise UsageError(f"{path} does not hold an object of servers under {table!r}, so it is left as it is.")
    return document


def _spec(name: str, entry: Any) -> MCPServerSpec:
    command, *args = strings(entry, "command") or [""]
    env, headers = obj(entry, "env") or obj(entry, "environment"), obj(entry, "headers") or obj(entry, "http_headers")
    env, headers = ({string(key): string(value) for key, value in each.items()} for each in (env, headers))
    return MCPServerSpec(
        string(name), command or None, args + strings(entry, "args"), env, string(entry, "url") or None, headers
    )


def list_servers(agent: Agent, env: Mapping[str, str]) -> list[MCPServerSpec]:
    files, table = _files(agent, env), _TABLES[agent.adapter.protocol]
    return [_spec(name, entry) for path in files for name, entry in obj(_document(path, table), table).items()]


async def _cli(agent: Agent, env: Mapping[str, str], secrets: list[str], *args: str) -> None:
    program = planning.require(agent, env)
    done = await run_program([*program, "mcp", *args], env.get("HOME", "/"), env, 30)
    if done.exit_code != 0:
        said = uncoloured(done.output)
        for secret in filter(None, secrets):
            said = said.replace(secret, MASK)
        raise AgentShellError(f"`{agent.name} mcp {args[0]}` failed: {one_line(said, 400)}")


def _add_arguments(protocol: str, server: MCPServerSpec) -> list[str]:
    separator = ": " if protocol in ("claude", "copilot") else "="
    options: dict[str, object] = {"--env": tuple(f"{key}={value}" for key, value in server.env.items())}
    options["--header"] = tuple(f"{key}{separator}{value}" for key, value in server.headers.items())
    options |= {"claude": {"--scope": "user"}, "pi": {"--exposure": "direct"}}.get(protocol, {})
    if server.command:
        return [server.name, *flags(options), "--", server.command, *server.args]
    if protocol in ("claude", "copilot"):
        return ["--transport", "http", server.name, server.url or "", *flags(options)]
    return [server.name, *flags(options | {"--url": server.url})]


def _entry(protocol: str, server: MCPServerSpec) -> Json:
    if server.url:
        return ({"type": "remote"} if protocol == "opencode" else {}) | {"url": server.url, "headers": server.headers}
    if protocol == "opencode":
        return {"type": "local", "command": [server.command, *server.args], "environment": server.env}
    return {"command": server.command, "args": server.args, "env": server.env}


async def add_server(agent: Agent, server: MCPServerSpec, env: Mapping[str, str]) -> None:
    server.check()
    if any(each.name == server.name for each in list_servers(agent, env)):
        raise UsageError(f"{agent.name} already has a server named {server.name}. Remove it first.")
    protocol, path = agent.adapter.protocol, _files(agent, env)[0]
    if protocol in ("cursor", "opencode"):  # OpenCode's command leaves a lock that stalls its next start for a minute.
        path = next(filter(Path.exists, _files(agent, env)), path)
        text = read_text(path) if path.exists() else ""
        write_atomic(path, jsonc.with_member(text, _TABLES[protocol], server.name, _entry(protocol, server)))
    elif protocol == "codex" and server.url:  # Its command takes no headers, and may start a sign-in in the browser.
        entry = {"url": server.url} | ({"http_headers": server.headers} if server.headers else {})
        text = (read_text(path) + "\n" if path.exists() else "") + tomli_w.dumps({"mcp_servers": {server.name: entry}})
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            raise UsageError(f"{path} lists its servers inline, so add this one there by hand.") from None
        write_atomic(path, text)
    else:
        await _cli(
            agent, env, [*server.env.values(), *server.headers.values()], "add", *_add_arguments(protocol, server)
        )


def _lacks(agent: str, name: str) -> str:
    return f"{agent} has no MCP server named {name!r}."


async def remove_server(agent: Agent, name: str, env: Mapping[str, str]) -> None:
    if not any(each.name == name for each in list_servers(agent, env)):
        raise UsageError(_lacks(agent.name, name))
    protocol = agent.adapter.protocol
    if protocol not in ("cursor", "opencode"):
        scope = ["--scope", "user"] if protocol == "claude" else []
        return await _cli(agent, env, [], "remove", *scope, *(["--"] if name.startswith("-") else []), name)
    for path in _files(agent, env):
        if name in obj(_document(path, _TABLES[protocol]), _TABLES[protocol]):
            write_atomic(path, jsonc.without(read_text(path), _TABLES[protocol], name))
    return None


async def _each(agents: Sequence[Agent], change: Callable[[Agent], Awaitable[None]]) -> dict[str, str | None]:
    """Each agent's error, or None. One after another, since profiles can share a file."""
    if not agents:
        raise UsageError("No installed agent has MCP servers that agentshell can manage.")
    outcomes: dict[str, str | None] = {}
    for agent in agents:
        try:
            await change(agent)
            outcomes[agent.name] = None
        except AgentShellError as error:
            outcomes[agent.name] = str(error)
    return outcomes


async def add_everywhere(agents: Sequence[Agent], server: MCPServerSpec) -> dict[str, str | None]:
    server.check()
    return await _each(agents, lambda agent: add_server(agent, server, planning.environment(agent)))


async def remove_everywhere(agents: Sequence[Agent], name: str, *, must_exist: bool) -> dict[str, str | None]:
    """Unless it `must_exist`, the agents that lack the server are passed over, as long as one has it."""
    outcomes = await _each(agents, lambda agent: remove_server(agent, name, planning.environment(agent)))
    having = {agent: error for agent, error in outcomes.items() if error != _lacks(agent, name)}
    return having if having and not must_exist else outcomes
