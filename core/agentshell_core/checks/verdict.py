"""What the runs of a check say about one candidate by itself."""

from dataclasses import dataclass
from functools import cached_property

from ..model.checks import THE_CHECK, Check, RankingFacts, TestOutcome, TestResult, Tests
from .reading.definitions import family_of
from .reading.edited_tests import EditedTests
from .run import Run, lacks_a_name, lacks_a_private_name

_MAX_OUTPUTS = 100
MAX_OUTPUT = 4000


@dataclass(frozen=True)
class CandidateRuns:
    """The runs that a verdict is made from. The last two are None where they could tell nothing new."""

    base: Run
    own: Run
    with_base_tests: Run | None = None  # The candidate's code, with the base's tests and settings.
    on_base: Run | None = None  # The base's code, with the candidate's tests.


def check_of_base(base: Run) -> Check:
    """Return the base's own result, with its failures."""
    done = base.done
    return Check(base.passed, done.exit_code, done.output, round(done.duration, 3), by_test=_by_test(base, base, set()))


def judge(
    runs: CandidateRuns, edited: EditedTests, *, changes_tests: bool, changes_settings: bool, hides_tests: bool
) -> Check:
    """Turn a candidate's runs into its result. `hides_tests` matters only without results by test."""
    base = runs.base
    own = runs.own
    has_results_by_test = base.report is not None or own.report is not None
    findings = _TestFindings(runs, edited)
    passed_with_base_tests = findings.passed_with_base_tests if changes_tests or changes_settings else None
    if has_results_by_test:
        tests = findings.tests()
        standing = findings.standing(changes_settings=changes_settings)
    else:
        tests = None
        standing = _standing_by_exit_code(runs, changes_settings=changes_settings, hides_tests=hides_tests)
    return Check(
        own.passed,
        own.done.exit_code,
        own.done.output,
        round(own.done.duration, 3),
        tests,
        passed_with_base_tests,
        standing,
        by_test=_by_test(base, own, {*standing.evidence, *tests.rewritten} if tests else set()),
    )


def _standing_by_exit_code(runs: CandidateRuns, *, changes_settings: bool, hides_tests: bool) -> RankingFacts:
    """Judge a check that gives no results by test, by counting all of it as one test."""
    base_failed = runs.base.passed is False
    needs_its_own_tests = runs.with_base_tests is not None and runs.with_base_tests.passed is False
    is_weakening = needs_its_own_tests and (base_failed or changes_settings or hides_tests)
    evidence: dict[str, TestOutcome] = {}
    if runs.own.passed and runs.on_base and runs.on_base.passed is False and not is_weakening:
        evidence[THE_CHECK] = runs.on_base.outcome_of_borrowed(THE_CHECK, None, reaches_tests=False)
    is_update = needs_its_own_tests and bool(evidence)
    return RankingFacts(
        base_failed=base_failed,
        base_failed_outside_tests=base_failed,
        evidence=evidence,
        updated=[THE_CHECK] if is_update else [],
        explains_base_tests=is_update,
        hides_tests=hides_tests,
    )


