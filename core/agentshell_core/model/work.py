"""What came of applying, picking and cleaning up."""

from msgspec import Struct


class Kept(Struct, frozen=True, kw_only=True):
    """A session's work was applied or saved, or an apply was taken back."""

    session: str
    agent: str = ""
    root: str
    snapshot: str | None = None
    files: list[str] = []
    warnings: list[str] = []


class Cleaned(Struct, frozen=True):
    """`reason` says why a worktree stays, and `discardable` that --force would remove it."""

    id: str
    path: str
    reason: str | None = None
    discardable: bool = False


class Wins(Struct, frozen=True):
    agent: str
    model: str | None
    wins: int
    entered: int
