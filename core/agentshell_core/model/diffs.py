"""Describes a diff to read and to pick from: its files as they travel, and their lines and hunks once parsed."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from .changes import FileStatus

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)")


class FileDiff(Struct, frozen=True, kw_only=True):
    """Holds the changes to one file.

    `body` is git's unified diff from its first `@@`. A side with no file has no blob and no mode.
    """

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
        """Return a key that is the same for two candidates that did the same to this file."""
        return self.path, self.old_path, self.old_blob, self.new_blob, self.new_mode

    @property
    def has_hunks_to_pick(self) -> bool:
        """Say whether single hunks can be picked. Otherwise the file is taken whole or not at all."""
        is_a_file = (self.new_mode or "").startswith("100")
        return bool(self.body) and is_a_file and self.status in ("modified", "renamed")


class Hunk(Struct, frozen=True, order=True):
    """A hunk is one run of changed lines: old[old_start:old_end] becomes new[new_start:new_end], counting from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Part(Struct, frozen=True):
    """Names some hunks of a file in a candidate's snapshot `tree`, or with None all that it did to that file."""

    candidate: str
    tree: str
    path: str
    hunks: tuple[Hunk, ...] | None = None


class DiffLine(NamedTuple):
    """Holds one line of a diff. Numbers count from 1. An added line has no old number, a removed one no new one."""

    old: int | None
    new: int | None
    text: str
    lacks_newline: bool = False


class Change(NamedTuple):
    """Holds a hunk with the lines that it removes and adds."""

    hunk: Hunk
    removed: list[DiffLine]
    added: list[DiffLine]

    @property
    def identity(self) -> tuple[object, ...]:
        """Return a key that is the same for two candidates that made this change to the same file."""
        return self.hunk.old_start, self.hunk.old_end, *((line.text, line.lacks_newline) for line in self.added)


class Gap(NamedTuple):
    """Stands for unchanged lines that the diff leaves out. `length` is None for the rest of the file."""

    first_old: int
    first_new: int
    length: int | None
    heading: str = ""  # The function in which it ends, as git guesses.


def parse(body: str) -> Iterator[DiffLine | Change | Gap]:
    """Yield the pieces of a file's diff in the file's order. A `DiffLine` on its own is unchanged context."""
    # These count how many lines of each side lie behind us.
    old = 0
    new = 0
    removed: list[DiffLine] = []
    added: list[DiffLine] = []
    texts = body.split("\n")
    for text, following in pairwise(texts):
        sign = text[:1]
        lacks_newline = following.startswith("\\")
        if sign == "-":
            old += 1
            removed.append(DiffLine(old, None, text[1:], lacks_newline))
            continue
        if sign == "+":
            new += 1
            added.append(DiffLine(None, new, text[1:], lacks_newline))
            continue
        if sign == "\\":  # This is git's note that the line before has no newline.
            continue

        if removed or added:
            yield _change_ending_at(old, new, removed, added)
            removed = []
            added = []
        ranges = _RANGES.match(text) if sign == "@" else None
        if ranges:
            next_old = _lines_before(ranges[1], ranges[2])
            next_new = _lines_before(ranges[3], ranges[4])
            if next_new > new:
                yield Gap(old + 1, new + 1, next_new - new, heading=ranges[5])
            old = next_old
            new = next_new
        else:
            old += 1
            new += 1
            yield DiffLine(old, new, text[1:], lacks_newline)

    if removed or added:
        yield _change_ending_at(old, new, removed, added)
    elif body and _file_may_go_on(texts):
        yield Gap(old + 1, new + 1, None)


def _change_ending_at(old: int, new: int, removed: list[DiffLine], added: list[DiffLine]) -> Change:
    hunk = Hunk(old - len(removed), old, new - len(added), new)
    return Change(hunk, removed, added)


def _file_may_go_on(texts: list[str]) -> bool:
    """Say whether a diff ends in three lines of context, which git gives unless the file ends sooner."""
    if texts[-2].startswith("\\"):
        return False
    return all(text[:1] in ("", " ") for text in texts[-4:-1])


def _lines_before(start: str, count: str | None) -> int:
    """Return how many lines precede a range of a hunk's header."""
    if count == "0":  # An empty range names the line before it.
        return int(start)
    return int(start) - 1


def changes_in(file: FileDiff) -> list[Change]:
    return [each for each in parse(file.body) if isinstance(each, Change)]
