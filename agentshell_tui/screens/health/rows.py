"""Lays the agents out as a table, with as many columns as there is room for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentshell_core.model import figures
from agentshell_core.model.health import Health
from agentshell_core.model.text import without_middle

from ...render import health_words
from ...render.rows import Span, width_of
from ..base import COLUMN_GAP

Row = list[list[Span]]


class _Layout(NamedTuple):
    columns: tuple[str, ...]
    bar_width: int
    turns_shown: int
    longest_name: int = 40


_LIGHTS = ("starts", "sign-in", "answers")
_LAYOUTS = (  # The first that fits is taken.
    _Layout(("agent", "state", "version", *_LIGHTS, "quota used", "recent turns", "last used", "panes"), 14, 16),
    _Layout(("agent", "state", "version", *_LIGHTS, "quota used", "recent turns", "panes"), 10, 12),
    _Layout(("agent", "state", "version", *_LIGHTS, "quota used", "turns"), 8, 8),
    _Layout(("agent", "state", *_LIGHTS, "quota used", "turns"), 6, 7),
    _Layout(("agent", "state", *_LIGHTS, "quota used", "turns"), 5, 5),
    _Layout(("agent", "state", *_LIGHTS, "quota used", "turns"), 5, 5, longest_name=11),
    _Layout(("agent", "state", *_LIGHTS), 0, 1),
)


def _row(health: Health, activity: str | None, panes: Sequence[int], layout: _Layout) -> Row:
    standing = health_words.standing_of(health)
    is_missing = health.state == "missing"
    state = [(standing.words, standing.style)]
    if activity == "testing" or (activity and standing is health_words.NOT_CHECKED):
        state = [(f"{activity}…", "primary")]
    name_style = "muted" if is_missing else f"@{health.agent} bold"
    name = without_middle(health.agent, layout.longest_name)
    cells = {"agent": [(f"{standing.mark} ", standing.style), (name, name_style)], "state": state}
    if not is_missing:
        turns = health_words.recent_turns(health.turns, layout.turns_shown)
        cells |= {
            "version": health_words.version(health),
            "starts": health_words.starts(health),
            "sign-in": health_words.signed_in(health),
            "answers": health_words.answers(health),
            "quota used": health_words.quota(health_words.tightest_limit(health), layout.bar_width),
            "recent turns": turns,
            "turns": turns,
            "last used": [(figures.ago(health.turns[-1].at), "muted") if health.turns else health_words.UNKNOWN],
            "panes": [(", ".join(map(str, panes)), "")],
        }
    return [cells.get(column, []) for column in layout.columns]


def _width(header: Sequence[str], rows: list[Row]) -> int:
    titles: Row = [[(title, "")] for title in header]
    widths = [max(map(width_of, column)) for column in zip(titles, *rows, strict=True)]
    return sum(widths) + COLUMN_GAP * (len(widths) - 1)


def table(
    agents: Sequence[Health], activities: Mapping[str, str], panes: Mapping[str, list[int]], room: int
) -> tuple[list[str], list[Row]]:
    """Return the header and a row for each agent. `activities` says which probe is running, by agent."""
    for layout in _LAYOUTS:
        header = ["  agent", *layout.columns[1:]]
        rows = [_row(each, activities.get(each.agent), panes.get(each.agent, []), layout) for each in agents]
        if _width(header, rows) <= room:
            break
    return header, rows
