"""Commands for reading a candidate's diff, correcting it, and taking parts of it."""

from ..diffs import FileDiff, Part
from ..feedback import Comment
from . import Command


class ReadFileDiffs(Command[list[FileDiff]], frozen=True):
    """Read the diff between two trees of the repository at `cwd`, file by file."""

    cwd: str
    old: str
    new: str
    ignores_whitespace: bool = False


class ReadBlob(Command[str], frozen=True):
    cwd: str
    blob: str


class AddComments(Command[None], frozen=True):
    """Add comments, quoting their lines from the candidate's files. One with an earlier one's id replaces that."""

    task: str
    comments: list[Comment]


class RemoveComments(Command[None], frozen=True):
    task: str
    ids: list[str]


class LocateFile(Command[str], frozen=True):
    """Find where a file of a candidate is on the engine's machine, to edit it."""

    task: str
    candidate: str
    path: str


class TakeInEdits(Command[None], frozen=True):
    """Make what the user has written into a candidate's files part of it, and check it again."""

    task: str
    candidate: str


class Select(Command[str], frozen=True):
    """Make these parts a candidate of their own. The reply is its id, and comes once it is checked."""

    task: str
    parts: list[Part]


class SelectFiles(Command[str], frozen=True):
    """Select files as `Select` does, from a stored candidate or a comparison's winner. A path may be a folder."""

    reference: str
    cwd: str
    paths: list[str]


class SelectWithTests(Command[str], frozen=True):
    """Make a candidate of one candidate's work and its rivals' tests that it passes. The reply is the new id."""

    reference: str
    cwd: str


class SetRetries(Command[None], frozen=True):
    """Set how often a failed check goes back to its agent by itself, after each of the user's prompts."""

    task: str
    retries: int
