"""The list of completions that stands above the prompt."""

from collections.abc import Sequence

from rich.cells import cell_len

from agentshell_core.model.text import one_line

from ..completion import Completion
from ..render.rows import Span

_NAME_WIDTH = 22  # A name and its key share this many columns, unless they need more.


def completion_spans(choices: Sequence[Completion], chosen: int, height: int) -> list[Span]:
    """Return at most `height` lines of the list, with the chosen completion among them."""
    lines, chosen_line = _all_lines(choices, chosen)
    if len(lines) > height:
        room = height - 1
        first = max(0, min(chosen_line - room // 2, len(lines) - room))
        position = f"{chosen + 1} of {len(choices)} · ↑↓ move · type to narrow · Tab completes"
        lines = [*lines[first : first + room], [(position, "muted")]]
    spans: list[Span] = []
    for line in lines:
        spans += [*line, ("\n", "")]
    return spans[:-1]


def _all_lines(choices: Sequence[Completion], chosen: int) -> tuple[list[list[Span]], int]:
    """Return a line for each heading and each completion, and the number of the chosen one's line."""
    lines: list[list[Span]] = []
    chosen_line = 0
    section = ""
    for number, choice in enumerate(choices):
        if choice.section != section:
            section = choice.section
            lines.append([(section, "bold")])
        mark = " "
        name_style = ""
        if number == chosen:
            chosen_line = len(lines)
            mark = "›"
            name_style = "key"
        name = one_line(choice.text)
        click = f"!screen.complete({number})"
        details = f"{key_beside(name, choice.key)}  {choice.hint}"
        lines.append([(f"{mark} {name} ", name_style + click), (details, f"muted{click}")])
    return lines, chosen_line


def key_beside(name: str, key: str) -> str:
    """Return a key with the spaces before it that make all keys of a list end in the same column."""
    return key.rjust(_NAME_WIDTH - 1 - cell_len(name))
