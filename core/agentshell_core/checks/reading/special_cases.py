"""Noticing code that answers a failing test's own input, instead of fixing the cause."""

import re
from collections.abc import Mapping

from ...workspace.git import trees
from ...workspace.git.changes import is_test_file
from . import comments, inline_tests
from .change import SortedChange, read_texts
from .definitions import TestFile

_LITERAL = re.compile(r""""((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|(?<![\w.])(\d+(?:\.\d+)?)(?![\w.])""")
_SINGLES_OUT_A_VALUE = re.compile(r"==|\b(in|is)\s*[(\[{]|\bcase\b|\.(equals?|includes|has|eq)\(|strcmp|=>|\{.*:")
_TOO_COMMON = {"", "0", "1"}
_MAX_FILES = 50


def _literals(text: str) -> set[str]:
    return {"".join(groups) for groups in _LITERAL.findall(text)} - _TOO_COMMON


def find_special_cases(change: SortedChange, fixed: Mapping[str, str | None], scripts: set[str]) -> list[str]:
    """Return the values from the fixed tests that the candidate's new code tests its input for.

    `fixed` has each test's file, where that is known. With no names, any test may be the one that failed.
    """
    compared: set[str] = set()
    for file in change.files.values():
        already_there = _literals("\n".join(file.removed_code))
        for line in filter(_SINGLES_OUT_A_VALUE.search, file.added_code):
            compared |= _literals(line) - already_there
    if not compared:
        return []
    return sorted(compared & _literals(_text_of_tests(change, fixed, scripts)))


def _text_of_tests(change: SortedChange, fixed: Mapping[str, str | None], scripts: set[str]) -> str:
    listed = trees.entries(change.objects, change.base)
    paths = [path for path in dict.fromkeys(fixed.values()) if path in listed]
    if not paths:
        paths = [path for path in listed if is_test_file(path) or path.lower() in scripts]
        paths += [path for path in change.files if path in listed and inline_tests.may_hold_tests(path)]
    texts = read_texts(change.objects, {str(path): listed[str(path)] for path in paths[:_MAX_FILES]})

    files = []
    for path, text in texts.items():
        if inline_tests.may_hold_tests(path) and not is_test_file(path):
            text = inline_tests.test_part(path, text)
        files.append(TestFile(path, comments.without_comments(path, text)))
    definitions = "".join(file.definition(name) for file in files for name in fixed)
    if _literals(definitions):
        return definitions
    return "".join(line for file in files for line in file.lines)
