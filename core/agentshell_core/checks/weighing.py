"""Setting checked candidates against each other, so that a winner can be named on evidence."""

import contextlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..model.errors import AgentShellError
from .cross_running import failed_rival_tests, run_tests_on_rivals
from .entry import Entry
from .examining import examine
from .flakiness import Confirmed, find_flaky_tests
from .runner import CheckRunner
from .sight import Finding, find_sight


class Weighed(NamedTuple):
    """What holds for the comparison as a whole. Each candidate's own results are in its entry."""

    flaky: list[str]
    finding: Finding


async def weigh(
    runner: CheckRunner, entries: Sequence[Entry], known_flaky: Collection[str], confirmed: Confirmed, *, sees: bool
) -> Weighed:
    """Run the candidates' tests on each other, leave out the flaky ones, and make sure that the check sees.

    `sees` says that the last is known already.
    """
    _leave_out(entries, known_flaky)
    await run_tests_on_rivals(runner, entries)
    flaky = {*known_flaky, *await find_flaky_tests(runner, entries, confirmed)}
    _leave_out(entries, flaky)
    _name_failed_rivals(entries)

    finding = Finding("sees" if sees else "unknown")
    if not sees:
        with contextlib.suppress(AgentShellError):
            finding = await find_sight(runner, entries)
    if finding.sight in ("blind", "doubtful") and runner.build_from_cold():
        # It may be the base's build that it tests, as with `test -e app || make app`.
        for entry in entries:
            entry.check = await examine(runner, entry.code, entry.change)
        return await weigh(runner, entries, flaky, confirmed, sees=False)
    return Weighed(sorted(flaky), finding)


def _leave_out(entries: Sequence[Entry], flaky: Collection[str]) -> None:
    for entry in entries:
        entry.check = entry.check.without_flaky(flaky)


def _name_failed_rivals(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if entry.check.tests:
            names = {name for failed in failed_rival_tests(entry, entries).values() for name in failed}
            entry.check = replace(entry.check, tests=replace(entry.check.tests, failed_rivals=sorted(names)))
