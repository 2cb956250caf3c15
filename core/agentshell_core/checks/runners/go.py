"""`go test`. `GOFLAGS` makes it verbose, and its output is read, with or without `-json`."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .base import STREAMS, ReportBuilder, Runner, Stream
from .report import TestOutcome
from .wrappers import wrap

_OUTCOMES: dict[str, TestOutcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
# These two are searched for, since they follow directly on output that does not end its line.
_PROGRESS = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S+)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(\d[\d.]*s\)$")
_PACKAGE_END = re.compile(r"(ok  |FAIL|\?   )\t(\S+)(.*)")
_BUILD_HEADING = re.compile(r"# \[?([^\s\]]+)")
_COMPILER_ERROR = re.compile(r"^(?:vet: )?(.+?\.go):\d+", re.MULTILINE)
_CANNOT_COMPILE = re.compile(
    r"syntax error|undefined: |expected '|cannot use |not terminated|no required module provides|is not in (GOROOT|std)"
)
_DECLARATION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)

_WRAPPER = """\
if [ "$1" != test ]; then exec "$program" "$@"; fi
GOFLAGS="$("$program" env GOFLAGS) "{flags}
export GOFLAGS
"""
_RUN_UNCHANGED = 'exec "$program" "$@"\n'
_RUN_FOCUSED = """\
for argument do
  shift
  if [ "$argument" = ./... ] && [ "$(pwd -P)" = {module_folder} ]; then
    set -- "$@" {packages}
  elif [ "$argument" != -failfast ]; then
    set -- "$@" "$argument"
  fi
done
"$program" "$@"
exit 0
"""


@dataclass
class _PackageRun:
    """Holds what the test binary of one package printed."""

    outcomes: dict[str, TestOutcome] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By test. What was printed before the first test is under ""."""
    running: set[str] = field(default_factory=set)
    current: str = ""
    is_verbose: bool = False

    def add_line(self, line: str) -> None:
        progress = _PROGRESS.search(line)
        result = _RESULT.search(line)
        if progress:
            self.is_verbose = True
            self.current = progress[2]
            self.running.add(self.current)
            if progress[1] == "PAUSE":
                self.running.remove(self.current)
        elif result:
            self.current = result[2]
            self.running.discard(self.current)
            if self.outcomes.get(self.current) != "failed":
                self.outcomes[self.current] = _OUTCOMES[result[1]]
        elif line != "FAIL":
            self.outputs[self.current].append(line)

    def output_of(self, test: str) -> str:
        """Return what a test and its subtests printed."""
        names = [name for name in self.outputs if name == test or name.startswith(f"{test}/")]
        return "\n".join(line for name in names for line in self.outputs[name])


