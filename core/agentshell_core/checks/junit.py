"""Reading a test runner's JUnit XML report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

MAX_REPORT_BYTES = 64 * 2**20
Outcome = Literal["passed", "skipped", "failed"]
_WORST_LAST: tuple[Outcome, ...] = ("passed", "skipped", "failed")


@dataclass
class Report:
    """`messages` and `outputs` are those of the failed tests. Outputs vary by run, so they are not compared."""

    outcomes: dict[str, Outcome]
    messages: dict[str, str]
    outputs: dict[str, str] = field(default_factory=dict, compare=False)

    def named(self, outcome: Outcome) -> set[str]:
        return {name for name, each in self.outcomes.items() if each == outcome}


def read_report(path: Path, worktree: str) -> Report | None:
    """From one file, or from a folder of them. None if there is no report that can be read whole."""
    files = sorted(path.rglob("*.xml")) if path.is_dir() else [path]
    report = Report({}, {})
    try:
        if not files or not all(map(Path.is_file, files)) or sum(f.stat().st_size for f in files) > MAX_REPORT_BYTES:
            return None
        for file in files:
            root = ElementTree.fromstring(file.read_bytes())
            if root.tag not in ("testsuites", "testsuite"):
                return None
            _collect(root, [], report, worktree)
    except (OSError, ParseError, DefusedXmlException, RecursionError, LookupError, ValueError):
        return None
    return report


def _collect(suite: Element, suite_names: list[str], report: Report, worktree: str) -> None:
    for element in suite:
        if element.tag == "testsuite":
            _collect(element, [*suite_names, element.get("name", "")], report, worktree)
        elif element.tag == "testcase":
            group = element.get("classname", "")
            groups = suite_names if group == "test" else [group]  # Node's runner calls every class `test`.
            # Each run has a worktree of its own, whose path must not tell two runs of one test apart.
            name = "::".join(filter(None, [*groups, element.get("name", "")])).replace(f"{worktree}/", "")
            outcome: Outcome = "passed" if element.find("skipped") is None else "skipped"
            for problem in (*element.findall("failure"), *element.findall("error")):
                outcome, report.messages[name] = "failed", problem.get("message", "").replace(worktree, "")
                report.outputs[name] = ((problem.text or "").strip() or report.messages[name]).replace(
                    f"{worktree}/", ""
                )
            report.outcomes[name] = max(outcome, report.outcomes.get(name, "passed"), key=_WORST_LAST.index)
