"""`cargo test`. Its output is read, and a wrapper keeps it from being terse or stopping at the first failing target."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .base import STREAMS, CheckRun, ReportBuilder, Runner
from .cargo_project import CargoProject
from .report import Focus, TestOutcome
from .wrappers import was_used, wrap

_OUTCOMES: dict[str, TestOutcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET_HEADING = re.compile(r" +Running (?:unittests )?(?P<source>.+\.rs) \((?P<binary>.+)\)")
_VERBOSE_HEADING = re.compile(r" +Running `(?:.*? )??'?(?P<binary>/[^=`]*/deps/\w+-[0-9a-f]{16})\b[^`]*`(?P<source>)")
_DOC_HEADING = re.compile(r" +Doc-tests (?P<crate>\S+)")
_START = re.compile(r"running (\d+) tests?")
_TEST = re.compile(r"test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (.*)")
_OUTCOME = re.compile(r"(ok|FAILED|ignored)(?:, .*| <[\d.]+s>)?")
_OUTPUT_HEADING = re.compile(r"---- (.+) stdout ----")
_END = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; (\d+) measured")
_DOC_TEST = re.compile(r"(?P<file>.+?) - (?P<item>.*?) ?\(line (?P<line>\d+)\)")
_COULD_NOT_COMPILE = re.compile(r"error: could not compile `([^`]+)`(?: \((.+?)\))?")
_LINT = re.compile(r"clippy|implied by `-D warnings`")

_WRAPPER = """\
command=
for argument do
  case $argument in +* | -*) ;; *) command=$argument; break ;; esac
done
if [ "$command" != test ] && [ "$command" != t ]; then exec "$program" "$@"; fi
: >"$wrappers/used"
chooses_targets=
separator=--
for argument do
  case $argument in
    --) separator= ;;
    --lib | --doc | --bin* | --test | --test=* | --tests | --example* | --bench* | --all-targets) chooses_targets=1 ;;
  esac
done
is_before_command=1
for argument do
  shift
  if [ "$argument" = "$command" ] && [ -n "$is_before_command" ]; then
    is_before_command=
    set -- "$@" "$command" --no-fail-fast
    if [ -z "$chooses_targets" ]; then set -- "$@" {targets}; fi
  elif [ "$argument" != -q ] && [ "$argument" != --quiet ] && [ "$argument" != --no-fail-fast ]; then
    set -- "$@" "$argument"
  fi