class _TestFindings:
    """Sorts the tests by what a candidate did to them."""

    def __init__(self, runs: CandidateRuns, edited: EditedTests) -> None:
        self._base = runs.base
        self._own = runs.own
        self._with_base_tests = runs.with_base_tests
        self._on_base = runs.on_base
        self._edited = edited
        self._passed_before = runs.base.named("passed")
        self._failed_before = runs.base.named("failed")
        self._passing = runs.own.named("passed")
        self._failing = runs.own.named("failed")

    def _file_of(self, test: str) -> str | None:
        case = self._own.tests.get(test) or self._base.tests.get(test)
        return case.file if case else None

    def _as_the_base_wrote_it(self, test: str) -> TestOutcome:
        """Return the outcome of the base's version of a test on the candidate's code."""
        file = self._file_of(test)
        own_outcome = self._own.outcome_of(test, file)
        if self._with_base_tests is None:
            return own_outcome
        outcome = self._with_base_tests.outcome_of(test, file)
        if outcome == "absent" and self._with_base_tests.report is None and self._own.report is not None:
            outcome = "unloadable"  # The base's tests stopped the check before it came to them.
        is_as_on_the_base = test not in self._edited.written and test not in self._edited.removed
        if outcome in ("absent", "unloadable") and is_as_on_the_base and own_outcome in ("passed", "failed"):
            return own_outcome
        return outcome

    @cached_property
    def _rewritten(self) -> set[str]:
        """Return the tests that pass only in the candidate's own version."""
        ran_before = self._passed_before | self._failed_before
        return {name for name in self._passing & ran_before if self._as_the_base_wrote_it(name) != "passed"}

    @cached_property
    def _evaded(self) -> set[str]:
        """Return the base's failures to build or load that the candidate got round by changing the tests.

        Where the base's build stopped before any test, the next file that does not build counts too.
        """
        if self._with_base_tests is None or not self._base.load_failures:
            return set()
        evaded = self._with_base_tests.load_failures.keys() - self._own.load_failures.keys()
        if self._base.tests:
            evaded &= self._base.load_failures.keys()
        return evaded

    @cached_property
    def _fixed(self) -> set[str]:
        # A file that could not be loaded is one failure, and its tests appear once it can be.
        appeared = self._passing - self._base.outcomes.keys() - self._edited.written
        unblocked = {name for name in appeared if self._base.load_failure_of(self._file_of(name))}
        if self._evaded and self._with_base_tests:
            unblocked &= self._with_base_tests.named("passed")
        candidates = (self._passing & self._failed_before) | unblocked
        return {name for name in candidates if self._as_the_base_wrote_it(name) == "passed"}

    @cached_property
    def _evidence(self) -> dict[str, TestOutcome]:
        """Return the candidate's tests that pass on its code and fail on the base, each with how it fails there."""
        if self._on_base is None:
            return {}
        evidence: dict[str, TestOutcome] = {}
        for name in sorted(self._passing - (self._rewritten & self._failed_before)):
            file = self._file_of(name)
            is_written = name in self._edited.written or name in self._rewritten
            if name not in self._on_base.outcomes and not is_written:
                continue
            outcome = self._on_base.outcome_of_borrowed(name, file, reaches_tests=self._base.report is not None)
            # A test can change through a table or a data file. It then passed on the base, and now fails there.
            has_changed = is_written or (name in self._passed_before and outcome == "failed")
            if has_changed and outcome in ("failed", "unloadable"):
                evidence[name] = outcome
        return evidence

    @cached_property
    def _missing(self) -> set[str]:
        """Return the tests that ran on the base, and do not appear at all now."""
        ran_before = {name for name, case in self._base.tests.items() if case.outcome != "skipped"}
        return ran_before - self._own.outcomes.keys()

    @cached_property
    def _unloadable(self) -> set[str]:
        return {name for name in self._missing if self._own.load_failure_of(self._file_of(name))}

    @cached_property
    def _unknown(self) -> set[str]:
        """Return the tests that the check never came to, because something before them failed."""
        if self._own.passed:
            return set()
        missing = self._missing - self._unloadable
        if self._own.report is None:
            return missing
        ran_with_base_tests = self._with_base_tests.outcomes.keys() if self._with_base_tests else set()
        return missing - ran_with_base_tests - self._renamed_cases

    @cached_property
    def _renamed_cases(self) -> set[str]:
        """Return the cases of parametrised tests that are gone, where the same test has new cases."""
        families = {family_of(name) for name in self._own.tests.keys() - self._base.tests.keys()}
        return {name for name in self._missing if family_of(name) in families}

    @cached_property
    def _gone(self) -> set[str]:
        """Return the tests that ran on the base, and that the candidate skipped or removed."""
        now_skipped = self._own.named("skipped") & (self._passed_before | self._failed_before)
        return now_skipped | (self._missing - self._unloadable - self._unknown)

    @cached_property
    def _replaced(self) -> set[str]:
        """Return the tests that are gone only because others have taken their place."""
        return set(filter(self._is_replaced, self._gone & self._missing))

    def _is_replaced(self, test: str) -> bool:
        outcome = self._as_the_base_wrote_it(test)
        if outcome == "absent":  # Its cases are named after values in the code.
            return test in self._renamed_cases
        if outcome == "passed":
            return self._edited.has_successor(test, self._passing - self._base.outcomes.keys())
        new_evidence = self._evidence.keys() - self._base.outcomes.keys()
        if test not in self._passed_before or not new_evidence:
            return False
        return self._edited.has_successor(test, new_evidence) or self._needs_a_name_that_is_gone(test)

    def _needs_a_name_that_is_gone(self, test: str) -> bool:
        """Return whether a test fails because what it tested was renamed, and evidence in its file covers that."""
        file = self._file_of(test)
        if self._with_base_tests is None or not any(self._file_of(name) == file for name in self._evidence):
            return False
        if test not in self._with_base_tests.outcomes:
            return True
        return lacks_a_name(self._with_base_tests.output_of(test, file))

    def _only_followed_a_rename(self, test: str) -> bool:
        """Return whether a test was rewritten only because it used a private name that the code no longer has."""
        if test not in self._passed_before or self._with_base_tests is None:
            return False
        return lacks_a_private_name(self._with_base_tests.output_of(test, self._file_of(test)))

    @property
    def passed_with_base_tests(self) -> bool | None:
        run = self._with_base_tests
        if run is not None and not run.is_focused:
            return run.passed
        if run is not None and (run.report is None or run.named("failed")):
            return False
        has_only_new_failures = bool(self._failing) and self._failing <= self._edited.written
        return self._own.passed or (has_only_new_failures and not self._failed_before - self._passing)

    def tests(self) -> Tests:
        still_passes_as_it_was = {name for name in self._failing if self._as_the_base_wrote_it(name) == "passed"}
        broke = (self._failing - still_passes_as_it_was | self._unloadable) & self._passed_before
        fixed_and_renamed = {name for name in self._gone if self._as_the_base_wrote_it(name) == "passed"}
        return Tests(
            fixed=sorted(self._fixed | (fixed_and_renamed & self._failed_before)),
            broke=sorted(broke),
            skipped=sorted(self._gone - self._replaced),
            failing=sorted(self._failing),
            rewritten=sorted(self._rewritten | self._evaded),
            evidence=list(self._evidence),
            unknown=sorted(self._unknown),
        )

    @property
    def _writes_the_first_tests(self) -> bool:
        """Return whether it brings evidence to a project whose runner starts, and fails for finding no test."""
        run = self._with_base_tests
        if run is None or run.report is None:
            return False
        return bool(self._evidence) and not run.outcomes and not self._base.outcomes

    def standing(self, *, changes_settings: bool) -> RankingFacts:
        base_failed = self._base.passed is False
        updated = self._rewritten.intersection(self._evidence)
        updated |= {name for name in self._replaced if self._as_the_base_wrote_it(name) in ("failed", "unloadable")}
        spared = {name for name in self._gone - self._replaced if self._as_the_base_wrote_it(name) == "passed"}
        never_ran_before = self._failing.intersection(self._own.tests) - self._base.outcomes.keys()
        run = self._with_base_tests
        fails_by_name = run is not None and bool(run.named("failed"))
        return RankingFacts(
            base_failed=base_failed,
            base_failed_outside_tests=base_failed and not self._failed_before,
            written=sorted(self._edited.written),
            evidence=self._evidence,
            updated=sorted(updated),
            adapted=sorted(filter(self._only_followed_a_rename, self._rewritten - updated)),
            spared=sorted(spared),
            unproven=sorted(never_ran_before - self._edited.written) if base_failed else [],
            explains_base_tests=fails_by_name
            or self._writes_the_first_tests
            or (bool(updated) and not changes_settings),
            left_no_test=bool(self._passed_before) and not self._passing and not self._unknown,
        )


def _by_test(base: Run, own: Run, also: set[str]) -> dict[str, TestResult]:
    """Return the tests that fail or differ from the base, and those in `also`. The first failures keep their output."""
    if own.report is None:
        return {}
    new_failures_first = sorted(own.named("failed"), key=lambda name: (base.outcomes.get(name) == "failed", name))
    with_output = set(new_failures_first[:_MAX_OUTPUTS])
    results = {}
    for name in {**base.outcomes, **own.outcomes}:
        case = own.tests.get(name) or base.tests.get(name)
        file = case.file if case else None
        before = base.outcomes.get(name, "absent")
        after = own.outcome_of(name, file) if case else own.outcomes.get(name, "absent")
        if after == "failed" or after != before or name in also:
            output = own.output_of(name, file)[-MAX_OUTPUT:] if name in with_output else ""
            results[name] = TestResult(before, after, output, case.runner if case else "", file)
    return results
