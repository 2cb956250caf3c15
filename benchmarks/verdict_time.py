"""Times `compare` from the last turn's end to the verdict: `python -m benchmarks.verdict_time [--rounds N]`

Three candidates with new tests compete on more-itertools. One is the authors' next release, and two have its change to
one module with that module's tests. It exits with 1 if the target is missed.
"""

import argparse
import os
import statistics
import sys
from functools import partial

from .real_projects.checkout import Checkout
from .real_projects.comparing import compare
from .real_projects.projects import SKIP_IN_PYTEST, VENV, Project, running
from .real_projects.registries import pypi
from .real_projects.scenarios import TRUE_CANDIDATE, Scenario
from .real_projects.versions import Version
from .rig import Figure, timed

WARM_RUNS_PER_CANDIDATE = 1.5
PROJECT = Project(
    name="more-itertools 10.7, pytest",
    download=partial(pypi, "more-itertools"),
    old="10.7.0",
    new="10.8.0",
    code=("more_itertools/*.py",),
    tests=("tests/*.py",),
    check=".venv/bin/python -m pytest -q",
    silencing=SKIP_IN_PYTEST,
    install=running(f"{VENV} -e . pytest"),
)


def one_module(checkout, module):
    """Return the old release with the new one's version of a module and of its tests."""
    code = f"more_itertools/{module}.py"
    tests = f"tests/test_{module}.py"
    return Version(
        checkout.old.code | {code: checkout.new.code[code]},
        checkout.old.tests | {tests: checkout.new.tests[tests]},
    )


def time_warm_run(checkout, version):
    """Return the seconds that the check takes on a candidate's files, when it has just run on them."""
    checkout.start_from(version)
    seconds = timed(checkout.run_check)
    print(f"A warm run takes {seconds:.1f} s.", file=sys.stderr)
    return seconds


def time_to_verdict(checkout, scenario, agent_seconds):
    """Return the seconds from the last turn's end to the verdict, and print what that was."""
    compared = compare(checkout, scenario, agent_seconds=agent_seconds)
    for candidate in compared.data["candidates"] + compared.data["unverifiable"]:
        if not candidate["check"]["passed"] or not candidate["check"]["tests"]["evidence"]:
            sys.exit(f"{candidate['agent']} should pass, with new tests that fail on the base: {candidate['check']}")
    print(f"After {compared.seconds_after_last_turn:.1f} s: {compared.data['why']}", file=sys.stderr)
    return compared.seconds_after_last_turn


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdict_time", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how many times each figure is taken")
    options = parser.parse_args()

    checkout = Checkout(PROJECT)
    candidates = {module: one_module(checkout, module) for module in ("more", "recipes")}
    candidates[TRUE_CANDIDATE] = checkout.new
    scenario = Scenario("three with new tests", checkout.old, candidates)

    runs_of_all = []
    after_working_agents = []
    after_instant_agents = []
    for _ in range(options.rounds):  # The measures take turns, so that a slow moment falls on all alike.
        warm_runs = [time_warm_run(checkout, version) for version in candidates.values()]
        runs_of_all.append(sum(warm_runs))
        if not checkout.start_from(checkout.old):
            sys.exit(f"The base fails `{PROJECT.check}` in {checkout.root}.")
        after_working_agents.append(time_to_verdict(checkout, scenario, max(warm_runs)))
        after_instant_agents.append(time_to_verdict(checkout, scenario, 0))

    baseline = statistics.median(runs_of_all)
    figure = partial(Figure, against="a warm run for each", baseline=baseline, unit="s", limit=WARM_RUNS_PER_CANDIDATE)
    working = figure("Verdict, after agents as slow as the check", statistics.median(after_working_agents))
    instant = figure("Verdict, after instant agents", statistics.median(after_instant_agents))
    print("| Measure | agentshell | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
    print(working.row())
    print(instant.row())
    print(f"\nThe load average was {os.getloadavg()[1]:.1f}, on {os.cpu_count()} cores.")
    return 0 if working.ours <= working.limit * baseline else 1


if __name__ == "__main__":
    sys.exit(main())
