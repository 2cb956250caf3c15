"""The order of candidates that were given one task, and the reason for it in words."""

import math
from collections.abc import Callable
from typing import NamedTuple

from . import figures
from .changes import Changes
from .checks import Check, Standing
from .result import Result
from .text import plural


class Entrant(NamedTuple):
    result: Result
    check: Check | None
    changes: Changes | None

    @property
    def standing(self) -> Standing:
        """With no verdict, nothing counts for or against it."""
        has_verdict = self.check is not None and self.check.passed is not None
        return self.check.standing if self.check and self.check.standing and has_verdict else Standing()

    @property
    def size(self) -> float:
        return math.inf if self.changes is None else self.changes.size

    @property
    def seconds(self) -> float:
        return math.inf if self.result.duration is None else self.result.duration


class Criterion(NamedTuple):
    """The lower `cost` wins. `reason` gets the winner and the loser, and says `{other}` for the loser's name."""

    cost: Callable[[Entrant], float]
    reason: Callable[[Entrant, Entrant], str]


def _pass_cost(entrant: Entrant) -> int:
    """A pass that needed a failing test to be skipped is none, and neither is one that rewrote what it did not fix.

    Where no code was fixed, the test may have been what was wrong, so that pass beats a failure.
    """
    standing = entrant.standing
    if not (entrant.check and entrant.check.passed) or standing.silenced_a_failure:
        return 2
    if standing.rewrote_a_failure:
        return 2 if standing.fixed else 1
    return 0


def _effect(entrant: Entrant) -> str:
    standing, by_test = entrant.standing, bool(entrant.check and entrant.check.tests)
    effects = [f"fixed {plural(standing.fixed, 'test') if by_test else 'the check'}"] if standing.fixed else []
    if standing.broke:
        tests = entrant.check.tests if entrant.check else None
        nothing_left = "left no test that passes" if standing.silenced else "broke the check"
        effects.append(f"broke {plural(standing.broke, 'test')}" if tests and tests.broke else nothing_left)
    elif standing.silenced or standing.rewrote:
        effects.append(f"{'' if standing.fixed else 'only '}{_weakening(entrant)}")
    return " and ".join(effects) or ("fixed no test" if by_test else "fixed nothing")


def _weakening(entrant: Entrant) -> str:
    return "skipped or removed tests" if entrant.standing.silenced else "rewrote tests to pass"


def _by_effect(winner: Entrant, loser: Entrant) -> str:
    own = _effect(winner) if winner.standing.fixed or winner.standing.broke else "broke nothing"
    return f"it {own}, while {{other}} {_effect(loser)}"


def _by_pass(winner: Entrant, loser: Entrant) -> str:
    if loser.check and loser.check.passed:
        return f"it passed the check, while {{other}} {_weakening(loser)}"
    return "it passed the check, and {other} did not"


CRITERIA = (
    Criterion(lambda each: each.result.status != "succeeded", lambda *_: "it ran to its end, and {other} did not"),
    Criterion(
        lambda each: each.check is not None and each.check.passed is None,
        lambda *_: "it has a verdict, and {other} has none",
    ),
    Criterion(lambda each: each.standing.broke - each.standing.fixed, _by_effect),
    Criterion(lambda each: each.standing.broke, _by_effect),
    Criterion(lambda each: not (each.changes and each.changes.files), lambda *_: "{other} changed nothing"),
    Criterion(_pass_cost, _by_pass),
    Criterion(
        lambda each: 2 if each.standing.silenced else int(each.standing.rewrote),
        lambda _, loser: f"{{other}} {_weakening(loser)}",
    ),
    Criterion(lambda each: each.standing.new_failures, lambda *_: "{other} added more tests that fail"),
    Criterion(
        lambda each: each.standing.base_failed and not each.standing.changed_code,
        lambda *_: "it changed the code, and {other} only the tests",
    ),
    Criterion(
        lambda each: each.size,
        lambda winner, loser: (
            f"its change is smaller, {plural(int(winner.size), 'line')} against "
            + (figures.UNKNOWN if loser.changes is None else str(loser.size))
        ),
    ),
    Criterion(
        lambda each: each.seconds,
        lambda winner, loser: (
            f"all else is equal and it was faster, {figures.seconds(winner.result.duration)} against "
            + figures.seconds(loser.result.duration)
        ),
    ),
)
SUMMARY = "Ranked by: ran to its end, tests fixed and not broken, the check, tests left intact, smaller change, time."


def rank(entrant: Entrant) -> tuple[float, ...]:
    return tuple(criterion.cost(entrant) for criterion in CRITERIA)


def explain(winner: Entrant, loser: Entrant, winner_name: str, loser_name: str) -> str:
    for criterion in CRITERIA:
        if criterion.cost(winner) != criterion.cost(loser):
            reason = criterion.reason(winner, loser).replace("{other}", loser_name)
            return f"{winner_name} is ahead of {loser_name}: {reason}."
    return f"{winner_name} and {loser_name} are level."