class GoRunner(Runner):
    """Names a test by its package's import path, as in `example.com/shop/cart::TestTotal/empty`."""

    focusable = ("go",)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        if not self._modules:
            return {}
        own_flags = environment.get("GOFLAGS") or self._saved_flags(environment)
        # Unlike `-v`, this spelling is known only to `go test`, so `go build` and `go vet` stay as quiet as they were.
        flags = "-test.v"
        script = _RUN_UNCHANGED
        if self.run.focus is not None:
            flags += f" -test.count=1 -test.run=^({'|'.join(self._chosen_functions())})$"
            script = self._focused_script()
        variables = {}
        # Make exports a variable that it found in its environment, and hands this one to `go build` as options.
        is_set_by_project = "GOFLAGS" in self.run.scripts
        if not is_set_by_project:
            variables["GOFLAGS"] = f"{own_flags} {flags}".strip()
        if is_set_by_project or self.run.focus is not None:
            variables |= wrap(self.run, environment, ["go"], _WRAPPER.format(flags=shlex.quote(flags)) + script)
        return variables

    def _saved_flags(self, environment: Mapping[str, str]) -> str:
        """Return the flags that `go env -w` has saved, which the variable would hide."""
        home = environment.get("HOME", "")
        folders = [environment.get("XDG_CONFIG_HOME") or f"{home}/.config", f"{home}/Library/Application Support"]
        for folder in folders:
            settings = self.run.read_text(environment.get("GOENV") or f"{folder}/go/env")
            saved = re.search(r"^GOFLAGS=(.*)", settings, re.MULTILINE)
            if saved:
                return saved[1]
        return ""

    def _chosen_tests(self) -> dict[str, str | None]:
        """Return the file of each of the focus's tests that is ours."""
        assert self.run.focus is not None
        return {name: test.file for name, test in self.run.focus.tests.items() if test.runner == "go"}

    def _chosen_files(self) -> list[str]:
        assert self.run.focus is not None
        return [file for file in self.run.focus.files if file.endswith("_test.go")]

    def _chosen_functions(self) -> list[str]:
        functions = {name.partition("::")[2].partition("/")[0] for name in self._chosen_tests()}
        for file in self._chosen_files():
            functions.update(_DECLARATION.findall(self.run.read_text(file)))
        return sorted(functions)

    def _focused_script(self) -> str:
        """Return a script that puts the chosen packages in place of `./...`, so that no other is linked."""
        files = [*self._chosen_tests().values(), *self._chosen_files()]
        folders = {os.path.dirname(os.path.join(self.run.worktree, file)) for file in files if file}
        module_folder = next(iter(self._modules.values()))
        packages = [f"./{os.path.relpath(folder, module_folder)}" for folder in folders if os.path.isdir(folder)]
        if len(self._modules) > 1 or None in files or not packages:
            packages = ["./..."]
        return _RUN_FOCUSED.format(
            module_folder=shlex.quote(os.path.realpath(module_folder)), packages=shlex.join(sorted(packages))
        )

    @cached_property
    def _modules(self) -> dict[str, str]:
        """Return the folder of each module in the worktree, by its import path."""
        modules: dict[str, str] = {}
        for folder in self.run.folders_with("go.mod"):
            declared = re.search(r'^module\s+"?([^\s"]+)', self.run.read_text(f"{folder}/go.mod"), re.MULTILINE)
            if declared and "testdata" not in os.path.relpath(folder, self.run.worktree).split(os.sep):
                modules.setdefault(declared[1], folder)
        return modules

    def _folder_of(self, package: str) -> str | None:
        """Return a package's folder from the worktree's root, or None if it is not one of the project's."""
        if package == "command-line-arguments":
            return self.run.relative_path(self.run.cwd)
        for module in sorted(self._modules, key=len, reverse=True):
            if f"{package}/".startswith(f"{module}/"):
                return self.run.relative_path(self._modules[module] + package.removeprefix(module))
        return None

    def read(self, results: ReportBuilder) -> None:
        if not self._modules:
            return
        ended = [package for stream in STREAMS for package in self._package_runs(stream)]
        # If our flag did not reach Go, it names only the tests that fail, and a fix would look like a removed test.
        is_verbose = any(run.is_verbose for _, run in ended)
        ran_nothing = all(end[1] != "FAIL" and "[no test" in end[3] for end, _ in ended)
        for end, run in ended:
            if is_verbose or ran_nothing:
                self._add_runner(results)
            if run.is_verbose:
                self._add_tests(end[2], run, results)
            elif end[1] == "FAIL" and not run.outcomes and not end[3].endswith(" failed]"):
                # It panicked in `init`, or its TestMain gave up.
                self._add_load_failure(end[2], "\n".join(run.outputs[""]), results)
        failed_builds = {end[2] for end, _ in ended if end[3].endswith(" failed]")}
        self._add_build_failures(failed_builds, results)

    def _add_runner(self, results: ReportBuilder) -> None:
        results.add_runner("go", is_focused=self.run.focus is not None)

    def _lines(self, stream: Stream) -> Iterator[tuple[str, str]]:
        """Yield each line with its package. Only `-json` names that, and only there do packages interleave."""
        unfinished_lines: dict[str, str] = defaultdict(str)
        for line in self.run.lines(stream):
            if not line.startswith("{") or '"Action":' not in line:
                yield "", line
                continue
            try:
                event = json.loads(line)
                package = str(event.get("Package", ""))
                *complete_lines, rest = (unfinished_lines[package] + event.get("Output", "")).split("\n")
            except (ValueError, TypeError):
                continue
            unfinished_lines[package] = rest
            for complete_line in complete_lines:
                yield package, complete_line

    def _package_runs(self, stream: Stream) -> Iterator[tuple[re.Match[str], _PackageRun]]:
        """Yield the line that ends each package's output, and what came before it."""
        runs: dict[str, _PackageRun] = defaultdict(_PackageRun)
        for package, line in self._lines(stream):
            end = _PACKAGE_END.fullmatch(line)
            if end and self._folder_of(end[2]) is not None:
                yield end, runs.pop(package, _PackageRun())
            else:
                runs[package].add_line(line)

    def _add_tests(self, package: str, run: _PackageRun, results: ReportBuilder) -> None:
        files = self._declaring_files(self._folder_of(package) or "")
        # A timeout or an exit ends the binary without a result for the tests that were running.
        outcomes = run.outcomes | dict.fromkeys(sorted(run.running), _OUTCOMES["FAIL"])
        for test, outcome in outcomes.items():
            file = files.get(test.partition("/")[0])
            if file is None:
                continue  # A test printed this line.
            output = ""
            if outcome == "failed":
                output = run.output_of(test) or run.output_of(test.partition("/")[0])
            results.add_test("go", f"{package}::{test}", outcome, file, output)

    def _declaring_files(self, folder: str) -> dict[str, str]:
        """Return the file that declares each test function in a package's folder."""
        files: dict[str, str] = {}
        try:
            names = sorted(os.listdir(os.path.join(self.run.worktree, folder)))
        except OSError:
            return {}
        for name in names:
            if name.endswith("_test.go"):
                file = os.path.join(folder, name)
                files |= dict.fromkeys(_DECLARATION.findall(self.run.read_text(file)), file)
        return files

    def _add_build_failures(self, failed_builds: set[str], results: ReportBuilder) -> None:
        messages = self._compiler_messages()
        for package in sorted(failed_builds):
            # With no message of its own, it is a package that it imports that does not compile.
            self._add_load_failure(package, messages.get(package) or "\n".join(messages.values()), results)
        if not failed_builds:
            # `go build` or `go vet` failed first. Only the compiler's own complaints mean that nothing can run.
            for package, message in messages.items():
                has_run = any(name.startswith(f"{package}::") for name in results.report.tests)
                if _CANNOT_COMPILE.search(message) and not has_run:
                    self._add_load_failure(package, message, results)

    def _compiler_messages(self) -> dict[str, str]:
        """Return the errors that Go printed for each of the project's packages."""
        messages: dict[str, str] = defaultdict(str)
        for stream in STREAMS:
            package = None
            for _, line in self._lines(stream):
                heading = _BUILD_HEADING.match(line)
                if heading:
                    package = heading[1].removesuffix(".test").removesuffix("_test")
                elif package and (_COMPILER_ERROR.match(line) or line.startswith(("\t", "package "))):
                    messages[package] += f"{line}\n"
                else:
                    package = None
                    # Before Go 1.24, a file whose imports cannot be read stops everything, and has no heading.
                    blamed = self._package_blamed_by(line)
                    if blamed:
                        messages[blamed] += f"{line}\n"
        return {package: text for package, text in messages.items() if self._folder_of(package) is not None}

    def _package_blamed_by(self, line: str) -> str | None:
        """Return the package of the file that a line names, if the line is an error of the compiler."""
        error = _COMPILER_ERROR.match(line)
        if error is None or not _CANNOT_COMPILE.search(line):
            return None
        path = os.path.normpath(os.path.join(self.run.cwd, error[1]))
        for module, folder in reversed(self._modules.items()):
            if path.startswith(f"{folder}/") and os.path.isfile(path):
                return module + os.path.dirname(path).removeprefix(folder)
        return None

    def _add_load_failure(self, package: str, output: str, results: ReportBuilder) -> None:
        self._add_runner(results)
        results.add_load_failure("go", package, self._folder_of(package) or "", output)
