"""The order of the candidates that were given one task, most promising first. `decision.py` names the winner."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from .changes import Substance
from .checks import Check, TestOutcome
from .merits import Merits
from .result import Result


class Entrant(Struct, frozen=True, eq=False):
    """A candidate as the ranking sees it. `substance` is None where its changes are not known."""

    result: Result
    tree: str | None
    check: Check | None
    substance: Substance | None
    merits: Merits

    @property
    def id(self) -> str:
        return self.result.id

    @property
    def ran_to_its_end(self) -> bool:
        return self.result.status == "succeeded"

    @property
    def has_verdict(self) -> bool:
        return self.check is not None and self.check.passed is not None

    @property
    def kind(self) -> str:
        return self.substance.kind if self.substance else "nothing"

    @property
    def size(self) -> float:
        return self.substance.size if self.substance else math.inf

    @property
    def seconds(self) -> float:
        return math.inf if self.result.duration is None else self.result.duration

    @property
    def special_cases(self) -> list[str]:
        return self.check.standing.special_cases if self.check and self.check.standing else []

    def outcome_of(self, author: "Entrant", test: str) -> TestOutcome:
        """Return how one of another candidate's tests did on this candidate's code."""
        tried = self.check.rival_tests.get(author.id) if self.check else None
        if tried is None or tried.tree != author.tree or test not in tried.results:
            return "absent"
        return tried.results[test].after


class RivalTest(NamedTuple):
    """One candidate's evidence test."""

    author: Entrant
    name: str


class RivalResults(NamedTuple):
    """The other candidates' evidence, sorted by what it says about one candidate."""

    passed: list[RivalTest]
    failed: list[RivalTest]
    excused: list[RivalTest]  # They cannot load on it, and it has evidence of its own under other names.
    not_run: list[RivalTest]


def rival_results(entrant: Entrant, rivals: Sequence[Entrant]) -> RivalResults:
    """Sort the rivals' evidence by how it did on the entrant's code."""
    results = RivalResults([], [], [], [])
    for author in rivals:
        if author is entrant:
            continue
        for name in sorted(author.merits.evidence):
            test = RivalTest(author, name)
            outcome = entrant.outcome_of(author, name)
            if outcome == "passed":
                results.passed.append(test)
            elif outcome == "unloadable" and entrant.merits.evidence:
                results.excused.append(test)
            elif outcome in ("failed", "unloadable"):
                results.failed.append(test)
            else:
                results.not_run.append(test)
    return results


def failed_guards(entrant: Entrant, rivals: Sequence[Entrant]) -> list[RivalTest]:
    """Return the rivals' new tests that pass on the base and fail on the entrant's code."""
    failed = []
    for author in rivals:
        for name in sorted(author.merits.guards):
            if entrant.outcome_of(author, name) == "failed":
                failed.append(RivalTest(author, name))
    return failed


def tie_break_key(entrant: Entrant, rivals: Sequence[Entrant]) -> tuple[float, ...]:
    """Return the sort key among candidates that have shown the same thing. The lowest comes first."""
    return (
        bool(entrant.special_cases),
        bool(failed_guards(entrant, rivals)),
        bool(entrant.merits.dropped),
        entrant.size,
        not entrant.merits.evidence,
        entrant.seconds,
    )


def promise_key(entrant: Entrant, rivals: Sequence[Entrant]) -> tuple[float, ...]:
    """Return the sort key that puts the most promising candidate first, whether or not anybody wins."""
    merits = entrant.merits
    results = rival_results(entrant, rivals)
    has_shown_something = merits.has_shown_something or bool(results.passed)
    if has_shown_something:
        last_resort = tie_break_key(entrant, rivals)
    else:  # A smaller change is no merit where nothing shows that it does the job.
        last_resort = (False, False, bool(merits.dropped), 0, True, entrant.seconds)
    return (
        not entrant.ran_to_its_end,
        entrant.check is not None and not entrant.has_verdict,
        len(merits.broke) - len(merits.fixed),
        len(merits.broke),
        _effort(entrant),
        len(results.failed),
        len(merits.own_failures),
        not merits.passes,
        not has_shown_something,
        *last_resort,
    )


def _effort(entrant: Entrant) -> int:
    """Rank what a candidate did: sound work on the code comes first, and doing nothing last."""
    merits = entrant.merits
    if entrant.kind == "nothing":
        return 6
    if merits.weakened:
        return 4
    if entrant.kind == "code":
        return 0 if merits.is_sound else 1
    if entrant.kind == "prose":
        return 2
    if entrant.kind == "tests":
        return 3
    return 5
