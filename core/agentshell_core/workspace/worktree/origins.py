"""The candidates that the files of a selection come from."""

from msgspec import Struct

from ..git.trees import TreeEntry


class Origin(Struct, frozen=True):
    """Names one candidate's share in one file."""

    candidate: str  # The id of its worktree.
    path: str
    is_whole: bool = True  # It stands for all that the candidate did to the file, and not for some hunks.
    own_version: TreeEntry | None = None  # The file with this share alone, if it holds those of others too.
