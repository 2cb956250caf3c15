"""Running the tests that decide the order again, to find those whose outcome changes by itself."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..model.checks import THE_CHECK, TestOutcome
from ..model.errors import AgentShellError
from ..system.threads import in_thread
from .cross_running import failed_guards, failed_rival_tests, keep_outputs
from .entry import Entry
from .runner import CheckRunner, Code, RunRequest

Confirmed = set[tuple[str, str]]
"""Pairs of a tree and a test that have been run again, and gave the same outcome."""

_MAX_TESTS = 200
_MAX_WHOLE_RERUNS = 2
_QUICK_SECONDS = 2
_QUICK_SHARE_OF_A_WHOLE_RUN = 0.2


@dataclass
class _Rerun:
    """A tree, with the outcomes that some tests had on it. `author` knows where those tests are."""

    code: Code
    tree: str
    author: Entry
    expected: dict[str, TestOutcome] = field(default_factory=dict)
    rival: Entry | None = None  # Whose code it is, if the tests are the author's own and failed there.


async def find_flaky_tests(runner: CheckRunner, entries: Sequence[Entry], confirmed: Confirmed) -> set[str]:
    """Run the deciding tests again on the base and on the candidates concerned, and return those that change."""
    of_the_project = await _reruns_of_the_projects_tests(entries)
    of_the_candidates = await _reruns_of_evidence(entries)
    first_round = _merged([*of_the_project, *of_the_candidates], confirmed)
    second_round = _merged(of_the_project, confirmed)
    flaky, slowest = await _rerun(runner, first_round, set())

    # One more sample is cheap where only the deciding tests run, and halves the chance that luck picks the winner.
    whole_run = max((each.base.done.duration for each in entries), default=0)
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
        for name, outcome in list(rerun.expected.items())[:_MAX_TESTS]:
            if outcome in ("passed", "failed") and (rerun.tree, name) not in confirmed:
                merged = by_tree.setdefault(rerun.tree, _Rerun(rerun.code, rerun.tree, rerun.author, {}, rerun.rival))
                merged.expected[name] = outcome
    return sorted(by_tree.values(), key=lambda each: each.code.number)


def _own_outcome(entry: Entry, test: str) -> TestOutcome:
    if test == THE_CHECK:
        return "passed" if entry.check.passed else "failed"
    result = entry.check.by_test.get(test)
    return result.after if result else entry.base.outcomes.get(test, "absent")


def _deciding_tests(entry: Entry) -> set[str]:
    """Return the project's tests on which a candidate differs from the base."""
    merits = entry.merits
    differing = {*merits.fixed, *merits.broke, *merits.unproven_failures}
    named = {name for name in differing if entry.case_of(name) and _own_outcome(entry, name) != "unloadable"}
    if THE_CHECK in differing and entry.check.passed != entry.base.passed:
        return {THE_CHECK}
    return named


def _own_rerun(entry: Entry, tests: Collection[str]) -> _Rerun:
    return _Rerun(entry.code, entry.code.tree, entry, {name: _own_outcome(entry, name) for name in sorted(tests)})


def _base_rerun(entry: Entry, tests: Collection[str]) -> _Rerun:
    expected = {name: entry.base.outcome_of(name, None) for name in sorted(tests)}
    return _Rerun(entry.code.base, entry.code.snapshot.base, entry, expected)


async def _reruns_of_the_projects_tests(entries: Sequence[Entry]) -> list[_Rerun]:
    deciding = {entry.id: _deciding_tests(entry) for entry in entries}
    differing = [entry for entry in entries if deciding[entry.id]]
    all_deciding = set[str]().union(*deciding.values())
    reruns = []
    if differing and all(entry.focus_on(deciding[entry.id]) for entry in differing):
        reruns.append(_base_rerun(differing[0], all_deciding))
        concerned = [entry for entry in entries if entry.change.changes_behaviour or entry in differing]
        # Where several candidates all have the same outcome, they have confirmed each other.
        disputed = {name for name in all_deciding if len({_own_outcome(each, name) for each in concerned}) > 1}
        reruns += [_own_rerun(entry, disputed if len(concerned) > 1 else all_deciding) for entry in concerned]
    elif differing:
        reruns += _whole_reruns(differing, entries, all_deciding)

    for entry in entries:  # A test that failed by chance as the base wrote it would look rewritten.
        suspects = sorted(name for name in entry.merits.weakened if _own_outcome(entry, name) == "passed")
        if suspects and THE_CHECK not in suspects and entry.change.changes_behaviour:
            tree = await in_thread(entry.change.with_base_tests)
            reruns.append(_Rerun(entry.code, tree, entry, dict.fromkeys(suspects, "failed")))
    return reruns


def _whole_reruns(differing: Sequence[Entry], entries: Sequence[Entry], tests: set[str]) -> list[_Rerun]:
    """Choose the few reruns that can change the winner, for a check that can only be run whole."""
    all_fixed = frozenset[str]().union(*(entry.merits.fixed for entry in entries))
    best = [entry for entry in differing if entry.merits.fixed == all_fixed and not entry.merits.weakened]
    held_back = [entry for entry in best if entry.merits.broke or entry.merits.unproven_failures]
    leading = [entry for entry in best if entry not in held_back]
    reruns = [_own_rerun(entry, tests) for entry in held_back]
    reruns += [_base_rerun(differing[0], tests)] if best else []
    reruns += [_own_rerun(entry, tests) for entry in leading]
    return reruns[: max(_MAX_WHOLE_RERUNS, len(held_back))]


async def _reruns_of_evidence(entries: Sequence[Entry]) -> list[_Rerun]:
    """Return the reruns of the candidates' own tests: on the base, and on both sides where a rival fails one."""
    reruns = []
    for author in entries:
        on_base = author.check.standing.evidence if author.check.standing else {}
        held_against_somebody: set[str] = set()
        for rival in entries:
            failed = failed_rival_tests(rival, [author]).get(author.id, []) + failed_guards(rival, author)
            if failed and rival.change.changes_behaviour:
                results = rival.check.rival_tests[author.id].results
                tree = await in_thread(author.change.tests_on, rival.change)
                reruns.append(_Rerun(rival.code, tree, author, {name: results[name].after for name in failed}, rival))
                held_against_somebody.update(failed)
        reruns.append(_own_rerun(author, held_against_somebody))
        if author.merits.evidence:
            tree = await in_thread(author.change.tests_on_base)
            reruns.append(
                _Rerun(author.code.base, tree, author, {name: on_base[name] for name in author.merits.evidence})
            )
    return reruns
