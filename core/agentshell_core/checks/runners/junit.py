"""Any runner that the check tells to write JUnit XML to `$AGENTSHELL_JUNIT`, as one file or a folder of them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from .base import ReportBuilder, Runner
from .junit_xml import JUnitCase, parse_junit
from .report import Report

REPORT_VARIABLE = "AGENTSHELL_JUNIT"


class JUnitRunner(Runner):
    """Reads the reports in `$AGENTSHELL_JUNIT`, without the tests that another runner's module has reported."""

    @property
    def _path(self) -> Path:
        return self.run.scratch / "junit.xml"

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        return {REPORT_VARIABLE: str(self._path)}

    def read(self, results: ReportBuilder) -> None:
        files = [self._path]
        if self._path.is_dir():
            files = sorted(self._path.rglob("*.xml"))
        known = _KnownResults(results.report)
        for file in files:
            cases = parse_junit(file)
            if cases is None:
                continue
            new_cases = self._without_repeats(cases, known)
            if new_cases or not results.report.runners:
                results.add_runner("junit")
            for case in new_cases:
                self._add(case, results)

    def _without_repeats(self, cases: list[JUnitCase], known: "_KnownResults") -> list[JUnitCase]:
        """Leave out the known cases, if this report describes a run that has been read in another way."""
        if self.run.focus is not None and known.has_any:
            # Some runners call the tests outside the focus skipped.
            cases = [case for case in cases if case.outcome != "skipped" or case.name in self.run.focus.tests]
        new_cases = [case for case in cases if not known.has(self.run.without_own_paths(case.title), case)]
        if len(new_cases) > len(cases) / 2:
            return cases  # It is another runner's, and a few titles happen to be the same.
        return new_cases

    def _add(self, case: JUnitCase, results: ReportBuilder) -> None:
        file = self._find_file(case)
        if case.is_collection_error:
            results.add_load_failure("junit", file or case.name, file or "", case.output)
        else:
            results.add_test("junit", case.name, case.outcome, file, case.output)

    def _find_file(self, case: JUnitCase) -> str | None:
        """Return the file that the case names, either outright or as its class."""
        for spelling in (case.file, case.group):
            for folder in (self.run.cwd, self.run.worktree):
                if spelling and os.path.isfile(os.path.join(folder, spelling)):
                    return self.run.relative_path(os.path.join(folder, spelling))
        return None


class _KnownResults:
    """Recognises results that are already in a report. Tools join a name's parts differently, so words are compared."""

    def __init__(self, report: Report) -> None:
        self.has_any = bool(report.runners)
        self._endings: set[tuple[tuple[str, ...], bool]] = set()
        for name, test in report.tests.items():
            self._remember(name, has_failed=test.outcome == "failed")
        for name in report.load_failures:
            self._remember(name, has_failed=True)
            self._remember(os.path.splitext(name)[0], has_failed=True)

    def has(self, title: str, case: JUnitCase) -> bool:
        return (_words(title), case.outcome == "failed") in self._endings

    def _remember(self, name: str, *, has_failed: bool) -> None:
        words = _words(name)
        for start in range(len(words)):
            self._endings.add((words[start:], has_failed))


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", name))
