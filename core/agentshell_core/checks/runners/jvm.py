"""Maven and Gradle. The JUnit reports that they leave in the worktree are read, and their compilers' errors."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from .base import STREAMS, CheckRun, ReportBuilder, Runner
from .junit_xml import parse_junit

_SOURCE_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
_COMPILER_ERROR = re.compile(
    r"(?:\[ERROR\] |e: )(?:file://)?(?P<tagged>/.+?\.(?:java|kt|groovy|scala)):|(?P<plain>/.+?\.java):\d+: error: "
)


class _BuildToolRunner(Runner):
    """Names a test by its module, class and method, as in `api/com.shop.CartTest::total`."""

    name: ClassVar[str]
    build_files: ClassVar[tuple[str, ...]]
    report_patterns: ClassVar[tuple[str, ...]]
    """Relative to a module's folder."""
    compilation_failed: ClassVar[re.Pattern[str]]

    def __init__(self, run: CheckRun) -> None:
        super().__init__(run)
        self._older_reports: dict[Path, tuple[int, int]] = {}

    @cached_property
    def _modules(self) -> list[str]:
        """Return the folders that may be modules. Gradle's subprojects need no build file of their own."""
        with_build_file = [folder for name in self.build_files for folder in self.run.folders_with(name)]
        if not with_build_file:
            return []
        with_sources = [os.path.dirname(folder) for folder in self.run.folders if folder.endswith("/src")]
        return sorted({*with_build_file, *with_sources})

    def _reports_in(self, module: str) -> dict[Path, tuple[int, int]]:
        """Return a module's reports, each with the times that tell whether it has been written again."""
        reports = {}
        for pattern in self.report_patterns:
            for report in sorted(Path(module).glob(pattern)):
                if report.is_file():
                    status = report.stat()
                    reports[report] = (status.st_mtime_ns, status.st_ctime_ns)
        return reports

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        for module in self._modules:
            self._older_reports |= self._reports_in(module)
        return {}

    def read(self, results: ReportBuilder) -> None:
        for module in self._modules:
            for report, times in self._reports_in(module).items():
                if times != self._older_reports.get(report):
                    self._add_report(module, report, results)
        if self._modules:
            self._add_compile_errors(results)

    def _add_report(self, module: str, report: Path, results: ReportBuilder) -> None:
        cases = parse_junit(report)
        if cases is None:
            return
        results.add_runner(self.name)
        module_name = self.run.relative_path(module) or ""
        for case in cases:
            file = self._find_class(module, case.group)
            name = os.path.join(module_name, case.name)
            results.add_test(self.name, name, case.outcome, file, case.output)

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        """Return the full paths of the source files, by their name without its suffix."""
        sources = defaultdict(list)
        for folder, files in self.run.folders.items():
            for file in files:
                if file.endswith(_SOURCE_SUFFIXES):
                    sources[os.path.splitext(file)[0]].append(os.path.join(folder, file))
        return sources

    def _find_class(self, module: str, class_name: str) -> str | None:
        *package, outer_class = class_name.partition("$")[0].split(".")
        for path in self._sources.get(outer_class, []):
            if path.startswith(f"{module}/src/") and os.path.dirname(path).endswith("/".join(package)):
                return self.run.relative_path(path)
        return None

    def _add_compile_errors(self, results: ReportBuilder) -> None:
        errors: dict[str, list[str]] = defaultdict(list)
        has_failed = False
        for stream in STREAMS:
            for line in self.run.lines(stream):
                error = _COMPILER_ERROR.match(line)
                if error:
                    errors[self.run.relative_path(error["tagged"] or error["plain"]) or ""].append(line)
                if self.compilation_failed.search(line):
                    has_failed = True
        if not has_failed:
            return
        results.add_runner(self.name)
        for path, lines in (errors or {"": ["Compilation failed."]}).items():
            results.add_load_failure(self.name, path or "build", path, "\n".join(dict.fromkeys(lines)))


class MavenRunner(_BuildToolRunner):
    name = "maven"
    build_files = ("pom.xml",)
    report_patterns = ("target/surefire-reports/TEST-*.xml", "target/failsafe-reports/TEST-*.xml")
    compilation_failed = re.compile(r"^\[ERROR\] (COMPILATION ERROR|Failed to execute goal .*Compilation failure)")


class GradleRunner(_BuildToolRunner):
    name = "gradle"
    build_files = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
    report_patterns = ("build/test-results/**/TEST-*.xml",)
    compilation_failed = re.compile(r"^Execution failed for task '[^']*:compile\w*'")
