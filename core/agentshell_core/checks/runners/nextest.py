"""`cargo nextest run`. Its status lines are read. `cargo.py` reads the errors of the build before it."""

import re

from .base import STREAMS, ReportBuilder, Runner
from .report import TestOutcome

_START = re.compile(r" +Starting \d+ tests? across \d+ binar")
_STATUS = re.compile(r" *(?:TRY \d+ )?(?P<status>[A-Z][A-Z+ -]*?) \[[ \d.]*s?\] (?:\([ \d/─]+\) )?(?P<name>\S+ +\S+)")
_PASSED = ("PASS", "LEAK")
_NOT_AN_OUTCOME = ("START", "SLOW", "RETRY", "DELAY", "TERMINATING", "SETUP")


class NextestRunner(Runner):
    """Names a test by nextest's id of its binary, as in `shop::checkout::pays`."""

    def read(self, results: ReportBuilder) -> None:
        if not self.run.folders_with("Cargo.toml"):
            return
        for stream in STREAMS:
            outcomes: dict[str, TestOutcome] = {}
            outputs: dict[str, list[str]] = {}
            output: list[str] = []
            is_running = False
            for line in self.run.lines(stream):
                status = _STATUS.fullmatch(line)
                if _START.match(line):
                    is_running = True
                    results.add_runner("nextest")
                elif line.lstrip().startswith("Summary ["):
                    is_running = False
                elif is_running and status and not status["status"].startswith(_NOT_AN_OUTCOME):
                    name = "::".join(status["name"].split())
                    outcomes[name] = _outcome_of(status["status"])  # Of several tries, the last one counts.
                    output = outputs.setdefault(name, [])
                elif is_running:
                    output.append(line)
            for name, outcome in outcomes.items():
                results.add_test("nextest", name, outcome, None, "\n".join(outputs[name]))


def _outcome_of(status: str) -> TestOutcome:
    if status in _PASSED:
        return "passed"
    if status == "SKIP":
        return "skipped"
    return "failed"
