"""Puts the agents' health into a few words and marks: the verdict, and the cells of each agent's row."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from agentshell_core.client.health_report import sparkline
from agentshell_core.model import figures
from agentshell_core.model.events import RateLimit
from agentshell_core.model.health import Health, PastTurn
from agentshell_core.model.text import one_line

from .rows import Span

Group = Literal["ready", "needs you", "slow", "not checked", "not installed"]
UNKNOWN: Span = (figures.UNKNOWN, "muted")
_NEARLY_USED_UP_PERCENT = 90
_LONGEST_VERSION = 12


class Standing(NamedTuple):
    """Is how an agent stands, as its row says it. The verdict counts the agents in each `group`."""

    mark: str
    words: str
    style: str
    group: Group


READY = Standing("●", "ready", "success", "ready")
TURN_FAILED = Standing("▲", "turn failed", "warning", "needs you")
AT_A_LIMIT = Standing("▲", "at a limit", "warning", "needs you")
NOT_CHECKED = Standing("○", "not checked", "muted", "not checked")
_BY_STATE = {
    "missing": Standing("○", "not installed", "muted", "not installed"),
    "slow": Standing("◐", "slow", "primary", "slow"),
    "signed_out": Standing("▲", "signed out", "warning", "needs you"),
    "unusable": Standing("✗", "unusable", "error", "needs you"),
    "failing": Standing("✗", "failing", "error", "needs you"),
}
_GROUP_STYLES: dict[Group, str] = {
    "ready": "",
    "needs you": "warning",
    "slow": "",
    "not checked": "muted",
    "not installed": "muted",
}


def tightest_limit(health: Health) -> RateLimit | None:
    """Return the limit of which most is used, among those whose use is known."""
    known = [limit for limit in health.rate_limits if limit.used_percent is not None]
    return max(known, key=lambda limit: limit.used_percent or 0, default=None)


def standing_of(health: Health) -> Standing:
    if health.state in _BY_STATE:
        return _BY_STATE[health.state]
    limit = tightest_limit(health)
    if limit and (limit.used_percent or 0) >= 100:
        return AT_A_LIMIT
    if health.last_turn_succeeded is False:
        return TURN_FAILED
    if health.checked_at is None and not health.last_turn_succeeded:
        return NOT_CHECKED
    return READY


def verdict(agents: Sequence[Health], *, is_checking: bool, git_works: bool) -> list[Span]:
    """Answer whether the user can work, and count the agents by how they stand."""
    standings = [standing_of(health) for health in agents]
    counts = Counter(standing.group for standing in standings)
    may_still_work = counts["slow"] or counts["not checked"] or TURN_FAILED in standings or AT_A_LIMIT in standings
    if counts["ready"] and git_works:
        answer = ("✓ You can work", "success bold")
    elif counts["ready"]:
        answer = ("▲ git needs you", "warning bold")
    elif is_checking and counts["not checked"]:
        answer = ("● Checking the agents…", "primary bold")
    elif may_still_work:
        answer = ("▲ No agent is known to work", "warning bold")
    elif counts["needs you"]:
        answer = ("✗ No agent can work yet", "error bold")
    else:
        return [("✗ No agent is installed", "error bold"), ("  Choose one below to see how to install it.", "muted")]

    spans = [answer]
    for group, style in _GROUP_STYLES.items():
        if counts[group]:
            words = "need you" if group == "needs you" and counts[group] > 1 else group
            separator = " · " if len(spans) > 1 else "  "
            spans += [(separator, "muted"), (f"{counts[group]} {words}", style)]
    return spans


# The cells of a row.


def _light(is_good: bool | None, style_if_bad: str = "error") -> Span:
    if is_good is None:
        return UNKNOWN
    return ("✓", "success") if is_good else ("✗", style_if_bad)


def version(health: Health) -> list[Span]:
    if not health.version:
        return [UNKNOWN]
    return [(one_line(health.version, _LONGEST_VERSION), "")]


def starts(health: Health) -> list[Span]:
    """Return the light of the probe that starts the CLI."""
    if health.state == "slow" and health.probe is None:
        return [("◐", "primary")]
    if health.state == "unusable":
        return [_light(False)]
    if health.checked_at is None and health.signed_in is None:  # Neither a probe nor a turn has shown that it does.
        return [UNKNOWN]
    return [_light(True)]


def signed_in(health: Health) -> list[Span]:
    return [_light(health.signed_in, "warning")]


def answers(health: Health) -> list[Span]:
    """Return the light of the last turn or test prompt, with the time to its first word."""
    if health.state == "failing":
        return [_light(False)]
    if health.state == "slow" and health.probe:
        return [("◐", "primary")]
    if not health.turns or (health.state == "signed_out" and health.turns[-1].succeeded):
        return [UNKNOWN]
    last = health.turns[-1]
    if not last.succeeded or last.time_to_first_text is None:
        return [_light(last.succeeded)]
    return [_light(True), (f" {figures.seconds(last.time_to_first_text)}", "")]


def bar(share: float, width: int, style: str) -> list[Span]:
    """Return a bar that is filled to a share between 0 and 1. It is empty only at 0, and full only at 1."""
    if share <= 0:
        filled = 0
    elif share >= 1:
        filled = width
    else:
        filled = min(width - 1, max(1, round(share * width)))
    return [("━" * filled, style), ("┄" * (width - filled), "muted")]


def quota(limit: RateLimit | None, width: int) -> list[Span]:
    """Return how much of a limit is used, as a bar and a figure. An unknown use has no bar."""
    if limit is None or limit.used_percent is None:
        return [UNKNOWN]
    used = limit.used_percent
    style = "warning" if used >= _NEARLY_USED_UP_PERCENT else "primary"
    figure = round(used) if used >= 100 else min(99, round(used))
    return [*bar(used / 100, width, style), (f" {figure:>2}%", "")]


def recent_turns(turns: Sequence[PastTurn], count: int) -> list[Span]:
    """Return a bar for each of the last turns, as high as the turn was long. A failed turn is a cross."""
    shown = turns[-count:]
    if not shown:
        return [UNKNOWN]
    bars = sparkline([turn.duration or 0 for turn in shown])
    spans = []
    for mark, turn in zip(bars, shown, strict=True):
        if turn.succeeded:
            spans.append((mark, "primary"))
        else:
            spans.append(("✗", "error"))
    return spans
