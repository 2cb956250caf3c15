"""`ctest`, and the CMake build before it. Their output is read."""

import os
import re
import shlex
from collections.abc import Mapping

from .base import STREAMS, ReportBuilder, Runner, Stream
from .report import TestOutcome
from .wrappers import was_used, wrap

_RESULT = re.compile(
    r" *\d+/(?P<total>\d+) Test +#\d+: (?P<name>.+?) \.* *(?:\*\*\*| )(?P<status>[A-Z].*?) +[\d.]+ sec"
)
_NEXT_STEP = re.compile(r" +Start +\d+: |\d+% tests passed")
_BUILD_STOPPED = re.compile(r"g?make(\[\d+\])?: \*\*\* |ninja: build stopped|-- (Configuring|Generating) incomplete")
_BUILD_ERROR = re.compile(
    r"(?P<source>.+?):\d+(?::\d+)?: (?:fatal )?error: |CMake Error at (?P<script>.+?):\d+"
    r"|.*(?:undefined reference to|Undefined symbols for)"
)
_LINES_OF_AN_ERROR = 4

_RUN_FOCUSED = """\
: >"$wrappers/used"
for argument do
  shift
  if [ "$argument" != --stop-on-failure ]; then set -- "$@" "$argument"; fi
done
"$program" "$@" {options}
exit 0
"""


class CTestRunner(Runner):
    """Names a test as CMake does. CTest does not tell which file defines it."""

    focusable = ("ctest",)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        if not self.run.folders_with("CMakeLists.txt"):
            return {}
        variables = {"CTEST_OUTPUT_ON_FAILURE": "1"}
        focus = self.run.focus
        if focus is not None:
            options = []
            if not focus.files:  # Any test may come from a chosen file.
                names = [name for name, test in focus.tests.items() if test.runner == "ctest"]
                # CMake's patterns have few groups and no `\w`, so each name stands alone, plainly escaped.
                options = ["-R", "|".join(f"^{_escape(name)}$" for name in names or [""])]
            variables |= wrap(self.run, environment, ["ctest"], _RUN_FOCUSED.format(options=shlex.join(options)))
        return variables

    def read(self, results: ReportBuilder) -> None:
        if not self.run.folders_with("CMakeLists.txt"):
            return
        for stream in STREAMS:
            self._read_tests(stream, results)
        if "ctest" not in results.report.runners:
            self._read_build_errors(results)

    def _read_tests(self, stream: Stream, results: ReportBuilder) -> None:
        ended: list[tuple[re.Match[str], list[str]]] = []
        output: list[str] = []
        has_started = False
        for line in self.run.lines(stream):
            result = _RESULT.fullmatch(line)
            if line.startswith(("Test project /", "No test configuration file found!")):
                has_started = True
                results.add_runner("ctest", is_focused=was_used(self.run, "ctest"))
            elif has_started and result:
                output = []
                ended.append((result, output))
            elif _NEXT_STEP.match(line):
                output = []
            else:
                output.append(line)
        for result, output in ended:
            outcome = _outcome_of(result["status"])
            if outcome is not None:
                results.add_test("ctest", result["name"], outcome, None, "\n".join([result["status"], *output]))

    def _read_build_errors(self, results: ReportBuilder) -> None:
        """Add the errors of a build that stopped the check before it reached CTest."""
        errors: dict[str, list[str]] = {}
        has_stopped = False
        for stream in STREAMS:
            lines_wanted = 0
            path = ""
            for line in self.run.lines(stream):
                error = _BUILD_ERROR.match(line)
                if error:
                    path = self._find_file(error["source"] or error["script"] or "")
                    lines_wanted = _LINES_OF_AN_ERROR
                if _BUILD_STOPPED.match(line):
                    has_stopped = True
                    lines_wanted = 0
                if lines_wanted > 0:
                    errors.setdefault(path, []).append(line)
                    lines_wanted -= 1
        if not has_stopped or results.report.tests:
            return
        for path, lines in errors.items():
            results.add_runner("ctest")
            results.add_load_failure("ctest", path or "build", path, "\n".join(lines))

    def _find_file(self, path: str) -> str:
        """Return the file that a compiler or CMake named, or "" if it is not in the worktree."""
        for spelling in (path, path.removeprefix("../")):
            full_path = os.path.join(self.run.cwd, spelling)
            if os.path.isfile(full_path):
                return self.run.relative_path(full_path) or ""
        return ""


def _outcome_of(status: str) -> TestOutcome | None:
    """Return None for a test that could not start, because its program was not built or its fixture failed."""
    if status == "Passed":
        return "passed"
    if status in ("Skipped", "Not Run (Disabled)"):
        return "skipped"
    if status == "Not Run":
        return None
    return "failed"


def _escape(name: str) -> str:
    return re.sub(r"[][\\^$.|?*+()]", r"\\\g<0>", name)
