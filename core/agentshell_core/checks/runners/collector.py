"""Prepares every runner for one run of a check, and merges what they report."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from .base import CheckRun, ReportBuilder, Runner, Stream
from .cargo import CargoRunner
from .ctest import CTestRunner
from .go import GoRunner
from .junit import JUnitRunner
from .jvm import GradleRunner, MavenRunner
from .nextest import NextestRunner
from .node import NodeRunner
from .python import PythonRunner
from .report import Focus, RunnerReport
from .tap import TapRunner

# The general formats come last, because they leave out what a runner before them has already reported.
RUNNERS: tuple[type[Runner], ...] = (
    PythonRunner,
    NodeRunner,
    GoRunner,
    CargoRunner,
    NextestRunner,
    CTestRunner,
    MavenRunner,
    GradleRunner,
    JUnitRunner,
    TapRunner,
)
_SHARED_VARIABLES = ("PYTHONPATH", "PYTEST_ADDOPTS", "NODE_OPTIONS", "TOX_OVERRIDE")


class ReportCollector:
    """Collects the results by test of one run of a check.

    Call `variables` just before the check starts, write its whole output to `output_path`, and then call `read`.
    `cwd` is the full path of the folder where it runs, and `scratch` is a folder that only this run uses.
    """

    def __init__(self, worktree: str, cwd: str, scratch: Path, command: str, focus: Focus | None = None) -> None:
        self._run = CheckRun(worktree, cwd, scratch, command, focus)
        self._runners = [runner_type(self._run) for runner_type in RUNNERS]

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Write the shims into the scratch folder, and return the variables to add to `environment` or replace."""
        added: dict[str, str] = {}
        for runner in self._runners:
            added |= runner.variables({**environment, **added})
        for name in list(added):
            # Our value would displace the project's own, as in a Makefile's `PYTHONPATH ?= src`.
            if name in _SHARED_VARIABLES and not environment.get(name) and self._run.scripts_default(name):
                del added[name]
        return added

    def output_path(self, stream: Stream) -> Path:
        """Return the file to which the caller writes this stream of the check's output, uncut."""
        return self._run.output_path(stream)

    def read(self) -> RunnerReport | None:
        """Return the merged results of every runner that the check started, or None if none was seen. It blocks."""
        results = ReportBuilder(self._run)
        for runner in self._runners:
            runner.read(results)
        if not results.report.runners:
            return None
        return results.report


def can_focus(runners: Iterable[str]) -> bool:
    """Return whether all of these runners can run only chosen tests."""
    focusable = {name for runner_type in RUNNERS for name in runner_type.focusable}
    return focusable.issuperset(runners)
