"""Matching rule patterns. `*` and `?` are wildcards, and a backslash makes the next character literal."""

import os
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath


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


def _leads(pattern: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    """The pattern names this path or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_leads(pattern[1:], parts[skip:]) for skip in range(len(parts) + 1))
    return bool(parts) and matches(pattern[0], parts[0]) and _leads(pattern[1:], parts[1:])


@lru_cache(maxsize=256)
def _anchored(pattern: str, root: str) -> tuple[str, ...]:
    return PurePath(os.path.normpath(os.path.join(escape(root), os.path.expanduser(pattern)))).parts


def matches_path(pattern: str, path: str, root: str, *, denying: bool) -> bool:
    """Match an absolute path as .gitignore would: a bare name at any depth, anything else from `root`.

    A deny errs wide: it ignores letter case, and a bare name matches outside the workspace too.
    """
    floating = pattern.startswith("**/") or ("/" not in pattern.rstrip("/") and pattern not in ("~", ".", ".."))
    if floating:
        inside = PurePath(path).is_relative_to(root)
        if not (inside or denying):
            return False
        patterns = [("**", *PurePath(pattern).parts)]
        path = os.path.relpath(path, root) if inside else path
    else:
        patterns = [_anchored(pattern, root)]
        if denying or pattern.startswith(("/", "~")):
            patterns.append(PurePath(os.path.realpath(os.path.join(*patterns[0]))).parts)
    if denying:
        patterns, path = [tuple(map(str.casefold, parts)) for parts in patterns], path.casefold()
    return any(_leads(parts, PurePath(path).parts) for parts in patterns)
