"""What a check says about one candidate."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

COULD_NOT_RUN = (126, 127)  # What a shell exits with.
Verdict = Literal["passed", "failed", "unchecked", "unverifiable"]
# Whether a check sees the worktree. `doubtful`: it fails alike whatever the sources hold, as one that sees also can.
Sight = Literal["unknown", "sees", "doubtful", "blind"]
TestOutcome = Literal["passed", "skipped", "failed", "absent"]


class Tests(Struct, frozen=True):
    """Names of tests, against the base."""

    fixed: list[str] = []  # By its code: they pass as the base wrote them.
    broke: list[str] = []
    skipped: list[str] = []  # Or removed.
    failing: list[str] = []
    rewritten: list[str] = []  # They pass only in the candidate's own version of the tests.


class TestResult(Struct, frozen=True):
    """One test, on the base and now. `output` is that of a failure."""

    before: TestOutcome
    after: TestOutcome
    output: str = ""


class Standing(Struct, frozen=True):
    """What the ranking uses. Without a report, the whole check counts as one test."""

    fixed: int = 0
    broke: int = 0
    new_failures: int = 0  # Of tests that the base does not have.
    rewrote: bool = False
    silenced: bool = False  # It skipped or removed tests.
    rewrote_a_failure: bool = False
    silenced_a_failure: bool = False
    changed_code: bool = True
    base_failed: bool = False


class Check(Struct, frozen=True):
    """`passed` is None when there is no verdict: the check could not run, has not run, or cannot see the work."""

    passed: bool | None
    exit_code: int | None
    output: str
    duration: float | None = None
    tests: Tests | None = None
    passed_with_base_tests: bool | None = None  # Known if the candidate changed tests.
    standing: Standing | None = None
    pending: bool = False  # This snapshot has not been checked.
    by_test: dict[str, TestResult] = {}  # Those that fail, or whose outcome is not the base's.

    @property
    def could_not_run(self) -> bool:
        return self.passed is None and not self.pending and self.exit_code in (None, *COULD_NOT_RUN)

    @property
    def verdict(self) -> Verdict:
        if self.passed is None:
            return "unchecked" if self.pending else "unverifiable"
        return "passed" if self.passed else "failed"

    def data(self) -> dict[str, Any]:
        """As `--json` gives it."""
        return {key: value for key, value in msgspec.to_builtins(self).items() if key not in ("standing", "by_test")}
