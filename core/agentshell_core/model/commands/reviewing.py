"""Commands for reading a candidate's diff, correcting it, and taking parts of it."""

from ..diffs import FileDiff, Part
from ..feedback import Comment
from . import Command


class ReadFileDiffs(Command[list[FileDiff]], frozen=True):
    """Between two trees of the repository at `cwd`."""

    cwd: str
    old: str
    new: str
    ignores_whitespace: bool = False


class ReadBlob(Command[str], frozen=True):
    cwd: str
    blob: str


class AddComments(Command[None], frozen=True):
    """One with the id of an earlier one replaces that. Their lines are quoted from the candidate's files."""

    task: str
    comments: list[Comment]


class RemoveComments(Command[None], frozen=True):
    task: str
    ids: list[str]


class LocateFile(Command[str], frozen=True):
    """Where a file of a candidate is on the engine's machine, to edit it."""

    task: str
    candidate: str
    path: str


class TakeInEdits(Command[None], frozen=True):
    """What the user has written into a candidate's files becomes part of it, and it is checked again."""

    task: str
    candidate: str


class Select(Command[str], frozen=True):
    """These parts become a candidate of their own. The reply is its id, and comes once it is checked."""

    task: str
    parts: list[Part]


class SelectFiles(Command[str], frozen=True):
    """As `Select`, from a stored candidate or a comparison's winner. A path may be a folder."""

    reference: str
    cwd: str
    paths: list[str]


class SelectWithTests(Command[str], frozen=True):
    """Make a candidate of one candidate's work and its rivals' tests that it passes. The reply is the new id."""

    reference: str
    cwd: str


class SetRetries(Command[None], frozen=True):
    """How often a failed check goes back to its agent by itself, after each of the user's prompts."""

    task: str
    retries: int
