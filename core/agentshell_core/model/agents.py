"""Describes what a client may know of an agent."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

OPTIONS = ("model", "effort", "resume", "fork", "ephemeral", "add_dirs", "schema", "budget", "trust_workspace")
# What an agent can do in a session, each in the words of a refusal. Every agent can plan first and undo a turn.
ABILITIES = {
    "steer": "take a prompt in the middle of a turn",
    "images": "take images",
    "rewind": "rewind its own conversation",
    "compact": "compact its conversation on request",
    "commands": "list its commands",
    "instructions": "take instructions",
    "live-model": "change its model without a restart",
    "quota": "report its plan's limits",
    "subagents": "show its subagents' calls",
}
BUILT_IN_CLIS = ("claude", "codex", "opencode", "copilot", "pi", "gemini", "qwen", "cursor", "antigravity")
DEMO = "demo"


class AgentInfo(Struct, frozen=True, kw_only=True):
    """Says what an agent is, whether it is installed, and what it can do."""

    name: str
    label: str
    protocol: str
    is_installed: bool
    fix: str  # What would make it installed.
    tested_version: str | None  # None: never run against the real CLI.
    oldest_version: str | None
    options: tuple[str, ...]
    efforts: tuple[str, ...]
    is_scripted: bool
    has_mcp: bool
    skills_folder: str | None
    abilities: tuple[str, ...] = ()
    model: str | None = None  # As named in `name:model`.
    sign_in_command: tuple[str, ...] = ()  # The user runs it on a terminal. It is empty if none is known.


def _title(option: str) -> str:
    return option.replace("add_dirs", "add-dir").replace("trust_workspace", "trust")


def capabilities(agents: Iterable[AgentInfo]) -> list[list[str]]:
    """Return the table that `agentshell agents` prints and the docs quote: a header, then a row for each agent."""
    rows = [["agent", "tested on", "oldest", *map(_title, OPTIONS)]]
    for agent in agents:
        cells = ["yes" if option in agent.options else "no" for option in OPTIONS]
        rows.append([agent.name, agent.tested_version or "unverified", agent.oldest_version or "", *cells])
    return rows


def abilities(by_agent: Mapping[str, Collection[str]]) -> list[list[str]]:
    """Return the table of the `ABILITIES`: a header, then a row for each agent."""
    rows = [["agent", *ABILITIES]]
    for agent, own in by_agent.items():
        cells = ["yes" if ability in own else "no" for ability in ABILITIES]
        rows.append([agent, *cells])
    return rows
