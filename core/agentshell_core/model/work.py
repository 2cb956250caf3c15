"""Describes what came of applying, picking and cleaning up."""

from typing import Literal

from msgspec import Struct

from .landing import MergedCheck


class DeliveryReport(Struct, frozen=True, kw_only=True):
    """A session's work was applied or saved, or an apply was taken back. See `was_stopped` first."""

    session: str
    agent: str = ""
    root: str
    snapshot: str | None = None
    files: list[str] = []
    commit: str | None = None
    commits: list[str] = []  # Where the agent's commits were kept, there are several, and `commit` is the last.
    was_committed_before: bool = False  # A commit was asked for, and HEAD holds all of the work already.
    warnings: list[str] = []
    merged_check: MergedCheck | None = None  # It is None if what landed was what had been checked.
    # A client that makes the commit itself needs these two.
    snapshot_id: str = ""
    checked_on: str | None = None  # The user's commit for which the check stands.

    @property
    def was_stopped(self) -> bool:
        """Say whether nothing was written, because the merged result did not pass the check."""
        return self.merged_check is not None and self.merged_check.stops


class PortableFile(Struct, frozen=True):
    """Holds one version of a file. `mode` is git's, and for a link `content` is its target."""

    mode: str
    content: bytes


class PortableChange(Struct, frozen=True):
    """Holds a file before and after a change. None stands for no file."""

    path: bytes
    old: PortableFile | None
    new: PortableFile | None


class PortableOrigin(Struct, frozen=True):
    """Describes one candidate's share in one file of a selection."""

    candidate: str  # The id of its worktree.
    path: bytes
    is_whole: bool
    own_version: PortableFile | None


class PortableWork(Struct, frozen=True, kw_only=True):
    """Holds all of a candidate's changes for a clone on another machine. Any of `commits` shows it is a clone."""

    id: str  # Of its worktree.
    agent: str
    tree: str
    commits: list[str]
    start: str = ""  # The commit that it stands on.
    has_check: bool = False
    changes: list[PortableChange]
    origins: list[PortableOrigin] = []
    submodules: list[bytes] = []
    made_by_setup: list[bytes] = []
    borrowed: list[tuple[bytes, bytes]] = []  # Each file that holds a copy of an uncommitted one, with that one.
    warnings: list[str] = []

    @property
    def session(self) -> str:
        return self.id.partition("-")[0]


class WorkStatus(Struct, frozen=True):
    """Says what became of a session's work. `best` is the first of its comparison, where nobody has been picked."""

    rank: Literal["picked", "best"] | None = None
    fate: Literal["applied", "saved", "unapplied"] | None = None


class Cleaned(Struct, frozen=True):
    """Says what became of a worktree. `reason` says why it stays, and `discardable` that --force would remove it."""

    id: str
    path: str
    reason: str | None = None
    discardable: bool = False
    has_own_files: bool = False  # It was removed, but ignored files that were written there are still at `path`.


class Wins(Struct, frozen=True):
    """Counts the comparisons that an agent and model have entered and won."""

    agent: str
    model: str | None
    wins: int
    entered: int
