"""Parses JUnit XML, in the dialects of the tools that write it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from .report import TestOutcome

MAX_REPORT_BYTES = 64 * 2**20
_NOT_RUN = frozenset(
    {"notrun", "disabled", "skipped", "skip", "ignored", "suppressed", "pending", "untested", "notexecuted", "todo"}
)
_FAILED = frozenset({"fail", "failed", "failure", "error", "errored"})


@dataclass(frozen=True)
class JUnitCase:
    """Holds what one `<testcase>` element says."""

    group: str
    """Its class, or the suites around it if it has none."""
    title: str
    outcome: TestOutcome
    file: str | None
    """As the report spells it."""
    message: str
    output: str

    @property
    def name(self) -> str:
        return "::".join(part for part in (self.group, self.title) if part)

    @property
    def is_collection_error(self) -> bool:
        """Return whether this is pytest's entry for a file that it could not import."""
        return self.message == "collection failure"


def parse_junit(path: Path) -> list[JUnitCase] | None:
    """Return the cases in a file, or None if it is not a JUnit report that can be read whole."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_REPORT_BYTES:
            return None
        root = ElementTree.fromstring(path.read_bytes())
        if _tag(root) not in ("testsuites", "testsuite"):
            return None
        outer_suites = []
        if _tag(root) == "testsuite":
            outer_suites.append(root.get("name", ""))
        return list(_cases_in(root, outer_suites, root.get("file")))
    except (OSError, ParseError, DefusedXmlException, RecursionError, LookupError, ValueError):
        return None


def _cases_in(suite: Element, suite_names: list[str], suite_file: str | None) -> Iterator[JUnitCase]:
    for element in suite:
        file = element.get("file") or suite_file
        if _tag(element) == "testsuite":
            yield from _cases_in(element, [*suite_names, element.get("name", "")], file)
        elif _tag(element) == "testcase":
            yield _read_case(element, suite_names, file)


def _read_case(element: Element, suite_names: list[str], file: str | None) -> JUnitCase:
    group = element.get("classname")
    if group is None or group == "test":  # Node's runner calls every class `test`.
        group = "::".join(name for name in suite_names if name)
    problems = [child for child in element if _tag(child) in ("failure", "error")]
    messages = [problem.get("message", "") for problem in problems]
    outputs = [(problem.text or "").strip() or problem.get("message", "") for problem in problems]
    outcome = _outcome_of(element, has_problems=bool(problems))
    return JUnitCase(group, element.get("name", ""), outcome, file, "\n".join(messages), "\n\n".join(outputs))


def _outcome_of(element: Element, *, has_problems: bool) -> TestOutcome:
    states = {element.get(key, "").lower().replace("_", "").replace(" ", "") for key in ("status", "result")}
    skips = [child for child in element if _tag(child) in _NOT_RUN]
    if any(skip.get("type") == "todo" for skip in skips):
        return "skipped"  # Node also writes the failure of a test that is marked as not done yet.
    if has_problems or states & _FAILED:
        return "failed"
    is_flagged = any(element.get(key, "").lower() == "true" for key in ("ignored", "skipped", "disabled"))
    if skips or is_flagged or states & _NOT_RUN:
        return "skipped"
    return "passed"


def _tag(element: Element) -> str:
    """Return an element's name without its XML namespace."""
    return element.tag.rpartition("}")[2]
