"""What a check says about one candidate, from its runs on the base and on the candidate."""

from collections.abc import Mapping
from typing import NamedTuple

from ..model.checks import COULD_NOT_RUN, Check, Standing, TestOutcome, TestResult, Tests
from ..model.completed import Completed
from .junit import Report

_MAX_OUTPUTS = 100
_MAX_OUTPUT = 4000


class Run(NamedTuple):
    """One run of the check."""

    done: Completed
    report: Report | None = None

    @property
    def passed(self) -> bool | None:
        """None if it could not run. One that timed out has failed."""
        done = self.done
        never_ran = done.exit_code in COULD_NOT_RUN or (done.exit_code is None and not done.duration)
        return None if never_ran else done.exit_code == 0

    def as_check(self) -> Check:
        done = self.done
        return Check(self.passed, done.exit_code, done.output, round(done.duration, 3), by_test=_by_test(self, self))

    def same_results_as(self, other: "Run") -> bool:
        outcomes = [run.report and run.report.outcomes for run in (self, other)]
        return self.passed == other.passed and outcomes[0] == outcomes[1]


def _by_test(base: Run, own: Run) -> dict[str, TestResult]:
    """Only the first failures keep their output, and only its end."""
    if own.report is None:
        return {}
    before: Mapping[str, TestOutcome] = base.report.outcomes if base.report else {}
    after: Mapping[str, TestOutcome] = own.report.outcomes
    newest_first = sorted(own.report.outputs.items(), key=lambda each: before.get(each[0]) == "failed")
    outputs = {name: output[-_MAX_OUTPUT:] for name, output in newest_first[:_MAX_OUTPUTS]}
    results = {
        name: TestResult(before.get(name, "absent"), after.get(name, "absent"), outputs.get(name, ""))
        for name in {**before, **after}
    }
    return {name: each for name, each in results.items() if each.after == "failed" or each.after != each.before}


def compare_tests(base: Run, own: Run, code: Run) -> Tests:
    """`code` is the run of the base's tests on the candidate's code."""
    nothing = Report({}, {})
    before, after, with_old_tests = base.report or nothing, own.report or nothing, code.report or nothing
    failed_before, failing = before.named("failed"), after.named("failed")
    appeared = with_old_tests.outcomes.keys() - before.outcomes.keys()
    # A file that could not be loaded is one failure, and its tests appear once it can be.
    unblocked = bool(failed_before - with_old_tests.named("failed")) or (base.passed is False and not before.outcomes)
    fixed = with_old_tests.named("passed") & (failed_before | (appeared if unblocked else set()))
    cut_short = own.passed is False and (own.report is None or bool(failing - failed_before))
    broke = failing & before.named("passed")
    skipped = after.named("skipped") - before.named("skipped") & before.outcomes.keys()
    for name in before.outcomes.keys() - after.outcomes.keys() - before.named("skipped"):
        if cut_short and not (name in with_old_tests.outcomes and after.named("passed")):
            broke |= {name} - failed_before
        elif name in with_old_tests.outcomes or not appeared or not after.outcomes:
            skipped.add(name)
    passing_only_now = after.named("passed") - with_old_tests.named("passed")
    rewritten = passing_only_now & (before.outcomes.keys() - before.named("skipped"))
    return Tests(sorted(fixed - failing), sorted(broke), sorted(skipped), sorted(failing), sorted(rewritten))


def judge(base: Run, own: Run, code: Run, *, changed_code: bool, changed_tests: bool, hides_tests: bool) -> Check:
    """`hides_tests` says that the diff adds skip marks or only deletes tests, which matters without a report."""
    tests = compare_tests(base, own, code)
    failed_before = base.report.named("failed") if base.report else set()
    known_before = base.report.outcomes.keys() if base.report else set()
    base_failed = base.passed is False
    needed_its_tests = own.passed is True and code.passed is False
    unexplained = needed_its_tests and not (tests.rewritten or tests.skipped)
    no_test_left = bool(base.report and base.report.named("passed")) and not (own.report and own.report.named("passed"))
    fixed_the_check = base_failed and code.passed is True and own.passed is True and not tests.skipped
    broke_the_check = base.passed is True and own.passed is False and (code.passed is False or not tests.failing)
    hidden_unseen = own.report is None and hides_tests
    standing = Standing(
        fixed=len(tests.fixed) or int(fixed_the_check),
        broke=len(tests.broke) or int(broke_the_check or no_test_left),
        new_failures=len(set(tests.failing) - known_before),
        rewrote=bool(tests.rewritten) or (unexplained and not hidden_unseen),
        silenced=bool(tests.skipped) or (hidden_unseen and code.passed is not True),
        rewrote_a_failure=bool(failed_before.intersection(tests.rewritten)) or (unexplained and base_failed),
        silenced_a_failure=bool(failed_before.intersection(tests.skipped))
        or (hidden_unseen and needed_its_tests and base_failed),
        changed_code=changed_code,
        base_failed=base_failed,
    )
    done = own.done
    return Check(
        own.passed,
        done.exit_code,
        done.output,
        round(done.duration, 3),
        tests if own.report else None,
        code.passed if changed_tests else None,
        standing,
        by_test=_by_test(base, own),
    )
