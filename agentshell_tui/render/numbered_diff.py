"""A request's diff with a number before each line, in place of its hunks' headers."""

import re
from functools import lru_cache

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*")
_NOTE = re.compile(r"@@ (.+) @@")
NUMBERED_LINE = re.compile(r"([ \d]* )([ +-])( .*)")
"""The parts of a line of code in the result: its number, its sign and its text."""


@lru_cache(maxsize=16)
def numbered(diff: str, title: str = "") -> str:
    """Number a unified diff's lines: a removed one as in the file now, and the others as they will be.

    A lone file's name is left out if the request's `title` ends in it.
    """
    lines = diff.removesuffix("\n").split("\n")
    headers = [_HUNK_HEADER.fullmatch(line) for line in lines]
    highest = max((max(int(each[1]), int(each[3])) + len(lines) for each in headers if each), default=0)
    width = len(str(highest))
    shown: list[str] = []
    file_count = 0
    index = 0
    while index < len(lines):
        line = lines[index]
        header = headers[index]
        if _starts_a_file(lines[index : index + 3]):
            shown.append(_file_name(line, lines[index + 1]))
            file_count += 1
            index += 2
        elif header:
            if shown and NUMBERED_LINE.fullmatch(shown[-1]):
                shown.append("⋮".rjust(width))
            hunk = _numbered_hunk(header, lines, index + 1, width)
            shown += hunk
            index += 1 + len(hunk)
        else:
            shown.append(_without_number(line, width))
            index += 1
    has_one_plain_name = file_count == 1 and _starts_a_file(lines[:3]) and lines[0][4:] == lines[1][4:]
    if has_one_plain_name and title.endswith(f" {lines[0][4:]}"):
        del shown[0]
    return "\n".join(shown)


def _starts_a_file(lines: list[str]) -> bool:
    return [line[:3] for line in lines] == ["---", "+++", "@@ "]


def _file_name(old_header: str, new_header: str) -> str:
    """Name a file, with its new name too if it is moved."""
    names = dict.fromkeys([old_header[4:], new_header[4:]])
    return "▸ " + " → ".join(names)


def _numbered_hunk(header: re.Match[str], lines: list[str], start: int, width: int) -> list[str]:
    """Number as many lines from `start` as the hunk's header counts."""
    old_number = int(header[1])
    new_number = int(header[3])
    old_end = old_number + int(header[2] or 1)
    new_end = new_number + int(header[4] or 1)
    shown = []
    for index in range(start, len(lines)):
        line = lines[index]
        sign = line[:1] or " "
        if old_number >= old_end and new_number >= new_end:
            break
        if sign not in " +-":
            shown.append(line)  # Such as git's remark on a missing line end.
            continue
        number = old_number if sign == "-" else new_number
        shown.append(f"{number:>{width}} {sign} {line[1:]}")
        old_number += sign != "+"
        new_number += sign != "-"
    return shown


def _without_number(line: str, width: int) -> str:
    note = _NOTE.fullmatch(line)
    if note:
        return note[1]
    if line.startswith(("+", "-", " ")):
        return f"{'':{width}} {line[0]} {line[1:]}"
    return line
