"""A checked candidate, as the steps that set candidates against each other need it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..model.checks import THE_CHECK, Check
from ..model.merits import Merits, merits_of
from .reading.change import SortedChange
from .run import Run
from .runner import CodeUnderTest
from .runners.collector import can_focus
from .runners.report import CaseResult, Focus


@dataclass(eq=False)
class CheckedCandidate:
    """A candidate with a verdict. The steps replace `check` as they learn more. `base` is the run of its base."""

    id: str
    code: CodeUnderTest
    change: SortedChange
    check: Check
    base: Run

    @property
    def merits(self) -> Merits:
        return merits_of(self.check)

    @property
    def reaches_tests(self) -> bool:
        """Return whether its own run of the check got as far as a test runner."""
        return self.check.tests is not None and bool(self.check.passed or self.check.tests.failing)

    def file_of(self, test: str) -> str | None:
        case = self.case_of(test)
        return case.file if case else None

    def case_of(self, test: str) -> CaseResult | None:
        """Return where a test of this candidate or of its base is defined, and which runner has it."""
        result = self.check.by_test.get(test)
        if result and result.runner:
            return CaseResult("passed", result.runner, result.file)
        return self.base.tests.get(test)

    def focus_on(self, tests: Iterable[str]) -> Focus | None:
        """Return what makes a run leave out all but these tests, if the check's runners allow that."""
        cases = {name: self.case_of(name) for name in tests}
        known = {name: case for name, case in cases.items() if case}
        runners = {case.runner for case in known.values()}
        if THE_CHECK in cases or not known or not can_focus(runners):
            return None
        return Focus(known, frozenset())
