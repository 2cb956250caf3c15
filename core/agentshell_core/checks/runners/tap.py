"""The Test Anything Protocol, as bats, tape, node-tap, Perl and many hand-made test programs print it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .base import ReportBuilder, Runner
from .repeats import KnownResults
from .report import TestOutcome

_VERSION = re.compile(r"TAP version \d+")
_PLAN = re.compile(r"1\.\.(\d+)\s*(#.*)?")
_POINT = re.compile(r"(?P<indent> *)(?P<not>not )?ok(?: +(?P<number>\d+))?(?: +-)?(?: +(?P<text>.*)|)")
_DIRECTIVE = re.compile(r"(?:^|\s)#\s*(skip|todo)", re.IGNORECASE)
_TIMING = re.compile(r"\s*(# time=\S+|in \d+ms|\{)$")
_TAPE_SUMMARY = re.compile(r"# pass  \d+")
_PRODUCER = re.compile(r"(?<![\w=-])(?<!reporter )(?<!-R )(bats|prove|tape?|--tap)(?![\w-])|\.t\b")


@dataclass
class _Point:
    """Holds what one `ok` or `not ok` line says."""

    title: str
    outcome: TestOutcome
    indent: int
    heading: str
    """The comment before it, which is where tape prints the name of the test that an assertion belongs to."""
    parents: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)


@dataclass
class _Document:
    """The output of one test program."""

    has_version: bool = False
    planned: int | None = None
    points: list[_Point] = field(default_factory=list)
    outer_count: int = 0
    heading: str = ""
    is_from_tape: bool = False
    yaml_end: str | None = None
    """Inside a block of diagnostics, the line that will end it."""

    @property
    def is_complete(self) -> bool:
        return self.planned is not None and self.outer_count >= self.planned

    @property
    def is_tap(self) -> bool:
        """Return whether this is more than a few lines that happen to begin with `ok`."""
        if self.planned is None:
            return self.has_version and self.outer_count > 0
        return 0 < self.outer_count <= self.planned

    def is_ended_by(self, line: str) -> bool:
        """Return whether this line is the first of another document."""
        if self.yaml_end is not None:
            return False
        if _VERSION.fullmatch(line):
            return True
        plan = _PLAN.fullmatch(line)
        if plan:
            return self.planned is not None or self.outer_count not in (0, int(plan[1]))
        point = _POINT.fullmatch(line)
        if point is None:
            return False
        return self.is_complete or (not point["indent"] and point["number"] == "1" and self.outer_count > 0)

    def add_line(self, line: str) -> None:
        plan = _PLAN.fullmatch(line)
        point = _POINT.fullmatch(line)
        if self.yaml_end is not None:
            self.points[-1].output.append(line)
            if line == self.yaml_end or line[:1].strip():
                self.yaml_end = None
        elif _VERSION.fullmatch(line):
            self.has_version = True
        elif plan:
            self.planned = int(plan[1])
        elif point:
            self._add_point(point)
        elif self.points and line.startswith(" ") and line.strip() == "---":
            self.yaml_end = line.replace("---", "...")
        elif line.lstrip().startswith("#"):
            self._add_comment(line)

    def _add_comment(self, line: str) -> None:
        self.heading = line.strip("# ")
        if _TAPE_SUMMARY.fullmatch(line):
            self.is_from_tape = True
        if self.points and not self.heading.startswith("Subtest"):
            self.points[-1].output.append(line)

    def _add_point(self, match: re.Match[str]) -> None:
        title, *directive = _DIRECTIVE.split(match["text"] or "", maxsplit=1)
        title = _TIMING.sub("", title).replace("\\#", "#").strip()
        outcome: TestOutcome = "passed"
        if directive:
            outcome = "skipped"
        elif match["not"]:
            outcome = "failed"
        point = _Point(title or "unnamed", outcome, len(match["indent"]), self.heading)
        # Subtests are indented, and come before the line of the test that they belong to.
        for earlier in reversed(self.points):
            if earlier.indent <= point.indent:
                break
            earlier.parents.insert(0, point.title)
        self.points.append(point)
        if point.indent == 0:
            self.outer_count += 1


class TapRunner(Runner):
    """Names a test by its description, without its ordinal. Repeats of a description are numbered."""

    @property
    def _prove_folder(self) -> Path:
        return self.run.scratch / "tap" / "from" / "prove"  # It is deep because a test's path may begin with `..`.

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        if "PERL_TEST_HARNESS_DUMP_TAP" in environment:
            return {}
        # prove prints only a summary, but keeps each file's TAP here.
        return {"PERL_TEST_HARNESS_DUMP_TAP": str(self._prove_folder)}

    def read(self, results: ReportBuilder) -> None:
        # Beside another runner, TAP is more likely to be that runner's own output, or something that a test printed.
        is_expected = not results.report.runners or _PRODUCER.search(self.run.scripts) is not None
        if not is_expected:
            return
        for dump in sorted(self._prove_folder.rglob("*")):
            if dump.is_file():
                self._add_dump(dump, results)
        known = KnownResults(self.run, results.report)
        documents = list(_documents_in(self.run.lines("stdout")))
        for document in documents:
            document.points = known.without_repeats(document.points)
        _add_documents(documents, None, results)

    def _add_dump(self, dump: Path, results: ReportBuilder) -> None:
        spelling = str(dump.relative_to(self._prove_folder))
        file = self.run.relative_path(f"/{spelling}") or self.run.relative_path(os.path.join(self.run.cwd, spelling))
        text = self.run.read_text(str(dump))
        documents = list(_documents_in(text.splitlines()))
        _add_documents(documents, file, results)
        if file and not documents and not text.startswith("1..0"):
            results.add_runner("tap")
            results.add_load_failure("tap", file, file, "The file ended before its first test.")


def _documents_in(lines: Iterable[str]) -> Iterator[_Document]:
    document = _Document()
    for line in lines:
        if document.is_ended_by(line):
            if document.is_tap:
                yield document
            document = _Document()
        document.add_line(line)
    if document.is_tap:
        yield document


def _add_documents(documents: list[_Document], file: str | None, results: ReportBuilder) -> None:
    counts: Counter[str] = Counter()
    for document in documents:
        for point in document.points:
            titles = [*point.parents, point.title]
            if document.is_from_tape:
                titles.insert(0, point.heading)
            name = " > ".join(titles)
            if file:
                name = f"{file}::{name}"
            counts[name] += 1
            if counts[name] > 1:
                name += f" ({counts[name]})"
            results.add_runner("tap")
            results.add_test("tap", name, point.outcome, file, "\n".join(point.output))
