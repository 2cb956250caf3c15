"""The words and cells of the compare screen's Tests view."""

from collections.abc import Sequence

from agentshell_core.model.by_test import TestRow
from agentshell_core.model.checks import Check, TestOutcome
from agentshell_core.model.text import one_line

from .rows import Span, printable

MAX_ROWS = 500
_OUTCOMES: dict[TestOutcome | None, Span] = {
    "passed": ("✓ passed", "success"),
    "failed": ("✗ failed", "error"),
    "skipped": ("○ skipped", "warning"),
    "absent": ("· not run", "muted"),
    None: ("– unknown", "muted"),
}
_WORDY_COLUMN = 12
LEGEND = "✓ passed  ✗ failed  ○ skipped  · not run. Other tests are as on the base"


def _ending(name: str, room: int) -> str:
    """Names of tests and of models differ at their ends."""
    return name if len(name) <= room else f"…{name[1 - room :]}"


def table(rows: Sequence[TestRow], names: Sequence[Span], width: int) -> tuple[list[Span], list[list[Span]]]:
    """The header and the cells. Where words do not fit, candidates go by their place, and outcomes by their symbol."""
    is_wordy = width >= 26 + _WORDY_COLUMN * (len(names) + 1)
    longest = max(_WORDY_COLUMN - 4, (width - 30) // (len(names) + 1) - 5)
    titles = [
        (f"#{place} {_ending(name, longest) * is_wordy}".strip(), style) for place, (name, style) in enumerate(names, 1)
    ]
    header = [("Test", ""), ("Base", ""), *titles]
    room = width - 3 - sum(max(len(title), 9 * is_wordy) + 2 for title, _ in header[1:])
    cells = []
    for row in rows[:MAX_ROWS]:
        outcomes = [
            _OUTCOMES[each] for each in (row.before, *(result.after if result else None for result in row.results))
        ]
        title = (_ending(one_line(row.name, 2000), max(room, 10)), "bold" * row.candidates_differ)
        cells.append([title, *((text if is_wordy else text[0], style) for text, style in outcomes)])
    if len(rows) > MAX_ROWS:
        cells.append([(f"and {len(rows) - MAX_ROWS:,} more", "muted"), *[("", "")] * (len(names) + 1)])
    return header, cells


def outputs(row: TestRow, names: Sequence[Span], base: Check | None) -> list[Span]:
    """Of its failures. Those that are alike are shown once."""
    failed = [
        (name, result.output)
        for (name, _), result in zip(names, row.results, strict=True)
        if result and result.after == "failed"
    ]
    if base and (on_base := base.by_test.get(row.name)):
        failed.append(("the base", on_base.output))
    spans: list[Span] = []
    for output in dict.fromkeys(output for _, output in failed):
        who = ", ".join(name for name, own in failed if own == output)
        spans += [(f"✗ {who}\n", "error bold"), (f"{printable(output) or 'Its output is in the Check view.'}\n\n", "")]
    return spans or [("It fails nowhere, so there is no output.", "muted")]
