"""Matching rule patterns. `*` and `?` are wildcards, and a backslash makes the next character literal."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache


def escape(text: str) -> str:
    return re.sub(r"[*?\\]", r"\\\g<0>", text)


@lru_cache(maxsize=1024)
def _as_fnmatch(pattern: str) -> str:
    return re.sub(r"\\(.)|\[", lambda m: f"[{char}]" if (char := m[1] or "[") in "*?[" else char, pattern)


def matches(pattern: str, text: str) -> bool:
    return fnmatchcase(text, _as_fnmatch(pattern))


def matches_command(pattern: str, command: str) -> bool:
    """`git push *` also covers a bare `git push`."""
    command = " ".join(command.split())
    return matches(pattern, command) or (pattern.endswith(" *") and matches(pattern[:-2], command))
