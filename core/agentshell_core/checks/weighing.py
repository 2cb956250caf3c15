"""Setting checked candidates against each other, so that a winner can be named on evidence."""

import contextlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..model.errors import AgentShellError
from .checked_candidate import CheckedCandidate
from .cross_running import failed_rival_tests, run_tests_on_rivals
from .examining import examine
from .flakiness import Confirmed, find_flaky_tests
from .runner import CheckRunner
from .sight import SightFinding, find_sight


class Weighed(NamedTuple):
    """What holds for the comparison as a whole. Each candidate holds its own results."""

    flaky: list[str]
    finding: SightFinding


async def weigh(
    runner: CheckRunner,
    candidates: Sequence[CheckedCandidate],
    known_flaky: Collection[str],
    confirmed: Confirmed,
    *,
    sees: bool,
) -> Weighed:
    """Run the candidates' tests on each other, leave out the flaky ones, and make sure that the check sees.

    `sees` says that the last is known already.
    """
    _leave_out(candidates, known_flaky)
    await run_tests_on_rivals(runner, candidates)
    flaky = {*known_flaky, *await find_flaky_tests(runner, candidates, confirmed)}
    _leave_out(candidates, flaky)
    _name_failed_rivals(candidates)

    finding = SightFinding("sees" if sees else "unknown")
    if not sees:
        with contextlib.suppress(AgentShellError):
            finding = await find_sight(runner, candidates)
    if finding.sight in ("blind", "doubtful") and runner.build_from_cold():
        # It may be the base's build that it tests, as with `test -e app || make app`.
        for candidate in candidates:
            candidate.check = await examine(runner, candidate.code, candidate.change)
        return await weigh(runner, candidates, flaky, confirmed, sees=False)
    return Weighed(sorted(flaky), finding)


def _leave_out(candidates: Sequence[CheckedCandidate], flaky: Collection[str]) -> None:
    for candidate in candidates:
        candidate.check = candidate.check.without_flaky(flaky)


def _name_failed_rivals(candidates: Sequence[CheckedCandidate]) -> None:
    for candidate in candidates:
        if candidate.check.tests:
            names = {name for failed in failed_rival_tests(candidate, candidates).values() for name in failed}
            candidate.check = replace(
                candidate.check, tests=replace(candidate.check.tests, failed_rivals=sorted(names))
            )
