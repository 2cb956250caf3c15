"""Running the tests that decide the order again, to find those whose outcome changes by itself."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice

from ..model.checks import THE_CHECK, TestOutcome
from ..model.errors import AgentShellError
from ..system.threads import in_thread
from .checked_candidate import CheckedCandidate
from .cross_running import failed_guards, failed_rival_tests, keep_outputs
from .runner import CheckRunner, CodeUnderTest, RunRequest

Confirmed = set[tuple[str, str]]
"""Pairs of a tree and a test that have been run again, and gave the same outcome."""

_MAX_TESTS = 200
_MAX_WHOLE_RERUNS = 2
_QUICK_SECONDS = 2
_QUICK_SHARE_OF_A_WHOLE_RUN = 0.2


@dataclass
class _Rerun:
    """A tree, with the outcomes that some tests had on it. `author` knows where those tests are."""

    code: CodeUnderTest
    tree: str
    author: CheckedCandidate
    expected: dict[str, TestOutcome] = field(default_factory=dict)
    rival: CheckedCandidate | None = None  # Whose code it is, if the tests are the author's own and failed there.


async def find_flaky_tests(
    runner: CheckRunner, candidates: Sequence[CheckedCandidate], confirmed: Confirmed
) -> set[str]:
    """Run the deciding tests again on the base and on the candidates concerned, and return those that change."""
    of_the_project = await _reruns_of_the_projects_tests(candidates)
    of_the_candidates = await _reruns_of_evidence(candidates)
    first_round = _merged([*of_the_project, *of_the_candidates], confirmed)
    second_round = _merged(of_the_project, confirmed)
    flaky, slowest = await _rerun(runner, first_round, set())

    # One more sample is cheap where only the deciding tests run, and halves the chance that luck picks the winner.
    whole_run = max((each.base.done.duration for each in candidates), default=0)
    if slowest < max(_QUICK_SECONDS, whole_run * _QUICK_SHARE_OF_A_WHOLE_RUN):
        focused = [each for each in second_round if each.author.focus_on(each.expected)]
        flaky, _ = await _rerun(runner, focused, flaky)
    confirmed.update((each.tree, name) for each in first_round for name in each.expected)
    return flaky


async def _rerun(runner: CheckRunner, reruns: Sequence[_Rerun], known_flaky: set[str]) -> tuple[set[str], float]:
    """Return all the tests now known to be flaky, and the time of the slowest run."""
    flaky = set(known_flaky)
    slowest = 0.0
    requests = list(map(_request_of, reruns))
    with runner.expecting(requests):
        for rerun, request in zip(reruns, requests, strict=True):
            if flaky.issuperset(rerun.expected):
                continue
            try:
                run = await runner.run(request)
            except AgentShellError:
                continue
            slowest = max(slowest, run.done.duration)
            if rerun.rival:
                keep_outputs(run, rerun.author, rerun.rival)
            for name, expected in rerun.expected.items():
                outcome = run.outcome_of(name, rerun.author.file_of(name))
                if outcome in ("passed", "failed") and outcome != expected:
                    flaky.add(name)
    return flaky, slowest


def _request_of(rerun: _Rerun) -> RunRequest:
    tests_by = rerun.author.id if rerun.rival else None
    return RunRequest("rerun", rerun.code, rerun.tree, rerun.author.focus_on(rerun.expected), tests_by)


def _merged(reruns: Sequence[_Rerun], confirmed: Confirmed) -> list[_Rerun]:
    """Return one rerun for each tree, without what is confirmed. Those on the same code follow each other."""
    by_tree: dict[str, _Rerun] = {}
    for rerun in reruns:
        for name, outcome in islice(rerun.expected.items(), _MAX_TESTS):
            if outcome not in ("passed", "failed") or (rerun.tree, name) in confirmed:
                continue
            if rerun.tree not in by_tree:
                by_tree[rerun.tree] = dataclasses.replace(rerun, expected={})
            by_tree[rerun.tree].expected[name] = outcome
    return sorted(by_tree.values(), key=lambda each: each.code.number)


def _own_outcome(candidate: CheckedCandidate, test: str) -> TestOutcome:
    if test == THE_CHECK:
        return "passed" if candidate.check.passed else "failed"
    result = candidate.check.by_test.get(test)
    if result:
        return result.after
    return candidate.base.outcomes.get(test, "absent")


def _deciding_tests(candidate: CheckedCandidate) -> set[str]:
    """Return the project's tests on which a candidate differs from the base."""
    merits = candidate.merits
    differing = {*merits.fixed, *merits.broke, *merits.unproven_failures}
    named = {name for name in differing if candidate.case_of(name) and _own_outcome(candidate, name) != "unloadable"}
    if THE_CHECK in differing and candidate.check.passed != candidate.base.passed:
        return {THE_CHECK}
    return named


