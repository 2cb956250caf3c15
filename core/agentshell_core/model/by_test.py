"""Tests by candidates: the rows of the compare screen's Tests view."""

from collections.abc import Sequence
from typing import NamedTuple

from .checks import Check, TestOutcome, TestResult


class TestRow(NamedTuple):
    """`results` has one for each check, and None where that gave no report."""

    name: str
    before: TestOutcome
    results: list[TestResult | None]

    @property
    def candidates_differ(self) -> bool:
        return len({result.after for result in self.results if result}) > 1

    @property
    def fails(self) -> bool:
        return any(result.after == "failed" for result in self.results if result)

    @property
    def has_changed(self) -> bool:
        return any(result.after != self.before for result in self.results if result)


def rows_by_test(checks: Sequence[Check | None]) -> list[TestRow]:
    """Those on which the candidates differ, then those that all have changed, then those that fail everywhere.

    A test that passes on the base and for every candidate has no row.
    """
    reports = [check.by_test if check and check.tests else None for check in checks]
    before = {name: result.before for report in reports if report for name, result in report.items()}
    rows = []
    for name, outcome in before.items():
        unchanged = TestResult(outcome, outcome)
        rows.append(TestRow(name, outcome, [None if each is None else each.get(name, unchanged) for each in reports]))
    return sorted(rows, key=lambda row: (not row.candidates_differ, not row.has_changed, not row.fails, row.name))
