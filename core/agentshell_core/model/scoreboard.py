"""The scoreboard's columns, the same on the screen, in the terminal and in the report."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import figures
from .comparison import Candidate, Comparison
from .text import plural, some


class Column(NamedTuple):
    title: str
    value: Callable[[Candidate], float | None]
    show: Callable[[float | None], str]

    def best(self, candidates: Sequence[Candidate]) -> float | None:
        """The lowest known figure among the contenders, if there are two to compare."""
        known = [value for each in contenders(candidates) if (value := self.value(each)) is not None]
        return min(known) if len(set(known)) > 1 else None


def contenders(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that did the task. Speed is no merit in one that failed, or changed nothing when others did."""
    good = [each for each in candidates if each.good]
    working = [each for each in good if each.changes and each.changes.files]
    return working or good


def _tokens(candidate: Candidate) -> int | None:
    spent, made = candidate.result.input_tokens, candidate.result.output_tokens
    return None if spent is None or made is None else spent + made


_COLUMNS = (
    Column("First text", lambda each: each.result.time_to_first_text, figures.seconds),
    Column("Time", lambda each: each.result.duration, figures.seconds),
    Column("Tokens", _tokens, figures.tokens),
    Column("Cost", lambda each: each.result.cost, figures.dollars),
    Column("Tools", lambda each: None if each.result.duration is None else len(each.result.tools), figures.tokens),
)
_ROUNDS = Column("Rounds", lambda each: None if each.is_selection else each.rounds, figures.tokens)


def columns(comparison: Comparison) -> tuple[Column, ...]:
    """The rounds show once somebody has had a second. The other figures are summed over them."""
    has_rounds = any(each.rounds > 1 for each in comparison.candidates.values())
    return (_ROUNDS, *_COLUMNS) if has_rounds else _COLUMNS


def header(comparison: Comparison) -> list[str]:
    return ["#", "Agent", "Status", "Check", "Files", "Lines", *(column.title for column in columns(comparison))]


def row(comparison: Comparison, candidate: Candidate) -> list[str]:
    changes = candidate.changes
    return [
        str(comparison.place(candidate.result.id) or figures.UNKNOWN),
        candidate.label,
        candidate.result.status.replace("_", " "),
        candidate.check.verdict if candidate.check else figures.UNKNOWN,
        f"{len(changes.files)}{' (tests!)' if changes.test_files else ''}" if changes else figures.UNKNOWN,
        f"+{changes.added} -{changes.removed}" if changes else figures.UNKNOWN,
        *(column.show(column.value(candidate)) for column in columns(comparison)),
    ]


def kinship(comparison: Comparison, candidate: Candidate, name: Callable[[Candidate], str]) -> list[str]:
    """What it has in common with other candidates."""
    sources = [name(comparison.candidates[each]) for each in candidate.sources if each in comparison.candidates]
    said = [f"It is made of parts of {some(sources)}."] if sources else []
    if twins := comparison.identical_to(candidate):
        said.append(f"Its changes are identical to those of {some(list(map(name, twins)))}.")
    return said


def remarks(comparison: Comparison, candidate: Candidate) -> list[str]:
    """What a row has no room for."""
    said = [candidate.result.reason] if candidate.result.reason else []
    said += kinship(comparison, candidate, lambda each: each.label)
    check = candidate.check
    if check and check.tests:
        tests = check.tests
        still_failing = [name for name in tests.failing if name not in tests.broke]
        lists = {
            "Fixed": tests.fixed,
            "Broke": tests.broke,
            "Skipped or removed": tests.skipped,
            "Rewrote": tests.rewritten,
            "Fails": still_failing,
        }
        said += [f"{verb} {plural(len(names), 'test')}: {some(names, 3)}." for verb, names in lists.items() if names]
    if check and check.passed and check.passed_with_base_tests is False:
        said.append("It passes only with its own changes to the tests.")
    if candidate.changes and candidate.changes.test_files:
        said.append(f"It changed test files: {some(candidate.changes.test_files)}.")
    if candidate.never_loaded:
        said.append(f"The check never loads what it changed: {some(candidate.never_loaded)}.")
    if candidate.not_held:
        said.append(f"Not checked or applied, being ignored or a nested repository: {some(candidate.not_held)}.")
    if check and check.pending:
        said.append(f"Its latest work is unchecked. {check.output}")
    elif check and check.could_not_run:
        said.append(f"The check could not run: {check.output[-300:]}")
    return said
