"""This module matches rule patterns. `*` and `?` are wildcards, and a backslash makes the next character literal."""

import re
import unicodedata
from fnmatch import fnmatchcase
from functools import lru_cache


def escape(text: str) -> str:
    """Return a pattern that matches exactly this text."""
    return re.sub(r"[*?\\]", r"\\\g<0>", text)


def folded(text: str) -> str:
    """Return the text in lower case, with each accent split from its letter. A Mac opens all such spellings alike."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFD", text.casefold())


def composed(text: str) -> str:
    """Return the text in lower case, with each accent joined to its letter, so that `?` matches the two."""
    return unicodedata.normalize("NFC", folded(text))


def matches(pattern: str, text: str) -> bool:
    return fnmatchcase(text, _as_fnmatch(pattern))


def matches_command(pattern: str, command: str) -> bool:
    """Match a command line, however its words are spaced. `git push *` also covers a bare `git push`."""
    command = " ".join(command.split())
    if matches(pattern, command):
        return True
    return pattern.endswith(" *") and matches(pattern.removesuffix(" *"), command)


@lru_cache(maxsize=1024)
def _as_fnmatch(pattern: str) -> str:
    """Translate a pattern for fnmatch, which knows no backslash and gives `[` a meaning."""
    return re.sub(r"\\(.)|\[", _literal_for_fnmatch, pattern)


def _literal_for_fnmatch(match: re.Match[str]) -> str:
    character = match[1] or "["
    if character in "*?[":
        return f"[{character}]"
    return character
