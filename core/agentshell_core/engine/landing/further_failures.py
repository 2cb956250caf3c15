"""This module tells from a check's output whether it fails in a further way, where it gives no results by test."""

import re
from collections import Counter
from collections.abc import Iterable

from ...model.text import uncoloured

# Folders, times, counts, line numbers and marks of progress differ between two runs that fail alike.
_FOLDERS = re.compile(r"(?<!\S)\S*/")
_WORD_WITH_A_DIGIT = re.compile(r"\b[^\W\d]*\d\w*")
_PROGRESS = re.compile(r"(?<!\S)[.EFsxX]+(?!\S)")
_WORD = re.compile(r"[^\W\d]{2,}")


def says_more(output: str, known_outputs: Iterable[str]) -> bool:
    """Say whether the output has a line that the known ones do not account for."""
    lines = _telling_lines(output)
    for known in known_outputs:
        lines -= _telling_lines(known)
    return bool(lines)


def _telling_lines(output: str) -> Counter[tuple[str, ...]]:
    """Count the lines, each as those of its words that would be the same in another run."""
    lines: Counter[tuple[str, ...]] = Counter()
    for line in uncoloured(output).splitlines():
        for varying in (_FOLDERS, _WORD_WITH_A_DIGIT, _PROGRESS):
            line = varying.sub(" ", line)
        words = tuple(_WORD.findall(line))
        if words:
            lines[words] += 1
    return lines
