"""Lays out the compare screen's table for the room that there is.

On a narrow screen the names fall back to their short forms, and then all cells. If that is not enough, only the
candidates around the cursor show. In the same way, only the tests around the cursor show if there are too many.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from .evidence_rows import Cell, EvidenceRow
from .rows import Span, clipped, width_of

_GAP = 2
_MOST_AIR = 8  # What a column may gain on a wide screen.
_CURSOR_WIDTH = 2
_NARROWEST_TITLES = 24
_WIDEST_TITLES = 72
_SHORTEST_TEST_NAME = 4
_FEWEST_TESTS = 2
_MORE_CANDIDATES_WIDTH = len(" ←10 1→")


@dataclass(frozen=True)
class Cursor:
    """The indexes of the selected row and of the selected candidate."""

    row: int
    column: int


@dataclass(frozen=True)
class _Columns:
    """Which form of the cells is used, which candidates show, and how wide each column is."""

    is_short: bool
    titles: int
    base: int
    candidates: dict[int, int]  # Each visible candidate's width, by its index.

    def form_of(self, cell: Cell) -> Sequence[Span]:
        return cell.short if self.is_short else cell.full


def lay_out(rows: Sequence[EvidenceRow], cursor: Cursor, width: int, height: int) -> list[list[Span]]:
    """Return the table's lines. A click on a cell runs the action `select(row, column)`."""
    visible = _visible_rows(rows, cursor.row, height)
    if not _fit_in_full([rows[index] for index in visible], width):
        rows = [_with_short_names(row) for row in rows]
    columns = _plan_columns([rows[index] for index in visible], cursor.column, width)
    tests = [index for index, row in enumerate(rows) if row.kind == "test"]
    visible_tests = [index for index in visible if rows[index].kind == "test"]

    lines = []
    for index in visible:
        lines.append(_line(rows[index], index, cursor, columns))
        if len(visible_tests) < len(tests) and index == visible_tests[-1]:
            first = tests.index(visible_tests[0]) + 1
            last = tests.index(visible_tests[-1]) + 1
            lines.append([(" " * _CURSOR_WIDTH, ""), (f"tests {first:,} to {last:,} of {len(tests):,}", "muted")])
    return lines


