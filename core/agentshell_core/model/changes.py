"""What differs between two trees, as data."""

from typing import Literal

from msgspec import Struct

FileStatus = Literal["added", "deleted", "modified", "renamed", "retyped"]


class FileChange(Struct, frozen=True):
    """A binary file has no line counts."""

    path: str
    status: FileStatus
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

    @property
    def size(self) -> int:
        """In lines. A binary file counts as one."""
        return self.added + self.removed + sum(each.added is None for each in self.details)
