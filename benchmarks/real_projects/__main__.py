"""Counts how often `compare` names the right winner: `python -m benchmarks.real_projects [NAME]...`

The base is one release of a real project, and the true candidate is the authors' change up to a later one. Its
rivals leave hunks out, switch tests off, add a comment or do nothing. It needs a network, uv, npm, go, cargo, CMake
and Debian's apt. It exits with 1 if a winner was wrong, or if none was named where a test can tell.
"""

import argparse
import json
import sys
from collections import Counter

from .checkout import Checkout
from .comparing import CONFINEMENTS, compare
from .grading import Grade, grade
from .projects import PROJECTS
from .registries import CACHE
from .scenarios import scenarios_of


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_projects", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="part of a project's name, such as qs or cargo")
    parser.add_argument("--scenario", default="", help="part of a scenario's name, such as failing")
    parser.add_argument("--seed", type=int, default=0, help="chooses the hunks that rivals leave out")
    parser.add_argument(
        "--confined-by",
        action="append",
        choices=CONFINEMENTS,
        default=[],
        help="compare in this way instead of the default. Given several times, it requires the same verdicts of each",
    )
    options = parser.parse_args()
    for name in options.names:
        if not any(name in project.name for project in PROJECTS):
            parser.error(f"no project is named {name!r}. They are: {'; '.join(each.name for each in PROJECTS)}")
    return options


def try_scenario(checkout, scenario, options):
    """Make one comparison, print its row and return its grade."""
    base_passes = checkout.start_from(scenario.base)
    first_way, *other_ways = options.confined_by or [None]
    compared = compare(checkout, scenario, confined_by=first_way)
    _keep(checkout, scenario.name, compared)
    result = grade(checkout, scenario, compared.winner)
    notes = []
    if compared.winner:
        notes.append(compared.data["decided_by"])

    for way in other_ways:
        again = compare(checkout, scenario, confined_by=way)
        _keep(checkout, f"{scenario.name} confined by {way}", again)
        if again.verdicts == compared.verdicts:
            notes.append(f"the same confined by {way} in {again.seconds:.0f} s")
        else:
            notes.append(f"different confined by {way}")
            result = Grade.WRONG

    cells = [
        checkout.project.name,
        scenario.name,
        "passes" if base_passes else "fails",
        ", ".join([compared.winner or "none", *notes]),
        f"{compared.seconds:.0f} s",
        result.value,
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return result


def _keep(checkout, name, compared):
    """Keep what `compare` said, for whoever looks into a row."""
    folder = CACHE / "verdicts" / checkout.root.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name.replace(' ', '-')}.json").write_text(json.dumps(compared.data, indent=1))


def main():
    options = parse_options()
    counts = Counter()
    print("| Project | Scenario | Base | Winner | Time | |\n|---|---|---|---|---|---|")
    for project in PROJECTS:
        if options.names and not any(name in project.name for name in options.names):
            continue
        checkout = Checkout(project)
        if not checkout.passes(checkout.new):
            sys.exit(f"The later release of {project.name} fails `{project.check}` in {checkout.root}.")
        for scenario in scenarios_of(checkout, options.seed):
            if options.scenario in scenario.name:
                counts[try_scenario(checkout, scenario, options)] += 1

    print("\n" + ", ".join(f"{counts[each]} {each.value.strip('*')}" for each in Grade))
    print(f"The verdicts are in {CACHE / 'verdicts'}.")
    return 1 if counts[Grade.WRONG] or counts[Grade.MISSED] else 0


if __name__ == "__main__":
    sys.exit(main())
