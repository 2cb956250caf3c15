"""Reads from an edit tool's arguments which texts it would replace, and writes the diff of two texts."""

import difflib
import re
from itertools import takewhile

from ..model.calls import Replacement
from ..model.json_values import Json, first_string, objs

CONTEXT_LINES = 3
_MAX_DIFFED_CHARACTERS = 200_000
_NO_NUMBERS = "@@ The agent gave no line numbers. @@"
_OLD_KEYS = ("old_string", "oldString", "old_str", "oldText")
_NEW_KEYS = ("new_string", "newString", "new_str", "newText", "new_source")
_WHOLE_FILE_KEYS = ("content", "file_text")
_FILE_IN_PATCH = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: *(.+?)[ \t]*$", re.MULTILINE)
_HUNK_IN_PATCH = re.compile(r"^@@(.*)\n", re.MULTILINE)


def replacements_in(path: str, arguments: Json) -> tuple[Replacement, ...]:
    """Return the replacements in an edit tool's arguments, which hold either one or a list of them."""
    found = []
    for edit in objs(arguments, "edits") or [arguments]:
        old = first_string(edit, *_OLD_KEYS)
        new = first_string(edit, *_NEW_KEYS)
        if not (old or new) and any(key in edit for key in _WHOLE_FILE_KEYS):
            found.append(Replacement(path, "", first_string(edit, *_WHOLE_FILE_KEYS), "whole file"))
        elif edit.get("replace_all") or edit.get("replaceAll") or edit.get("allow_multiple"):
            found.append(Replacement(path, old, new, "every match"))
        elif old or new:
            found.append(Replacement(path, old, new))
    return tuple(found)


def replacements_in_patch(patch: str) -> tuple[Replacement, ...]:
    """Return the replacements in a patch that starts with `*** Begin Patch`, whose hunks have no line numbers."""
    _, *parts = _FILE_IN_PATCH.split(patch.replace("\r\n", "\n"))
    found = []
    for action, path, body in zip(parts[0::3], parts[1::3], parts[2::3], strict=True):
        body = body.removeprefix("\n")
        if action != "Update":
            found.append(Replacement(path, "", _side(body, without="-"), "whole file"))
            continue
        first_hunk, *later = _HUNK_IN_PATCH.split(body)
        hunks = [("", first_hunk), *zip(later[0::2], later[1::2], strict=True)]
        for heading, hunk in hunks:
            old = _side(hunk, without="+")
            new = _side(hunk, without="-")
            if old or new or heading.strip():
                found.append(Replacement(path, old, new, "next lines", heading.strip()))
    return tuple(found)


def _side(hunk: str, *, without: str) -> str:
    """Return the text of one side of a hunk, by leaving out the lines that have the other side's sign."""
    lines = [line for line in lines_of(hunk) if not line.startswith((without, "***"))]
    return "".join(f"{line[1:]}\n" for line in lines)


def lines_of(text: str) -> list[str]:
    """Split a text where an editor would. `str.splitlines` also splits at form feeds, and so miscounts."""
    if not text:
        return []
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def unified(path: str, old: str, new: str) -> str:
    """Return a unified diff of two texts, or nothing if their lines are the same."""
    return _under_file_header(path, hunks(old, new))


def diff_of(replacement: Replacement) -> str:
    """Return the diff of a replacement. Only a whole file's has line numbers, since a part's place is not known."""
    if replacement.place == "whole file":
        return unified(replacement.path, replacement.old, replacement.new)
    found = [_NO_NUMBERS if line.startswith("@@") else line for line in hunks(replacement.old, replacement.new)]
    return _under_file_header(replacement.path, found)


def _under_file_header(path: str, hunk_lines: list[str]) -> str:
    if not hunk_lines:
        return ""
    return "\n".join([f"--- {path}", f"+++ {path}", *hunk_lines])


def hunks(old: str, new: str, context: int = CONTEXT_LINES) -> list[str]:
    """Return the lines of a unified diff of two texts, from its first `@@`."""
    before = lines_of(old)
    after = lines_of(new)
    # difflib is quadratic at worst, so it gets only the part that differs.
    same_at_start = _count_same(before, after)
    same_at_end = _count_same(before[same_at_start:][::-1], after[same_at_start:][::-1])
    skipped = max(0, same_at_start - context)
    cut = max(0, same_at_end - context)
    before = before[skipped : len(before) - cut]
    after = after[skipped : len(after) - cut]

    if sum(map(len, before + after)) > _MAX_DIFFED_CHARACTERS:
        header = f"@@ -{_line_range(skipped, len(before))} +{_line_range(skipped, len(after))} @@"
        return [header, *_signed("-", before), *_signed("+", after)]

    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(context):
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        old_range = _line_range(skipped + old_start, old_end - old_start)
        new_range = _line_range(skipped + new_start, new_end - new_start)
        lines.append(f"@@ -{old_range} +{new_range} @@")
        for change, old_from, old_to, new_from, new_to in group:
            if change == "equal":
                lines += _signed(" ", before[old_from:old_to])
            else:
                lines += _signed("-", before[old_from:old_to]) + _signed("+", after[new_from:new_to])
    return lines


def _count_same(first: list[str], second: list[str]) -> int:
    """Count the lines with which both lists begin."""
    are_same = (one == other for one, other in zip(first, second, strict=False))
    return sum(takewhile(bool, are_same))


def _signed(sign: str, lines: list[str]) -> list[str]:
    return [sign + line for line in lines]


def _line_range(lines_before: int, count: int) -> str:
    if count == 0:
        return f"{lines_before},0"
    if count == 1:
        return f"{lines_before + 1}"
    return f"{lines_before + 1},{count}"
