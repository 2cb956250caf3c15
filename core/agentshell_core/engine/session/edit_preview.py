"""Works out what an edit would do to the files as they are now, for the user who is asked to allow it.

An agent names only the text to replace. Its line numbers and the lines around it come from the file. Where the place
is not certain, a hunk's header gives the reason in words, and no numbers.
"""

import os
from collections.abc import Callable, Sequence

from ...agents.edits import hunks, lines_of
from ...model import caller
from ...model.calls import Replacement

_MAX_BYTES = 5_000_000


class _Unplaced(Exception):
    """The place of a replacement is not known. The message says why, for the user."""


def preview(replacements: Sequence[Replacement], cwd: str, may_read: Callable[[str], bool]) -> str:
    """Return a unified diff of the replacements. A file for which `may_read` is false is not opened."""
    lines = []
    for name in dict.fromkeys(each.path for each in replacements):
        of_this_file = [each for each in replacements if each.path == name]
        path = os.path.join(cwd, caller.expand_user(name))
        lines += [f"--- {name}", f"+++ {name}"]
        try:
            before = _present_text(path, may_read)
            lines += hunks(before, _applied(of_this_file, before)) or ["@@ No line changes. @@"]
        except _Unplaced as reason:
            lines += _without_a_place(of_this_file, str(reason))
    return "\n".join(lines)


def _present_text(path: str, may_read: Callable[[str], bool]) -> str:
    """Return a file's text with plain line ends. That of a new file is empty."""
    if not os.path.exists(path):
        return ""
    if not may_read(path):  # A request is stored, exported and retold to other agents.
        raise _Unplaced("The rules hide this file's other lines.")
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _MAX_BYTES:
            raise _Unplaced("The file is too large, or is no plain file.")
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
            text = file.read()
    except OSError as error:
        raise _Unplaced(f"The file cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise _Unplaced("The file is not text.")
    return _plain(text)


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _applied(replacements: list[Replacement], text: str) -> str:
    """Return the text as the replacements would leave it."""
    line_reached = 0
    for replacement in replacements:
        if replacement.place == "whole file":
            text = _plain(replacement.new)
        elif replacement.place == "next lines":
            text, line_reached = _with_hunk(text, replacement, line_reached)
        else:
            text = _with_text_replaced(text, replacement)
    return text


def _with_text_replaced(text: str, replacement: Replacement) -> str:
    old = _plain(replacement.old)
    if text and not old:
        raise _Unplaced("The agent does not say which lines it replaces.")
    count = text.count(old)
    if count == 0:
        raise _Unplaced("The file does not have this exact text.")
    if count > 1 and replacement.place == "only match":
        first_line = text.count("\n", 0, text.index(old)) + 1
        last_line = text.count("\n", 0, text.rindex(old)) + 1
        raise _Unplaced(f"This text occurs {count} times, first at line {first_line} and last at line {last_line}.")
    return text.replace(old, _plain(replacement.new))


def _with_hunk(text: str, hunk: Replacement, start: int) -> tuple[str, int]:
    """Apply a patch's hunk at its first match from the line `start`. Return the text, and the line after the hunk."""
    lines = lines_of(text)
    old = lines_of(hunk.old)
    new = lines_of(hunk.new)
    if hunk.after:
        start = _find([line.strip() for line in lines], [hunk.after], start) + 1
    if new and not old:
        raise _Unplaced("The agent does not say where these lines go.")
    start = _find(lines, old, start)
    lines[start : start + len(old)] = new
    return "".join(f"{line}\n" for line in lines), start + len(new)


def _find(lines: list[str], sought: list[str], start: int) -> int:
    for index in range(start, len(lines) + 1):
        if lines[index : index + len(sought)] == sought:
            return index
    raise _Unplaced("The file does not have this exact text.")


def _without_a_place(replacements: list[Replacement], reason: str) -> list[str]:
    """Return the changed lines that the agent gave, under a header that says why they have no numbers."""
    lines = []
    for replacement in replacements:
        words = reason
        if replacement.place == "whole file":
            words = f"All of the file is replaced. {reason}"
        elif replacement.place == "every match":
            words = f"Every match is replaced. {reason}"
        changed = [line for line in hunks(replacement.old, replacement.new, context=0) if not line.startswith("@@")]
        lines += [f"@@ {words} @@", *changed]
    return lines
