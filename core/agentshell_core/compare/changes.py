"""What differs between two trees."""

import re

from msgspec import Struct

from . import git

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata)/|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$"
    r"|([._-](test|spec)|[a-z]Tests?)\.\w+$"
)
_WORDS = {"A": "added", "D": "deleted", "R": "renamed", "T": "retyped"}


class FileChange(Struct, frozen=True):
    """A binary file has no line counts."""

    path: str
    status: str
    added: int | None
    removed: int | None
    old_path: str | None = None
    mode: str | None = None


class Changes(Struct, frozen=True):
    files: list[str] = []
    added: int = 0
    removed: int = 0
    test_files: list[str] = []
    details: list[FileChange] = []


def changes(root: str, old: str, new: str) -> Changes:
    fields = iter(git.names(root, "diff-tree", "-r", "-M", "-z", "--raw", "--numstat", old, new))
    headers: list[tuple[str, str, str | None, str | None]] = []
    details: list[FileChange] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, mode, _, _, status = field[1:].split()
            source = next(fields) if status[0] == "R" else None
            changed_mode = f"{old_mode} → {mode}" if old_mode != mode and status[0] in "MR" else None
            headers.append((next(fields), _WORDS.get(status[0], "modified"), source, changed_mode))
        else:
            added, removed, name = field.split("\t", 2)
            if not name:  # A rename, whose two names follow.
                next(fields), next(fields)
            path, status, source, changed_mode = headers[len(details)]
            plus, minus = (None, None) if added == "-" else (int(added), int(removed))
            details.append(FileChange(path, status, plus, minus, source, changed_mode))
    return Changes(
        [each.path for each in details],
        sum(each.added or 0 for each in details),
        sum(each.removed or 0 for each in details),
        [each.path for each in details if _TEST_FILE.search(each.path) or _TEST_FILE.search(each.old_path or "")],
        details,
    )
