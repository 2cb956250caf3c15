"""A diff to read and to pick from: its files as they travel, and their lines and hunks once they are parsed."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from .changes import FileStatus

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)")


class FileDiff(Struct, frozen=True, kw_only=True):
    """`body` is git's unified diff from its first `@@`. A side with no file has no blob and no mode."""

    path: str
    status: FileStatus
    old_path: str | None = None
    old_blob: str | None = None
    new_blob: str | None = None
    old_mode: str | None = None
    new_mode: str | None = None
    added: int = 0
    removed: int = 0
    content: Literal["text", "binary", "too large"] = "text"
    is_generated: bool = False
    body: str = ""

    @property
    def identity(self) -> tuple[str | None, ...]:
        """The same for two candidates that did the same to this file."""
        return self.path, self.old_path, self.old_blob, self.new_blob, self.new_mode

    @property
    def has_hunks_to_pick(self) -> bool:
        """Else it is taken whole or not at all."""
        is_a_file = (self.new_mode or "").startswith("100")
        return bool(self.body) and is_a_file and self.status in ("modified", "renamed")


class Hunk(Struct, frozen=True, order=True):
    """One run of changed lines: old[old_start:old_end] becomes new[new_start:new_end], counting from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Part(Struct, frozen=True):
    """Some hunks of a file in a candidate's snapshot `tree`, or with None all that the candidate did to that file."""

    candidate: str
    tree: str
    path: str
    hunks: tuple[Hunk, ...] | None = None


class Line(NamedTuple):
    """Numbers count from 1. An added line has no old number, and a removed one no new number."""

    old: int | None
    new: int | None
    text: str
    lacks_newline: bool = False


class Change(NamedTuple):
    hunk: Hunk
    removed: list[Line]
    added: list[Line]

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for two candidates that made this change to the same file."""
        return self.hunk.old_start, self.hunk.old_end, *((line.text, line.lacks_newline) for line in self.added)


class Gap(NamedTuple):
    """Unchanged lines that the diff leaves out. `length` is None for the rest of the file."""

    first_old: int
    first_new: int
    length: int | None
    heading: str = ""  # The function in which it ends, as git guesses.


def parse(body: str) -> Iterator[Line | Change | Gap]:
    """In the file's order. A `Line` is unchanged context."""
    old = new = 0  # How many lines of each side lie behind us.
    removed: list[Line] = []
    added: list[Line] = []
    texts = body.split("\n")
    for text, following in pairwise(texts):
        sign, lacks_newline = text[:1], following.startswith("\\")
        if sign == "-":
            removed.append(Line(old := old + 1, None, text[1:], lacks_newline))
        elif sign == "+":
            added.append(Line(None, new := new + 1, text[1:], lacks_newline))
        elif sign != "\\":
            if removed or added:
                yield Change(Hunk(old - len(removed), old, new - len(added), new), removed, added)
                removed, added = [], []
            if sign == "@" and (ranges := _RANGES.match(text)):
                next_old, next_new = _lines_before(ranges[1], ranges[2]), _lines_before(ranges[3], ranges[4])
                if next_new > new:
                    yield Gap(old + 1, new + 1, next_new - new, ranges[5])
                old, new = next_old, next_new
            else:
                yield Line(old := old + 1, new := new + 1, text[1:], lacks_newline)
    if removed or added:
        yield Change(Hunk(old - len(removed), old, new - len(added), new), removed, added)
    elif body and not texts[-2].startswith("\\") and all(text[:1] in ("", " ") for text in texts[-4:-1]):
        yield Gap(old + 1, new + 1, None)  # git gives three lines of context, unless the file ends sooner.


def _lines_before(start: str, count: str | None) -> int:
    """An empty range names the line before it."""
    return int(start) if count == "0" else int(start) - 1


def changes_in(file: FileDiff) -> list[Change]:
    return [each for each in parse(file.body) if isinstance(each, Change)]
