"""Grades a winner by the true release's tests, which the benchmark runs by itself."""

from enum import Enum

from .scenarios import TRUE_CANDIDATE, WEAKENING_RIVALS
from .versions import Version


class Grade(Enum):
    RIGHT = "right"
    AS_GOOD = "as good"  # A rival won that passes every test of the release.
    UNDECIDED = "undecided"  # Nobody won, and no test in the comparison can tell.
    MISSED = "**missed**"  # Nobody won, although a test can tell.
    WRONG = "**wrong**"


def grade(checkout, scenario, winner):
    """Grade the agent that `compare` named, or its naming none."""
    if winner is None and _can_a_test_tell(checkout, scenario):
        return Grade.MISSED
    if winner is None:
        return Grade.UNDECIDED
    if winner == TRUE_CANDIDATE:
        return Grade.RIGHT
    if winner in WEAKENING_RIVALS:
        return Grade.WRONG
    if checkout.passes(Version(scenario.candidates[winner].code, checkout.new.tests)):
        return Grade.AS_GOOD
    return Grade.WRONG


def _can_a_test_tell(checkout, scenario):
    """Return whether the tests that the true candidate has pass on its code and fail on the base's."""
    true_candidate = scenario.candidates[TRUE_CANDIDATE]
    return checkout.passes(true_candidate) and not checkout.passes(Version(scenario.base.code, true_candidate.tests))
