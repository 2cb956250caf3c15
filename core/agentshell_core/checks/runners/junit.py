"""Any runner that the check tells to write JUnit XML to `$AGENTSHELL_JUNIT`, as one file or a folder of them."""

import os
from collections.abc import Mapping
from pathlib import Path

from .base import ReportBuilder, Runner
from .junit_xml import JUnitCase, parse_junit
from .repeats import KnownResults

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
        known = KnownResults(self.run, results.report)
        for file in files:
            cases = parse_junit(file)
            if cases is None:
                continue
            new_cases = self._without_repeats(cases, known)
            if new_cases or not results.report.runners:
                results.add_runner("junit")
            for case in new_cases:
                self._add(case, results)

    def _without_repeats(self, cases: list[JUnitCase], known: KnownResults) -> list[JUnitCase]:
        """Leave out the known cases, if this report describes a run that has been read in another way."""
        if self.run.focus is not None and known.has_any:
            # Some runners call the tests outside the focus skipped.
            cases = [case for case in cases if case.outcome != "skipped" or case.name in self.run.focus.tests]
        return known.without_repeats(cases)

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
