"""What differs between two trees."""

import re

from ...model.changes import Changes, FileChange, FileStatus
from ...model.text import well_formed
from . import git

_TEST_FILE = re.compile(
    r"(^|/)([Tt]ests?|testing|specs?|e2e|__tests__|__mocks__|_*snapshots_*|_*fixtures_*|goldens?|test[_-]?data)/"
    r"|(^|/)(test_[^/]*|test-[^/]*\.([cm]?[jt]sx?|c|cc|cpp|sh)|tests?\.\w+|conftest\.py)$"
    r"|([._-](tests?|spec)|[a-z]Tests?)\.\w+$|\.(golden|snap|expected|approved\.\w+)$"
    r"|(^|/)(\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.rspec|phpunit\.xml[^/]*|\.mocharc[^/]*"
    r"|(jest|vitest|ava|karma|playwright|cypress)\.(conf|config|setup|workspace)\.\w+)$"
)
STATUS_WORDS: dict[str, FileStatus] = {"A": "added", "D": "deleted", "R": "renamed", "T": "retyped"}
FIND_RENAMES = ("-M", "-l0")  # With no limit: past one, git counts each renamed file as deleted and added.


def is_test_file(path: str) -> bool:
    """Return whether a file's name says that it holds tests, their data or their configuration."""
    return bool(_TEST_FILE.search(path))


def changes(objects: str, old: str, new: str) -> Changes:
    listed = git.fields(objects, "diff-tree", "-r", *FIND_RENAMES, "-z", "--raw", "--numstat", old, new)
    fields = map(well_formed, listed)
    headers: list[tuple[str, FileStatus, str | None, str | None]] = []
    details: list[FileChange] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, mode, _, _, code = field[1:].split()
            letter = code[0]
            source = next(fields) if letter == "R" else None
            changed_mode = f"{old_mode} → {mode}" if old_mode != mode and letter in "MR" else None
            headers.append((next(fields), STATUS_WORDS.get(letter, "modified"), source, changed_mode))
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
        [each.path for each in details if is_test_file(each.path) or is_test_file(each.old_path or "")],
        details,
    )


def renames(objects: str, old: str, new: str) -> dict[str, str]:
    """Each renamed file's old path, with its new one."""
    fields = git.fields(objects, "diff-tree", "-r", *FIND_RENAMES, "-z", "--diff-filter=R", "--name-status", old, new)
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def patch(objects: str, old: str, new: str, *paths: str, binary: bool = False) -> bytes:
    options = ["--binary"] if binary else []
    return git.output(objects, "diff-tree", "-r", "-p", *FIND_RENAMES, *options, old, new, "--", *paths)
