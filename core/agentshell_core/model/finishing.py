"""Describes what the user finishes by hand: an agent's work in their own files, and a worktree with a shell in it."""

from msgspec import Struct


class OwnFilesChange(Struct, frozen=True):
    """Says what a discard, or bringing one back, has done. `files` has a word or a phrase for each."""

    session: str
    root: str
    files: dict[str, str]


class OwnWorkToCommit(Struct, frozen=True, kw_only=True):
    """Names the chosen part of an agent's changes in the user's own files, as trees of the object store."""

    session: str
    agent: str
    title: str  # It stands in for a drafted message.
    data: str  # The data folder on the engine's machine.
    root: str
    base: str
    tree: str  # The base with the chosen changes.
    earlier: list[str]  # The base with the work as each earlier turn left it, newest first. One may be committed.
    whole_files: list[str]  # The files of which all changes are chosen.
    files: list[str]  # The files of which any change is chosen.


class OwnCommit(Struct, frozen=True):
    """Reports a commit of such work. `commit` is None if HEAD held all of it already."""

    commit: str | None
    warnings: list[str]


class ShellPlace(Struct, frozen=True):
    """Says where a shell in a candidate's worktree starts, on the engine's machine."""

    session: str
    worktree: str
    folder: str
    notes: list[str]


class TakenIn(Struct, frozen=True):
    """Says whether a worktree's candidate has changed, and whether it now waits for its check."""

    has_changed: bool
    needs_check: bool
