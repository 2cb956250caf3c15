"""What speaks for and against one candidate by itself, before it is set against its rivals."""

from msgspec import Struct

from .checks import THE_CHECK, Check, RankingFacts, Tests

Names = frozenset[str]


class Merits(Struct, frozen=True):
    """Sets of test names, with no flaky test among them. `THE_CHECK` stands for the check as a whole."""

    passes: bool = False  # The check exited with 0, or only flaky tests failed.
    fixed: Names = frozenset()
    broke: Names = frozenset()
    evidence: Names = frozenset()
    guards: Names = frozenset()  # It added them, and they pass on its code and on the base.
    updated: Names = frozenset()  # The project's tests that it changed along with the behaviour that they test.
    weakened: Names = frozenset()  # They fail on its code as the base wrote them, and it got round that.
    dropped: Names = frozenset()  # It skipped or removed them without need.
    old_failures: Names = frozenset()  # They fail on the base too.
    own_failures: Names = frozenset()  # It wrote them, and they fail.
    unproven_failures: Names = frozenset()  # They fail, and the base's run never came to them.
    unknown: Names = frozenset()  # The check ended before it came to them.

    @property
    def has_shown_something(self) -> bool:
        return bool(self.fixed or self.evidence)

    @property
    def is_sound(self) -> bool:
        """Return whether nothing stands against the work. Failures that are older than it do not, if it helped."""
        if self.broke or self.weakened:
            return False
        if self.passes:
            return True
        if self.own_failures or self.unknown:
            return False
        return self.has_shown_something and bool(self.old_failures or self.unproven_failures)


def merits_of(check: Check | None) -> Merits:
    """Return what a check has found. With no verdict, nothing counts for or against the candidate."""
    if check is None or check.passed is None:
        return Merits()
    standing = check.standing or RankingFacts()
    tests = check.tests or Tests()
    flaky = frozenset(check.flaky)

    failing = frozenset(tests.failing) - flaky
    has_only_flaky_failures = bool(tests.failing) and not failing and not tests.unknown
    passes = check.passed or has_only_flaky_failures or THE_CHECK in flaky

    updated = frozenset(standing.updated) - flaky
    dropped = frozenset(standing.spared)
    weakened = {*tests.rewritten, *tests.skipped} - updated - dropped - flaky - set(standing.adapted)
    if check.passed and check.passed_with_base_tests is False and not standing.explains_base_tests:
        weakened.add(THE_CHECK)
    if standing.hides_tests:
        dropped |= {THE_CHECK}

    fixed = set(tests.fixed)
    is_the_check_fixable = standing.base_failed_outside_tests or (standing.base_failed and check.tests is None)
    if is_the_check_fixable and check.passed and not weakened:
        fixed.add(THE_CHECK)

    broke = set(tests.broke)
    if not broke and (standing.left_no_test or _broke_the_check(check, standing)):
        broke.add(THE_CHECK)

    old_failures = {name for name in failing if name in check.by_test and check.by_test[name].before == "failed"}
    unproven_failures = failing.intersection(standing.unproven)
    added = {name for name, each in check.by_test.items() if each.before == "absent" and each.after == "passed"}
    guards = added.intersection(standing.written) - standing.evidence.keys() - flaky
    return Merits(
        passes=passes,
        fixed=frozenset(fixed) - flaky,
        broke=frozenset(broke) - flaky,
        evidence=frozenset(standing.evidence) - flaky,
        guards=frozenset(guards),
        updated=updated,
        weakened=frozenset(weakened) - flaky,
        dropped=dropped,
        old_failures=frozenset(old_failures),
        own_failures=failing - old_failures - unproven_failures - broke,
        unproven_failures=unproven_failures,
        unknown=frozenset(tests.unknown),
    )


def _broke_the_check(check: Check, standing: RankingFacts) -> bool:
    """Return whether the base passed and this code fails, where no test can be named for it."""
    if check.passed or standing.base_failed or check.passed_with_base_tests:
        return False
    timed_out = check.exit_code is None
    return check.tests is None or timed_out
