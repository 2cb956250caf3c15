"""An agent's health in words, for its card and for a bug report."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from .. import figures
from ..agents.adapter import Agent
from ..files import tilde
from ..secrets import MASK, Masker
from .environment import Environment
from .probes import Health
from .store_check import StoreHealth

_BARS = "▁▂▃▄▅▆▇█"
_YES_NO = {True: "yes", False: "no", None: figures.UNKNOWN}


def sparkline(values: Sequence[float]) -> str:
    top = max(values, default=0) or 1
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in values)


def facts(health: Health) -> list[tuple[str, str]]:
    lines = [
        ("Cause" if health.exception else "Status", health.reason),
        ("Fix" if health.exception else "Next", health.fix),
    ]
    if health.path:
        servers = health.mcp_servers
        lines += [
            ("Path", tilde(health.path)),
            ("Signed in", _YES_NO[health.signed_in]),
            ("Handshake", _YES_NO[health.handshake]),
            ("Features", ", ".join(health.features)),
            ("MCP", figures.UNKNOWN if servers is None else ", ".join(servers) or "none"),
        ]
    if (probe := health.probe) and probe.status == "succeeded":
        took = f"first text {figures.seconds(probe.time_to_first_text)}, took {figures.seconds(probe.duration)}"
        lines.append(
            ("Probe", f"{probe.model_observed or figures.UNKNOWN}: {took}, cost {figures.dollars(probe.cost)}")
        )
    if history := health.history[-20:]:
        lines.append(("History", f"{sparkline(history)} first text, up to {figures.seconds(max(history))}"))
    for limit in health.rate_limits:
        used = figures.UNKNOWN if limit.used_percent is None else f"{limit.used_percent:.0f}%"
        resets = (
            time.strftime(", resets %a %H:%M", time.localtime(min(limit.resets_at, 2**33))) if limit.resets_at else ""
        )
        lines.append(("Limit", f"{limit.name}: {used} used{resets}"))
    return [(name, value) for name, value in lines if value] + [("Note", note) for note in health.notes]


def without_secrets(value: object, agents: Iterable[Agent]) -> Any:
    """A CLI's error can echo a key, so the values of secret-looking variables go too, whatever their shape."""
    variables = [*os.environ.items(), *(pair for agent in agents for pair in agent.env.items())]
    secret = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
    text = msgspec.json.encode(value)
    for known in sorted((v for name, v in variables if secret.search(name) and len(v) >= 8), key=len, reverse=True):
        text = text.replace(msgspec.json.encode(known.encode(errors="replace").decode())[1:-1], MASK.encode())
    return Masker().everywhere(msgspec.json.decode(text))


def bug_report(cards: Sequence[Health], environment: Environment | None, agents: Iterable[Agent]) -> str:
    parts = []
    for health in cards:
        heading = f"{health.agent} {health.version or ''}".strip() + f": {health.state.replace('_', ' ')}"
        parts.append("\n".join([heading, *(f"  {name:<10} {value}" for name, value in facts(health))]))
    if environment:
        parts.append("\n".join(["environment", *(f"  {name:<10} {value}" for name, value in environment.lines())]))
    return str(without_secrets("\n\n".join(parts), agents))


def store_report(store: StoreHealth) -> str:
    lines = [("Path", tilde(store.path)), *(("Damaged", tilde(item)) for item in store.damaged)]
    lines += [("Fix", store.fix)] if store.fix else []
    lines += [("Set aside", tilde(store.set_aside_in))] if store.set_aside_in else []
    heading = f"store: {'damaged' if store.damaged else 'unusable' if store.fix else 'whole'}"
    return "\n".join([heading, *(f"  {name:<10} {value}" for name, value in lines)])
