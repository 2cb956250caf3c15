"""Keeps the last result of each agent's probes, and corrects it by the turns that the agent has taken.

Nothing here starts a CLI, so the answer comes at once. The stored results are a cache: one that cannot be read or
written is passed over, and the next probe replaces it.
"""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import msgspec

from ..agents import locating
from ..agents.adapter import Agent
from ..model import figures
from ..model.errors import AgentShellError, StoreError
from ..model.events import RateLimit
from ..model.health import Health, PastTurn
from ..model.naming import flag
from ..model.secrets import masked_data
from ..store.store import Store
from ..store.timings import Timing, timings
from ..system.stored_json import DamagedRecord, JsonFormat

FORMAT = JsonFormat("health", "health/*.json", Health)
_DISPROVED_BY_A_SUCCESS = ("signed_out", "slow", "unusable", "failing")


def _path(store: Store, agent: str) -> Path:
    return store.folder / "health" / f"{quote(agent, safe='')}.json"


def unprobed(agent: Agent, env: Mapping[str, str]) -> Health:
    """Return what is known of an agent without starting it: where it is installed, and what it can do."""
    adapter = agent.adapter
    features = [*(flag(option).removeprefix("--") for option in adapter.options), *adapter.abilities]
    health = Health(agent=agent.name, features=features)
    if adapter.tested_version is None:
        health.notes.append("This adapter is unverified: it has not been tested against the real CLI.")
    program = locating.locate(agent, env)
    if program is None:
        health.fail("missing", *locating.absence(agent, env))
    else:
        health.path = program[0]
    return health


def fail_as_signed_out(health: Health, agent: Agent, reason: str) -> None:
    """Mark the agent as signed out, with the way to sign in as the fix."""
    health.signed_in = False
    health.fail("signed_out", reason, agent.adapter.sign_in or f"sign in to {agent.name}")


def remember(store: Store, agent: Agent, health: Health) -> None:
    """Store what a probe has found, without the secrets that a CLI's error can echo."""
    path = _path(store, agent.name)
    masked = msgspec.convert(masked_data(health, [locating.environment(agent)]), Health)
    with contextlib.suppress(AgentShellError, OSError):
        with contextlib.suppress(DamagedRecord):
            FORMAT.read(path)  # This refuses a file of a later release, which must not be replaced.
        store.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        FORMAT.write(path, masked)


def recall(store: Store, agent: Agent) -> Health:
    """Return the last result for an agent. One about another executable than today's does not count."""
    health = unprobed(agent, locating.environment(agent))
    with contextlib.suppress(AgentShellError):
        stored = FORMAT.read(_path(store, agent.name))
        if stored and health.path and stored.path == health.path:
            health = stored
    add_turns(store, agent, health)
    return health


def add_turns(store: Store, agent: Agent, health: Health) -> None:
    """Add what the agent's stored turns show: its speed, its rate limits and whether it is signed in."""
    if not health.path:
        return
    try:
        turns = timings(store, agent.name)
    except StoreError:
        turns = []
    health.turns = [PastTurn(turn.at, turn.succeeded, turn.time_to_first_text, turn.duration) for turn in turns]
    health.history = [turn.time_to_first_text for turn in turns if turn.time_to_first_text is not None]
    health.rate_limits = _newest_limits(health, turns)
    if turns:
        _correct_by_last_turn(health, agent, turns[-1])


def _is_after_the_probe(turn: Timing, health: Health) -> bool:
    return health.checked_at is None or turn.at > health.checked_at


def _newest_limits(health: Health, turns: list[Timing]) -> list[RateLimit]:
    """Return the limits that were reported last, by the probe or by a turn, without those that have reset since."""
    limits = health.rate_limits
    for turn in turns:
        if turn.rate_limits and (not health.rate_limits or _is_after_the_probe(turn, health)):
            limits = turn.rate_limits
    return [limit for limit in limits if limit.resets_at is None or limit.resets_at > time.time()]


def _correct_by_last_turn(health: Health, agent: Agent, turn: Timing) -> None:
    """Let a turn overrule an earlier probe, and answer what a later one could not."""
    is_newer = _is_after_the_probe(turn, health)
    when = figures.ago(turn.at)
    cannot_tell_sign_in = health.state == "unverified" and health.signed_in is None
    if turn.is_signed_out and (is_newer or cannot_tell_sign_in):
        fail_as_signed_out(health, agent, f"Its last turn failed on sign-in, {when}.")
        return

    if is_newer and turn.succeeded and health.state in _DISPROVED_BY_A_SUCCESS:
        health.state = "unverified"
        health.probe = None
    elif is_newer and not turn.succeeded and health.state == "healthy":
        health.state = "unverified"
    if health.state != "unverified":
        return

    health.last_turn_succeeded = turn.succeeded
    if turn.succeeded:
        health.signed_in = True
        health.reason = f"It starts, and its last turn succeeded, {when}."
        health.fix = None
    else:
        how = "failed on sign-in" if turn.is_signed_out else "failed"
        health.reason = f"It starts, and its last turn {how}, {when}."
        health.fix = f"agentshell doctor -a {agent.name} --live"
