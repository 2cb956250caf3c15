"""Recognises a report in a general format, such as JUnit or TAP, that repeats results which we already have."""

import os
import re
from typing import Protocol, TypeVar

from .base import CheckRun
from .report import RunnerReport, TestOutcome


class _Case(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def outcome(self) -> TestOutcome: ...


_CaseT = TypeVar("_CaseT", bound=_Case)


class KnownResults:
    """The results in a report so far. Tools join the parts of a name differently, so only its words are compared."""

    def __init__(self, run: CheckRun, report: RunnerReport) -> None:
        self.has_any = bool(report.runners)
        self._run = run
        self._report = report
        self._endings: set[tuple[tuple[str, ...], bool]] | None = None

    def without_repeats(self, cases: list[_CaseT]) -> list[_CaseT]:
        """Leave out the known cases, if they are at least half. Otherwise a few titles just happen to be the same."""
        if self._endings is None:
            self._endings = self._find_endings()
        new_cases = []
        for case in cases:
            words = _words(self._run.without_own_paths(case.title))
            if (words, case.outcome == "failed") not in self._endings:
                new_cases.append(case)
        if len(new_cases) > len(cases) / 2:
            return cases
        return new_cases

    def _find_endings(self) -> set[tuple[tuple[str, ...], bool]]:
        """Return each run of words that a known name ends with, and whether that name failed."""
        names = [(name, test.outcome == "failed") for name, test in self._report.tests.items()]
        for name in self._report.load_failures:
            names.append((name, True))
            names.append((os.path.splitext(name)[0], True))
        endings: set[tuple[tuple[str, ...], bool]] = set()
        for name, has_failed in names:
            words = _words(name)
            endings.update((words[start:], has_failed) for start in range(len(words)))
        return endings


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", name))
