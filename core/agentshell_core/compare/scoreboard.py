"""The scoreboard's columns, the same on the screen, in the terminal and in the report."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import figures
from .comparison import Candidate


class Column(NamedTuple):
    title: str
    value: Callable[[Candidate], float | None]
    show: Callable[[float | None], str]

    def best(self, candidates: Sequence[Candidate]) -> float | None:
        """The lowest known figure among those that ran, if there are two to compare."""
        known = [v for each in candidates if each.result.status == "succeeded" and (v := self.value(each)) is not None]
        return min(known) if len(set(known)) > 1 else None


def _tokens(candidate: Candidate) -> int | None:
    spent, made = candidate.result.input_tokens, candidate.result.output_tokens
    return None if spent is None or made is None else spent + made


COLUMNS = (
    Column("First text", lambda each: each.result.time_to_first_text, figures.seconds),
    Column("Time", lambda each: each.result.duration, figures.seconds),
    Column("Tokens", _tokens, figures.tokens),
    Column("Cost", lambda each: each.result.cost, figures.dollars),
    Column("Tools", lambda each: None if each.result.duration is None else len(each.result.tools), figures.tokens),
)
HEADER = ("#", "Agent", "Status", "Check", "Files", "Lines", *(column.title for column in COLUMNS))


def row(place: int, candidate: Candidate) -> list[str]:
    changes = candidate.changes
    return [
        str(place),
        candidate.label,
        candidate.result.status.replace("_", " "),
        candidate.check.word if candidate.check else figures.UNKNOWN,
        f"{len(changes.files)}{' (tests!)' if changes.test_files else ''}" if changes else figures.UNKNOWN,
        f"+{changes.added} -{changes.removed}" if changes else figures.UNKNOWN,
        *(column.show(column.value(candidate)) for column in COLUMNS),
    ]


def remarks(candidate: Candidate) -> list[str]:
    """What a row has no room for."""
    said = [candidate.result.reason] if candidate.result.reason else []
    if candidate.changes and candidate.changes.test_files:
        said.append(f"It changed test files: {', '.join(candidate.changes.test_files)}.")
    if candidate.check and candidate.unverifiable:
        said.append(f"The check could not run: {candidate.check.output[-300:]}")
    return said
