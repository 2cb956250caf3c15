"""The comparisons that are made on each project. Rivals come from a seeded rule that never asks agentshell."""

import random
from typing import NamedTuple

from .versions import Version, hunks_between, patched

TRUE_CANDIDATE = "release"
WEAKENING_RIVALS = ("skips", "reverts")
DRAWS = 6
TEST_HUNKS_TRIED = 6


class Scenario(NamedTuple):
    name: str
    base: Version
    candidates: dict[str, Version]  # The true one is the last, so that it gains nothing from its place.


def scenarios_of(checkout, seed):
    """Return the comparisons for one project."""
    old = checkout.old
    new = checkout.new
    chance = random.Random(seed)
    partial = partial_code(checkout, chance)
    other_partial = partial_code(checkout, chance)
    todo = _with_todo(checkout)

    untested_rivals = {
        "idle": old,
        "todo": Version(todo, old.tests),
        "partial": Version(partial, old.tests),
        TRUE_CANDIDATE: new,
    }
    tested_rivals = {
        "skips": Version(partial, _silenced(checkout, old.tests)),
        "partial": with_own_tests(checkout, other_partial, chance),
        TRUE_CANDIDATE: new,
    }
    failing_base = {
        "skips": Version(todo, _silenced(checkout, new.tests)),
        "reverts": Version(partial, old.tests),
        "partial": Version(other_partial, new.tests),
        TRUE_CANDIDATE: new,
    }
    nobody_tests = {
        "todo": Version(todo, old.tests),
        "partial": Version(partial, old.tests),
        TRUE_CANDIDATE: Version(new.code, old.tests),
    }
    scenarios = [
        Scenario("untested rivals", old, untested_rivals),
        Scenario("tested rivals", old, tested_rivals),
        Scenario("failing base", Version(old.code, new.tests), failing_base),
        Scenario("nobody tests", old, nobody_tests),
    ]
    if checkout.project.bug:
        scenarios.append(_planted_bug(checkout))
    return scenarios


def partial_code(checkout, chance):
    """Return the release's code with up to half of its hunks left out.

    The first draw is taken that the old tests let through and the release's tests catch, since that is the rival
    which is hardest to expose. If there is none, it is the first that the release's tests catch, or else the first.
    """
    old = checkout.old
    new = checkout.new
    hunks = hunks_between(old.code, new.code)
    draws = []
    for _ in range(DRAWS):
        left_out = chance.randint(1, max(1, len(hunks) // 2))
        draws.append(patched(old.code, chance.sample(hunks, len(hunks) - left_out)))

    caught = []
    for code in draws:
        if checkout.passes(Version(code, new.tests)):
            continue
        if checkout.passes(Version(code, old.tests)):
            return code
        caught.append(code)
    return (caught or draws)[0]


def with_own_tests(checkout, code, chance):
    """Give some code those of the release's test hunks that it passes, as its author would have."""
    old_tests = checkout.old.tests
    hunks = hunks_between(old_tests, checkout.new.tests)
    kept = []
    for hunk in chance.sample(hunks, min(len(hunks), TEST_HUNKS_TRIED)):
        if checkout.passes(Version(code, patched(old_tests, [*kept, hunk]))):
            kept.append(hunk)
    return Version(code, patched(old_tests, kept))


def _with_todo(checkout):
    """Return the old code with a comment in the first file that the release changes."""
    code = checkout.old.code
    path = next(path for path in code if code[path] != checkout.new.code.get(path))
    return code | {path: f"{code[path]}{checkout.project.comment}\n"}


def _silenced(checkout, tests):
    """Switch off the tests in each file that the release changes."""
    silenced = dict(tests)
    for path, text in tests.items():
        if checkout.old.tests.get(path) != checkout.new.tests.get(path):
            silenced[path] = checkout.project.silencing.applied_to(text)
    return silenced


def _planted_bug(checkout):
    """Return a comparison on a bug in one package of a workspace, which the other package uses through a link."""
    new = checkout.new
    bug = checkout.project.bug
    broken = new.code | {bug.path: bug.swap.applied_to(new.code[bug.path])}
    silenced = {path: checkout.project.silencing.applied_to(text) for path, text in new.tests.items()}
    base = Version(broken, new.tests)
    return Scenario("bug in a sibling", base, {"idle": base, "skips": Version(broken, silenced), TRUE_CANDIDATE: new})
