"""Results from a pytest that does not load our shim, as under `PYTHONPATH=src pytest` or `python -I -m pytest`.

`PYTEST_ADDOPTS` asks for a JUnit report. Wherever the shim does load, it takes that option out again.
"""

import contextlib
import itertools
import os
import re
import shlex
import threading

from .base import CheckRun, ReportBuilder
from .junit_xml import parse_junit

_SETTINGS_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_POLL_SECONDS = 0.05

# pytest expands variables in the report's path. This one is set only for a pytest that a test has started, whose
# report therefore lands in another folder.
_OUTERMOST_RUN = "$PYTEST_CURRENT_TEST"


class PytestFallback:
    """Asks pytest for a JUnit report, and keeps one for each time that the check runs pytest."""

    def __init__(self, run: CheckRun) -> None:
        self._run = run
        self._folder = run.scratch / "pytest-reports" / _OUTERMOST_RUN
        self._latest_report = self._folder / "latest.xml"
        self._check_ended = threading.Event()
        self._keeper = threading.Thread(target=self._keep_reports, name="pytest reports", daemon=True)

    def start(self, own_options: str) -> str:
        """Return the option to add to `PYTEST_ADDOPTS`, or "" if it would clash with the project's own options."""
        if self._clashes_with_project(own_options):
            return ""
        self._folder.mkdir(parents=True, exist_ok=True)
        if self._keeper.ident is None:
            self._keeper.start()
        return shlex.quote(f"--junitxml={self._latest_report}")

    def read(self, results: ReportBuilder) -> None:
        """Add the results in every report that was kept."""
        self._check_ended.set()
        if self._keeper.is_alive():
            self._keeper.join()
        for report in sorted(self._folder.glob("*.xml")):
            cases = parse_junit(report)
            if cases is None:
                continue
            results.add_runner("pytest")
            for case in cases:
                file = self._find_module(case.group or case.title)
                if case.is_collection_error:
                    results.add_load_failure("pytest", file or case.name, file or "", case.output)
                elif case.group:  # A module that skips itself whole has an entry too, with no class.
                    results.add_test("pytest", case.name, case.outcome, file, case.output)

    def _clashes_with_project(self, own_options: str) -> bool:
        """Return whether the project turns JUnit reports off, or has settings whose report ours would replace."""
        folders = {self._run.cwd, self._run.worktree}
        texts = [self._run.read_text(os.path.join(folder, name)) for folder in folders for name in _SETTINGS_FILES]
        settings = "\n".join([own_options, *texts])
        return "no:junitxml" in self._run.scripts or re.search("junit-?xml", settings) is not None

    def _keep_reports(self) -> None:
        """Move each report aside before the next pytest overwrites it. One that is being written stays whole."""
        for number in itertools.count():
            if self._check_ended.wait(_POLL_SECONDS) or not self._folder.is_dir():
                return
            with contextlib.suppress(OSError):
                self._latest_report.rename(self._folder / f"{number}.xml")

    def _find_module(self, dotted_name: str) -> str | None:
        """Return the file for a name such as `tests.test_cart.TestTotal`."""
        parts = dotted_name.split(".")
        for length in range(len(parts), 0, -1):
            for folder in (self._run.cwd, self._run.worktree):
                path = os.path.join(folder, *parts[:length]) + ".py"
                if os.path.isfile(path):
                    return self._run.relative_path(path)
        return None
