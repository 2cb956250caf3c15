"""Describes what differs between two trees, as data."""

from typing import Literal

from msgspec import Struct

FileStatus = Literal["added", "deleted", "modified", "renamed", "retyped"]
# The weightiest thing that a change touches. `tests` includes the check's settings, and `prose` is documentation.
ChangeKind = Literal["nothing", "whitespace", "comments", "tests", "prose", "code"]


class FileChange(Struct, frozen=True):
    """Describes one changed file. A binary file has no line counts."""

    path: str
    status: FileStatus
    added: int | None
    removed: int | None
    old_path: str | None = None
    mode: str | None = None


class Changes(Struct, frozen=True):
    """Lists all the files that differ, with the sums of their lines."""

    files: list[str] = []
    added: int = 0
    removed: int = 0
    test_files: list[str] = []
    details: list[FileChange] = []

    @property
    def size(self) -> int:
        """Return the number of changed lines. A binary file counts as one."""
        return self.added + self.removed + sum(each.added is None for each in self.details)


class Substance(Struct, frozen=True):
    """Says what a change amounts to. `size` counts its lines of code, without tests, comments and documentation."""

    kind: ChangeKind
    size: int
