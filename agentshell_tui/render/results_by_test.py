"""The words and cells of the compare screen's Tests view."""

from collections.abc import Mapping, Sequence

from agentshell_core.model.by_test import TestRow
from agentshell_core.model.checks import THE_CHECK, Check, TestOutcome
from agentshell_core.model.text import one_line

from .rows import Span, printable

MAX_ROWS = 500
LEGEND = "✓ passed  ✗ failed  ⊘ cannot load  ○ skipped  ~ flaky  · not run"
_OUTCOMES: dict[TestOutcome | None, Span] = {
    "passed": ("✓ passed", "success"),
    "failed": ("✗ failed", "error"),
    "unloadable": ("⊘ no load", "muted"),
    "skipped": ("○ skipped", "warning"),
    "absent": ("· not run", "muted"),
    None: ("– unknown", "muted"),
}
_FLAKY: Span = ("~ flaky", "muted")
_WORDY_COLUMN = 9
_NARROWEST_NAME = 4
_ROOM_FOR_TESTS = 26
_GAP = 2


def _ending(name: str, room: int) -> str:
    """Shorten a name from the front, since the names of tests and of models differ at their ends."""
    if len(name) <= room:
        return name
    return f"…{name[1 - room :]}"


def _short_name(name: str, room: int) -> str:
    """Shorten a candidate's name, first of all by leaving out the agent in front of its model."""
    if len(name) <= room:
        return name
    return _ending(name.partition(":")[2] or name, room)


def table(rows: Sequence[TestRow], names: Mapping[str, Span], width: int) -> tuple[list[Span], list[list[Span]]]:
    """Return the header and the cells. `names` has the candidates in the order of the rows' results, by their ids.

    Where words do not fit, outcomes go by their symbols.
    """
    columns = len(names) + 2
    longest = max(_NARROWEST_NAME, (width - _ROOM_FOR_TESTS) // columns - _GAP)
    is_wordy = longest >= _WORDY_COLUMN
    short_names = {key: (_short_name(name, longest), style) for key, (name, style) in names.items()}
    header: list[Span] = [("Test", ""), ("By", ""), ("Base", ""), *short_names.values()]

    cells = []
    for row in rows[:MAX_ROWS]:
        author = short_names[row.author] if row.author else ("", "")
        outcomes = [_OUTCOMES[row.before], *(_OUTCOMES[result.after if result else None] for result in row.results)]
        if row.is_flaky:
            outcomes = [_FLAKY] * len(outcomes)
        cells.append([author, *((text if is_wordy else text[0], style) for text, style in outcomes)])

    widths = [max(len(text) for text, _ in column) + _GAP for column in zip(header[1:], *cells, strict=True)]
    room = max(10, width - 3 - sum(widths))
    for row, line in zip(rows, cells, strict=False):
        name = "its changes to the tests" if row.name == THE_CHECK else one_line(row.name, 2000)
        line.insert(0, (_ending(name, room), "bold" if row.candidates_differ and not row.is_flaky else ""))
    if len(rows) > MAX_ROWS:
        cells.append([(f"and {len(rows) - MAX_ROWS:,} more", "muted"), *[("", "")] * columns])
    return header, cells


def outputs(row: TestRow, names: Sequence[Span], base: Check | None) -> list[Span]:
    """Return what a test printed wherever it failed. Outputs that are alike are shown once."""
    failed = []
    for (name, _), result in zip(names, row.results, strict=True):
        if result and result.after in ("failed", "unloadable"):
            failed.append((name, result.output))
    if base and row.author is None and row.name in base.by_test:
        failed.append(("the base", base.by_test[row.name].output))

    spans: list[Span] = []
    for output in dict.fromkeys(output for _, output in failed):
        who = ", ".join(name for name, own in failed if own == output)
        spans.append((f"✗ {who}\n", "error bold"))
        spans.append((f"{printable(output) or 'No output was kept for this one.'}\n\n", ""))
    return spans or [("It fails on no candidate, so there is no output.", "muted")]
