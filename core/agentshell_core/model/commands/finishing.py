"""Commands for finishing an agent's work by hand, in the user's own files or in its worktree."""

from ..diffs import Part
from ..finishing import OwnCommit, OwnFilesChange, OwnWorkToCommit, ShellPlace, TakenIn
from ..landing import Draft
from . import Command


class Discard(Command[OwnFilesChange], frozen=True):
    """Take some of an agent's changes out of the user's own files: these parts, and the files at these paths."""

    reference: str
    cwd: str
    parts: list[Part] = []
    paths: list[str] = []


class BringBack(Command[OwnFilesChange], frozen=True):
    """Put back what the session's latest discard has taken out."""

    reference: str
    cwd: str


class ChooseOwnWork(Command[OwnWorkToCommit], frozen=True):
    """Describe an agent's changes in the user's own files, to commit them. With no parts or paths, that is all."""

    reference: str
    cwd: str
    parts: list[Part] = []
    paths: list[str] = []


class DraftOwnMessage(Command[Draft], frozen=True):
    """Do as `DraftMessage` does, for that work."""

    work: OwnWorkToCommit


class CommitOwnWork(Command[OwnCommit], frozen=True):
    """Commit that work with no terminal. A client on the same machine does so itself, on the user's terminal."""

    work: OwnWorkToCommit
    message: str


class PrepareShell(Command[ShellPlace], frozen=True):
    """Get a candidate's worktree ready for the user's shell, and rebuild it if it was put away."""

    reference: str
    cwd: str


class TakeInWorktree(Command[TakenIn], frozen=True):
    """Make the present files of a candidate's worktree its work, with deletions. `CheckAgain` then checks it."""

    reference: str
    cwd: str