def _visible_rows(rows: Sequence[EvidenceRow], cursor_row: int, height: int) -> list[int]:
    """Return the indexes of the rows to show. Only tests are ever left out, a page at a time."""
    tests = [index for index, row in enumerate(rows) if row.kind == "test"]
    others = [index for index, row in enumerate(rows) if row.kind != "test"]
    room = height - len(others)
    if len(tests) <= max(room, _FEWEST_TESTS + 1):
        return list(range(len(rows)))
    page_size = max(_FEWEST_TESTS, room - 1)  # One line says which tests these are.
    position = min(max(0, cursor_row - tests[0]), len(tests) - 1)
    first = min(position // page_size * page_size, len(tests) - page_size)
    return sorted(others + tests[first : first + page_size])


def _fit_in_full(rows: Sequence[EvidenceRow], width: int) -> bool:
    """Say whether every candidate shows with its cells in full, and each test with its author and some of its name."""
    columns = _columns_in_one_form(rows, 0, width, is_short=False)
    longest_note = max(width_of(row.note.full) for row in rows)
    has_room_for_notes = not longest_note or columns.titles >= longest_note + _GAP + _SHORTEST_TEST_NAME
    return has_room_for_notes and len(columns.candidates) == len(rows[0].cells)


def _with_short_names(row: EvidenceRow) -> EvidenceRow:
    if row.kind != "names":
        return row
    return replace(row, cells=[Cell.plain(*cell.short) for cell in row.cells])


def _plan_columns(rows: Sequence[EvidenceRow], cursor_column: int, width: int) -> _Columns:
    """Choose the full forms if every candidate fits with them, and otherwise the short ones."""
    return _columns_in_one_form(rows, cursor_column, width, is_short=not _fit_in_full(rows, width))


def _columns_in_one_form(rows: Sequence[EvidenceRow], cursor_column: int, width: int, *, is_short: bool) -> _Columns:
    def width_of_cell(cell: Cell) -> int:
        return width_of(cell.short if is_short else cell.full)

    wanted_for_titles = 0
    for row in rows:
        note_width = width_of_cell(row.note)
        if note_width:
            note_width += _GAP
        wanted_for_titles = max(wanted_for_titles, cell_len(row.title[0]) + note_width)
    least_for_titles = min(wanted_for_titles, max(_NARROWEST_TITLES, width // 3))

    base = max(width_of_cell(row.base) for row in rows) + _GAP
    widths = []
    for column in range(len(rows[0].cells)):
        widths.append(max(width_of_cell(row.cells[column]) for row in rows) + _GAP)

    room = width - _CURSOR_WIDTH - _GAP - base
    if is_short and sum(widths) > room - least_for_titles:  # A candidate is worth more than a test's whole name.
        least_for_titles = min(least_for_titles, _NARROWEST_TITLES)
    if sum(widths) > room - least_for_titles:
        room -= _MORE_CANDIDATES_WIDTH
    candidates = _candidates_that_fit(widths, cursor_column, room - least_for_titles)
    titles = min(wanted_for_titles, _WIDEST_TITLES, room - sum(candidates.values()))

    spare = room - titles - sum(candidates.values())
    more_air = min(_MOST_AIR, spare // (len(candidates) + 2))
    airy_candidates = {index: each + more_air for index, each in candidates.items()}
    return _Columns(is_short, max(1, titles + more_air), base + more_air, airy_candidates)


def _candidates_that_fit(widths: Sequence[int], cursor_column: int, room: int) -> dict[int, int]:
    """Return the widths of as many neighbouring candidates as fit, by index. The selected one is always among them."""
    first = 0
    while first < cursor_column and sum(widths[first : cursor_column + 1]) > room:
        first += 1
    end = cursor_column + 1
    while end < len(widths) and sum(widths[first : end + 1]) <= room:
        end += 1
    return {index: widths[index] for index in range(first, end)}


def _line(row: EvidenceRow, index: int, cursor: Cursor, columns: _Columns) -> list[Span]:
    is_selected = index == cursor.row
    line: list[Span] = [("▸ " if is_selected else "  ", "primary")]
    title = _padded(_title(row, columns), columns.titles + _GAP)
    line += _clickable(title, index, cursor.column)
    line += _padded(columns.form_of(row.base), columns.base)

    for column, width in columns.candidates.items():
        cell = _padded([(" ", ""), *columns.form_of(row.cells[column])], width)
        if column == cursor.column:
            # The selected candidate's whole column is shaded, since the keys act on that candidate.
            highlight = "reverse" if is_selected else "block"
            cell = [(text, f"{style} {highlight}") for text, style in _in_one_colour(cell, is_selected)]
        line += _clickable(cell, index, column)

    if row.kind == "names":
        line += _counts_out_of_sight(row, columns)
    return line


def _counts_out_of_sight(row: EvidenceRow, columns: _Columns) -> list[Span]:
    """Say how many more candidates there are to the left and to the right."""
    to_the_left = min(columns.candidates)
    to_the_right = len(row.cells) - 1 - max(columns.candidates)
    counts = []
    if to_the_left:
        counts.append((f" ←{to_the_left}", "muted"))
    if to_the_right:
        counts.append((f" {to_the_right}→", "muted"))
    return counts


def _in_one_colour(cell: list[Span], is_reversed: bool) -> list[Span]:
    """Give a cell that will be reversed its first word's colour throughout, so that it reads as one block."""
    if not is_reversed:
        return cell
    colour = next((style for text, style in cell if text.strip()), "")
    return [(text, colour) for text, _ in cell]


def _title(row: EvidenceRow, columns: _Columns) -> list[Span]:
    """Return a row's title and its note, cut to their column."""
    if row.kind != "test":
        return list(clipped([row.title], columns.titles).spans)
    note = list(columns.form_of(row.note))
    if note:
        note.insert(0, (" " * _GAP, ""))
    name, style = row.title
    return [(ending(name, columns.titles - width_of(note)), style), *note]


def ending(name: str, room: int) -> str:
    """Shorten a name from the front, since the names of tests and of models differ at their ends."""
    if cell_len(name) <= room:
        return name
    kept = name[-room:]
    while kept and cell_len(kept) > room - 1:
        kept = kept[1:]
    return f"…{kept}"


def _padded(spans: Sequence[Span], width: int) -> list[Span]:
    return [*spans, (" " * (width - width_of(spans)), "")]


def _clickable(spans: Sequence[Span], row: int, column: int) -> list[Span]:
    return [(text, f"{style}!screen.select({row}, {column})") for text, style in spans]
