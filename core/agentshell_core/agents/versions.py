"""What to say of the version of a CLI that is installed."""

import re

from msgspec.structs import replace

from ..model.result import Enforcement
from .adapter import Agent


def _numbers(version: str) -> tuple[int, ...]:
    match = re.match(r"\d{1,9}(\.\d{1,9})+", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def too_old(agent: Agent, found: str | None) -> str | None:
    """The refusal, if this version is older than the oldest that we support. A build from source is 0.0.0."""
    oldest, numbers = agent.adapter.oldest_version, _numbers(found or "")
    if oldest and any(numbers) and numbers < _numbers(oldest):
        return f"{agent.name} {found} is too old: agentshell needs {oldest} or newer."
    return None


def is_untested(agent: Agent, found: str | None) -> bool:
    adapter = agent.adapter
    return bool(found and adapter.tested_version) and found not in (adapter.tested_version, adapter.oldest_version)


def version_note(agent: Agent, found: str | None) -> str | None:
    if not is_untested(agent, found):
        return None
    return (
        too_old(agent, found)
        or f"This is {agent.name} {found}. The rules were tested on {agent.adapter.tested_version}."
    )


def _with_old_holes(row: Enforcement, agent: Agent, found: str) -> Enforcement:
    for hole in agent.adapter.old_holes:
        if row.level == "enforced" and row.rule.startswith(hole.rule) and _numbers(found) < _numbers(hole.closed_in):
            return replace(row, level="partial", reason=f"before version {hole.closed_in}, {hole.reason}")
    return row


def marked(rows: list[Enforcement], agent: Agent, found: str | None) -> list[Enforcement]:
    """Each row says so if this version has a known way round it, or has not been tested."""
    rows = [_with_old_holes(row, agent, found) for row in rows] if found else rows
    if not is_untested(agent, found):
        return rows
    return [replace(row, reason=f"{row.reason} (not tested on version {found})") for row in rows]
