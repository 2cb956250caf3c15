"""The contract that every runner's module fulfils, and what it is given to work with."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from .report import OUTCOMES_BEST_FIRST, CaseResult, Focus, LoadFailure, RunnerReport, TestOutcome

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
MAX_OUTPUT_CHARACTERS = 16_000

_MAX_LINE_CHARACTERS = 2**20
_TERMINAL_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\([A-Z]|\][^\x07\x1b]*(\x07|\x1b\\))|\x0f")
_FOLDERS_OF_OTHERS = frozenset({"node_modules", "__pycache__", "site-packages"})
_SCRIPT_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "Taskfile.yml", "package.json")


@dataclass
class CheckRun:
    """Describes one run of a check: where it happens, and what it printed."""

    worktree: str
    cwd: str
    scratch: Path
    command: str
    focus: Focus | None

    @cached_property
    def roots(self) -> list[str]:
        """Return the worktree's path as given and with its links resolved, the longer one first."""
        spellings = {os.path.normpath(self.worktree), os.path.realpath(self.worktree)}
        return sorted(spellings, key=len, reverse=True)

    @cached_property
    def nesting_variable(self) -> str:
        """Return the variable that a shim sets while tests run, so that a runner started by a test is left alone.

        Each run has its own, because the tests of a check may themselves run checks.
        """
        digest = hashlib.sha256(os.fsencode(self.scratch)).hexdigest()
        return f"AGENTSHELL_IN_TESTS_{digest[:8].upper()}"

    @cached_property
    def scripts(self) -> str:
        """Return the command, followed by the project's scripts that it may call, to search for options and tools."""
        texts = [self.command]
        for word in dict.fromkeys([".", *re.findall(r"[\w./-]+", self.command)]):
            path = os.path.join(self.cwd, word)
            text = self.read_text(path)
            if text.startswith("#!") or word.endswith((".sh", ".mk")):
                texts.append(text)
            # The word may be a folder, as in `make -C server test`.
            texts.extend(self.read_text(os.path.join(path, name)) for name in _SCRIPT_FILES)
        return "\n".join(texts)

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """Return the names of the files in each folder of the worktree, without hidden folders and dependencies."""
        found: dict[str, list[str]] = {}
        for folder, subfolders, files in os.walk(self.worktree):
            found[folder] = sorted(files)
            if "CACHEDIR.TAG" in files or "pyvenv.cfg" in files:
                subfolders.clear()
            kept = [name for name in subfolders if not name.startswith(".") and name not in _FOLDERS_OF_OTHERS]
            subfolders[:] = sorted(kept)
        return found

    def scripts_assign(self, variable: str) -> bool:
        """Return whether the command or a script gives this variable a value, which may replace ours."""
        return re.search(rf"\b{variable}\s*[:?+]*=", self.scripts) is not None or self.scripts_default(variable)

    def scripts_default(self, variable: str) -> bool:
        """Return whether the command or a script has a value for this variable that counts only while it is unset."""
        return re.search(rf"\b{variable}\s*\?=|\$\{{{variable}:?[-=][^}}]", self.scripts) is not None

    def folders_with(self, file_name: str) -> list[str]:
        """Return the full paths of the worktree's folders that hold a file of this name."""
        return [folder for folder, files in self.folders.items() if file_name in files]

    def read_text(self, path: str) -> str:
        """Return the text of a file, given by its full path or from the worktree's root, or "" if it is unreadable."""
        file = Path(self.worktree, path)
        try:
            if not file.is_file():
                return ""
            with file.open(encoding="utf-8", errors="replace") as opened:
                return opened.read(2**22)
        except OSError:
            return ""

    def output_path(self, stream: Stream) -> Path:
        """Return the file that holds all that the check wrote to this stream."""
        return self.scratch / f"{stream}.log"

    def lines(self, stream: Stream) -> Iterator[str]:
        """Yield the lines that the check wrote to this stream, without colours and line ends."""
        path = self.output_path(stream)
        if not path.is_file():
            return
        with path.open(encoding="utf-8", errors="replace") as output:
            for line in iter(lambda: output.readline(_MAX_LINE_CHARACTERS), ""):
                yield _TERMINAL_CODE.sub("", line).rstrip("\n")

    def relative_path(self, path: str) -> str | None:
        """Return a full path as seen from the worktree's root: "" for the root itself, and None for a path outside."""
        path = os.path.normpath(path)
        for root in self.roots:
            if path == root:
                return ""
            if path.startswith(f"{root}/"):
                return path.removeprefix(f"{root}/")
        return None

    def without_own_paths(self, text: str) -> str:
        """Remove colours, and the paths that differ from one run to the next."""
        text = _TERMINAL_CODE.sub("", text)
        for root in self.roots:
            text = text.replace(f"{root}/", "").replace(root, ".")
        return text.replace(f"{self.scratch}/", "")


class ReportBuilder:
    """Merges what the runners find into one `RunnerReport`."""

    def __init__(self, run: CheckRun) -> None:
        self.report = RunnerReport()
        self._run = run
        self._ignored_focus = False

    def add_runner(self, runner: str, *, is_focused: bool = False) -> None:
        """Record that a runner started, and whether it was limited to the chosen tests."""
        self.report.runners.add(runner)
        if not is_focused:
            self._ignored_focus = True
        self.report.is_focused = self._run.focus is not None and not self._ignored_focus

    def add_test(self, runner: str, name: str, outcome: TestOutcome, file: str | None, output: str = "") -> None:
        """Record a test's result. A test that is reported more than once keeps its worst outcome."""
        name = self._run.without_own_paths(name)
        earlier = self.report.tests.get(name)
        if earlier and OUTCOMES_BEST_FIRST.index(earlier.outcome) >= OUTCOMES_BEST_FIRST.index(outcome):
            return
        if outcome != "failed":
            output = ""
        self.report.tests[name] = CaseResult(outcome, runner, file, self._tidy(output))

    def add_load_failure(self, runner: str, name: str, path: str, output: str) -> None:
        """Record that something could not be imported or compiled. The first report under a name is kept."""
        name = self._run.without_own_paths(name)
        self.report.load_failures.setdefault(name, LoadFailure(runner, path, self._tidy(output)))

    def _tidy(self, output: str) -> str:
        output = self._run.without_own_paths(output).strip()
        if len(output) <= MAX_OUTPUT_CHARACTERS:
            return output
        half = MAX_OUTPUT_CHARACTERS // 2
        return f"{output[:half]}\n…\n{output[-half:]}"


class Runner:
    """Gets results by test out of one test runner, or one family of them, during one run of a check."""

    focusable: ClassVar[tuple[str, ...]] = ()
    """The names, as in `RunnerReport.runners`, of those that can run only chosen tests."""

    def __init__(self, run: CheckRun) -> None:
        self.run = run

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Prepare for the check, and return the environment variables to add or replace.

        Unless there is a focus, they must not change whether the check passes.
        """
        return {}

    def read(self, results: ReportBuilder) -> None:
        """Add this runner's results, once the check has ended. Add nothing if the check did not start it."""
        raise NotImplementedError
