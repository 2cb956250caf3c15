"""Compares the installed version of a CLI with the versions that its adapter was tested on."""

import re

from msgspec.structs import replace

from ..model.result import Enforcement
from .adapter import Agent


def _numbers(version: str) -> tuple[int, ...]:
    """Return the numbers that a version starts with, such as (1, 2, 3) for "1.2.3-beta"."""
    match = re.match(r"\d{1,9}(\.\d{1,9})+", version)
    if not match:
        return ()
    return tuple(int(part) for part in match[0].split("."))


def too_old(agent: Agent, found: str | None) -> str | None:
    """Return the refusal if this version is older than the oldest that we support.

    A build from source calls itself 0.0.0, and is let through.
    """
    oldest = agent.adapter.oldest_version
    numbers = _numbers(found or "")
    if oldest and any(numbers) and numbers < _numbers(oldest):
        return f"{agent.name} {found} is too old: agentshell needs {oldest} or newer."
    return None


def is_untested(agent: Agent, found: str | None) -> bool:
    """Return whether the adapter was tested on other versions than this one."""
    adapter = agent.adapter
    if not found or not adapter.tested_version:
        return False
    return found not in (adapter.tested_version, adapter.oldest_version)


def version_note(agent: Agent, found: str | None) -> str | None:
    """Return what to tell the user about a version that is untested or too old."""
    if not is_untested(agent, found):
        return None
    return (
        too_old(agent, found)
        or f"This is {agent.name} {found}. The rules were tested on {agent.adapter.tested_version}."
    )


def _with_old_holes(row: Enforcement, agent: Agent, found: str) -> Enforcement:
    """Lower an enforced row to partial if this version has a known way round it."""
    for hole in agent.adapter.old_holes:
        if row.level == "enforced" and row.rule.startswith(hole.rule) and _numbers(found) < _numbers(hole.closed_in):
            return replace(row, level="partial", reason=f"before version {hole.closed_in}, {hole.reason}")
    return row


def marked(rows: list[Enforcement], agent: Agent, found: str | None) -> list[Enforcement]:
    """Return the rows, each with a note if this version has a known way round it or has not been tested."""
    if found:
        rows = [_with_old_holes(row, agent, found) for row in rows]
    if not is_untested(agent, found):
        return rows
    return [replace(row, reason=f"{row.reason} (not tested on version {found})") for row in rows]