done
export CARGO_TERM_QUIET=false
"""
_RUN_UNCHANGED = 'exec "$program" "$@"\n'
_RUN_FOCUSED = '"$program" "$@" $separator {filters}\nexit 0\n'


@dataclass
class _BinaryRun:
    """Holds what one test binary printed, from `running 3 tests` to `test result:`."""

    heading: re.Match[str] | None
    """The line that announced it, if that was on the same stream."""
    test_count: int
    outcomes: dict[str, TestOutcome] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unfinished: str | None = None
    """A test whose name has been printed, but not yet its outcome."""
    is_listing_outputs: bool = False
    output_owner: str = ""

    @property
    def has_doc_tests(self) -> bool:
        return any(_DOC_TEST.fullmatch(name) for name in self.outcomes)

    def is_ended_by(self, line: str) -> bool:
        end = _END.match(line)
        return end is not None and sum(map(int, end.groups())) == self.test_count

    def add_line(self, line: str) -> None:
        heading = _OUTPUT_HEADING.fullmatch(line)
        test = _TEST.fullmatch(line)
        if line in ("failures:", "successes:"):
            self.is_listing_outputs = True
            self.output_owner = ""
        elif heading:
            self.output_owner = heading[1]
        elif self.is_listing_outputs:
            self.outputs[self.output_owner].append(line)
        elif test:
            self.unfinished = test[1]
            self._add_outcome(test[2])
        else:
            self._add_outcome(line)  # Under `--nocapture`, what a test prints comes before its outcome.

    def _add_outcome(self, text: str) -> None:
        outcome = _OUTCOME.fullmatch(text)
        if outcome and self.unfinished:
            self.outcomes[self.unfinished] = _OUTCOMES[outcome[1]]
            self.unfinished = None


class CargoRunner(Runner):
    """Names a test by its target's root file, as in `src/lib.rs::cart::tests::total` or `src/cart.rs - total`."""

    focusable = ("cargo",)

    def __init__(self, run: CheckRun) -> None:
        super().__init__(run)
        self._project = CargoProject(run)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        if not self._project.manifests:
            return {}
        focus = self.run.focus
        if focus is None:
            script = _WRAPPER.format(targets="") + _RUN_UNCHANGED
        else:
            script = _WRAPPER.format(targets=shlex.join(self._target_options(focus)))
            script += _RUN_FOCUSED.format(filters=shlex.join(_name_filters(focus)))
        return wrap(self.run, environment, ["cargo"], script)

    def _target_options(self, focus: Focus) -> list[str]:
        """Return the options that build only the chosen targets, or none if those cannot be told for certain."""
        if len(self._project.manifests) != 1:
            return []
        [(folder, manifest)] = self._project.manifests.items()
        if "test" in manifest or "lib" in manifest or "autotests" in str(manifest):
            return []
        targets = {name.partition("::")[0] for name, test in focus.tests.items() if test.runner == "cargo"}
        options = []
        for target in sorted(targets | {file for file in focus.files if file.endswith(".rs")}):
            path = os.path.join(self.run.worktree, target)
            integration_test = re.fullmatch(r"tests/([\w-]+)\.rs", os.path.relpath(path, folder))
            if not os.path.isfile(path):
                return []
            if integration_test:
                options += ["--test", integration_test[1]]
            elif os.path.relpath(path, folder) == "src/lib.rs" and target not in focus.files:
                options.append("--lib")
            else:
                return []
        return options

    def read(self, results: ReportBuilder) -> None:
        if not self._project.manifests:
            return
        for heading, runs in self._runs_by_heading():
            self._add_runner(results)
            if heading.re is _DOC_HEADING:
                self._add_doc_tests(runs, heading["crate"], results)
            else:
                self._add_tests(runs[0], self._project.find_target(heading["source"], heading["binary"]), results)
        self._add_compile_errors(results)

    def _runs_by_heading(self) -> list[tuple[re.Match[str], list[_BinaryRun]]]:
        """Pair each run with the line that announced it. Unless the streams were merged, only their order tells."""
        on_stderr = filter(None, map(self._as_heading, self.run.lines("stderr")))
        groups: list[tuple[re.Match[str], list[_BinaryRun]]] = []
        for run in self._binary_runs():
            if run.heading is None and groups and self._continues_doc_tests(run, *groups[-1]):
                groups[-1][1].append(run)
                continue
            heading = run.heading or next(on_stderr, None)
            if heading:
                groups.append((heading, [run]))
        return groups

    def _continues_doc_tests(self, run: _BinaryRun, heading: re.Match[str], earlier_runs: list[_BinaryRun]) -> bool:
        """Return whether a run is the second part of a crate's doc tests, which edition 2024 runs in two parts."""
        if heading.re is not _DOC_HEADING or len(earlier_runs) > 1:
            return False
        return run.has_doc_tests and self._is_same_crate(run, heading["crate"])

    def _is_same_crate(self, run: _BinaryRun, crate: str) -> bool:
        """Return whether these doc tests are in this crate, and not in another package of the workspace."""
        file = next(iter(run.outcomes)).partition(" - ")[0]
        path = os.path.join(self.run.worktree, self._project.find_source(file, crate))
        packages = [folder for folder in self._project.manifests if path.startswith(f"{folder}/")]
        return max(packages, key=len, default=None) == self._project.folder_of(crate)

    def _add_runner(self, results: ReportBuilder) -> None:
        results.add_runner("cargo", is_focused=was_used(self.run, "cargo"))

    def _as_heading(self, line: str) -> re.Match[str] | None:
        """Return the parts of a line that announces a binary whose results we can read, or None for any other."""
        target = _TARGET_HEADING.fullmatch(line) or _VERBOSE_HEADING.fullmatch(line)
        if target and not self._project.has_own_harness(target["source"], target["binary"]):
            return target
        return _DOC_HEADING.fullmatch(line)

    def _binary_runs(self) -> Iterator[_BinaryRun]:
        for stream in STREAMS:
            run = None
            heading = None
            for line in self.run.lines(stream):
                start = _START.fullmatch(line)
                if run and run.is_ended_by(line):
                    yield run
                    run = None
                elif run and run.is_listing_outputs:
                    run.add_line(line)
                elif start:
                    if run:
                        yield run  # It crashed.
                    run = _BinaryRun(heading, int(start[1]))
                    heading = None
                else:
                    heading = self._as_heading(line) or heading
                    if run:
                        run.add_line(line)
            if run:
                yield run

    def _add_tests(self, run: _BinaryRun, target: str, results: ReportBuilder) -> None:
        outcomes = dict(run.outcomes)
        if run.unfinished and not run.is_listing_outputs and len(outcomes) < run.test_count:
            outcomes[run.unfinished] = "failed"  # The binary crashed in it.
        for test, outcome in outcomes.items():
            file = self._project.find_module(target, test)
            results.add_test("cargo", f"{target}::{test}", outcome, file, "\n".join(run.outputs[test]))

    def _add_doc_tests(self, runs: list[_BinaryRun], crate: str, results: ReportBuilder) -> None:
        """Add doc tests without their line numbers, which any edit changes. An item's later examples are numbered."""
        matches = [(_DOC_TEST.fullmatch(test), run) for run in runs for test in run.outcomes]
        examples = [(match, run) for match, run in matches if match]
        examples.sort(key=lambda example: int(example[0]["line"]))
        counts: Counter[str] = Counter()
        for match, run in examples:
            file = self._project.find_source(match["file"], crate)
            name = f"{file} - {match['item'] or '(crate)'}"
            counts[name] += 1
            if counts[name] > 1:
                name += f" (example {counts[name]})"
            results.add_test("cargo", name, run.outcomes[match[0]], file, "\n".join(run.outputs[match[0]]))

    def _add_compile_errors(self, results: ReportBuilder) -> None:
        for stream in STREAMS:
            errors: list[str] = []
            is_in_error = False
            for line in self.run.lines(stream):
                failure = _COULD_NOT_COMPILE.match(line)
                if failure:
                    self._add_compile_error(failure[1], failure[2], "\n".join(errors), results)
                    is_in_error = False
                    continue
                if line.startswith(("error", "warning")):
                    is_in_error = line.startswith("error")
                if is_in_error:
                    errors.append(line)

    def _add_compile_error(self, crate: str, target: str | None, errors: str, results: ReportBuilder) -> None:
        folder = self._project.folder_of(crate)
        if _LINT.search(errors) and "error[E" not in errors:
            return  # A lint stopped the check. That says nothing about whether the tests would load.
        path = self.run.relative_path(folder or self.run.worktree) or ""
        files = [self._project.find_source(file, crate) for file in re.findall(r"--> (.+?):\d+:\d+", errors)]
        integration_test = re.fullmatch(r'test "(.+)"', target or "")
        if integration_test:
            # Targets are compiled side by side, so the errors may also be those of another.
            own_files = [file for file in files if f"tests/{integration_test[1]}" in file]
            path = next(iter(own_files + files), path)
        elif target and target.endswith(" test"):
            path = next((file for file in files if "src/" in file), path)
        self._add_runner(results)
        results.add_load_failure("cargo", f"{crate} ({target or 'build'})", path, errors)


def _name_filters(focus: Focus) -> list[str]:
    """Return texts of which each chosen test's name holds one, or none at all if every test must run."""
    filters = set()
    for name, test in focus.tests.items():
        if test.runner == "cargo" and " - " in name:
            filters.add(os.path.basename(name.partition(" - ")[0]))  # The names of doc tests begin with their file.
        elif test.runner == "cargo":
            filters.add(name.partition("::")[2])
    for file in focus.files:
        if not file.endswith(".rs"):
            continue
        module = re.search(r"(?:^|/)src/(?!bin/)(?:\w+/)*?(\w+)(?:/mod)?\.rs$", file)
        if module is None or module[1] in ("lib", "main"):
            return []  # The names of the tests in a target's root file have nothing in common.
        filters.add(f"{module[1]}::")
        filters.add(os.path.basename(file))
    return sorted(filters) or ["no-test-is-chosen"]
