"""The results of one run of a check, test by test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

TestOutcome = Literal["passed", "failed", "skipped"]
OUTCOMES_BEST_FIRST: tuple[TestOutcome, ...] = ("passed", "skipped", "failed")


@dataclass(frozen=True)
class CaseResult:
    """Describes what happened to one test."""

    outcome: TestOutcome
    runner: str
    file: str | None
    """The file that defines the test, relative to the worktree's root, where that can be known."""
    output: str = ""
    """For a failure, its message and traceback, without the worktree's path."""


@dataclass(frozen=True)
class LoadFailure:
    """A file, package or crate that could not be imported, collected or compiled."""

    runner: str
    path: str
    """The file or folder, relative to the worktree's root. It is empty for the whole project, or if unknown."""
    output: str


@dataclass
class RunnerReport:
    """The merged results of every runner that a check started. A test that never ran is absent."""

    tests: dict[str, CaseResult] = field(default_factory=dict)
    load_failures: dict[str, LoadFailure] = field(default_factory=dict)
    """By a name to display. These are not also in `tests`."""
    runners: set[str] = field(default_factory=set)
    """Every runner that was seen to start, even if it ran no test."""
    is_focused: bool = False
    """Whether a `Focus` was asked for, and every runner that was seen honoured it."""


@dataclass(frozen=True)
class Focus:
    """Asks for only the tests with these names, and every test in these files. A runner may run more, never fewer."""

    tests: Mapping[str, CaseResult]
    """As an earlier `RunnerReport` gave them."""
    files: frozenset[str]
    """Relative to the worktree's root."""
    needs_details: bool = True
    """Whether anybody will read why an assertion failed. A runner may save time if not."""