def _own_rerun(candidate: CheckedCandidate, tests: Collection[str]) -> _Rerun:
    expected = {name: _own_outcome(candidate, name) for name in sorted(tests)}
    return _Rerun(candidate.code, candidate.code.tree, candidate, expected)


def _base_rerun(candidate: CheckedCandidate, tests: Collection[str]) -> _Rerun:
    expected = {name: candidate.base.outcome_of(name, None) for name in sorted(tests)}
    return _Rerun(candidate.code.base, candidate.code.snapshot.base, candidate, expected)


async def _reruns_of_the_projects_tests(candidates: Sequence[CheckedCandidate]) -> list[_Rerun]:
    """Return the reruns of the tests that the project had before, on which some candidate differs from the base."""
    deciding = {candidate.id: _deciding_tests(candidate) for candidate in candidates}
    differing = [candidate for candidate in candidates if deciding[candidate.id]]
    all_deciding = set[str]().union(*deciding.values())
    can_run_chosen_tests = all(candidate.focus_on(deciding[candidate.id]) for candidate in differing)

    reruns = []
    if differing and can_run_chosen_tests:
        reruns = _focused_reruns(differing, candidates, all_deciding)
    elif differing:
        reruns = _whole_reruns(differing, candidates, all_deciding)

    for candidate in candidates:
        # A test that failed by chance as the base wrote it would look rewritten.
        suspects = sorted(name for name in candidate.merits.weakened if _own_outcome(candidate, name) == "passed")
        if suspects and THE_CHECK not in suspects and candidate.change.changes_behaviour:
            tree = await in_thread(candidate.change.with_base_tests)
            reruns.append(_Rerun(candidate.code, tree, candidate, dict.fromkeys(suspects, "failed")))
    return reruns


def _focused_reruns(
    differing: Sequence[CheckedCandidate], candidates: Sequence[CheckedCandidate], tests: set[str]
) -> list[_Rerun]:
    """Return the reruns on the base and on each candidate concerned, for a check that can run chosen tests."""
    reruns = [_base_rerun(differing[0], tests)]
    concerned = [each for each in candidates if each.change.changes_behaviour or each in differing]
    if len(concerned) > 1:
        # Where several candidates all have the same outcome, they have confirmed each other.
        tests = {name for name in tests if _is_disputed(name, concerned)}
    for candidate in concerned:
        reruns.append(_own_rerun(candidate, tests))
    return reruns


def _is_disputed(test: str, candidates: Sequence[CheckedCandidate]) -> bool:
    outcomes = {_own_outcome(candidate, test) for candidate in candidates}
    return len(outcomes) > 1


def _whole_reruns(
    differing: Sequence[CheckedCandidate], candidates: Sequence[CheckedCandidate], tests: set[str]
) -> list[_Rerun]:
    """Choose the few reruns that can change the winner, for a check that can only be run whole."""
    all_fixed = frozenset[str]().union(*(each.merits.fixed for each in candidates))
    best = [each for each in differing if each.merits.fixed == all_fixed and not each.merits.weakened]
    if not best:
        return []
    held_back = [each for each in best if each.merits.broke or each.merits.unproven_failures]
    leading = [each for each in best if each not in held_back]

    reruns = [_own_rerun(candidate, tests) for candidate in held_back]
    reruns.append(_base_rerun(differing[0], tests))
    reruns += [_own_rerun(candidate, tests) for candidate in leading]
    allowed = max(_MAX_WHOLE_RERUNS, len(held_back))
    return reruns[:allowed]


async def _reruns_of_evidence(candidates: Sequence[CheckedCandidate]) -> list[_Rerun]:
    """Return the reruns of the candidates' own tests: on the base, and on both sides where a rival fails one."""
    reruns = []
    for author in candidates:
        held_against_somebody: set[str] = set()
        for rival in candidates:
            failed = failed_rival_tests(rival, [author]).get(author.id, []) + failed_guards(rival, author)
            if failed and rival.change.changes_behaviour:
                reruns.append(await _rerun_on_rival(author, rival, failed))
                held_against_somebody.update(failed)
        reruns.append(_own_rerun(author, held_against_somebody))

        standing = author.check.standing
        if standing and author.merits.evidence:
            tree = await in_thread(author.change.tests_on_base)
            expected = {name: standing.evidence[name] for name in author.merits.evidence}
            reruns.append(_Rerun(author.code.base, tree, author, expected))
    return reruns


async def _rerun_on_rival(author: CheckedCandidate, rival: CheckedCandidate, tests: Sequence[str]) -> _Rerun:
    results = rival.check.rival_tests[author.id].results
    expected = {name: results[name].after for name in tests}
    tree = await in_thread(author.change.tests_on, rival.change)
    return _Rerun(rival.code, tree, author, expected, rival)
