"""Commands that read the state of the user's own files."""

from . import Command


class ReadBranch(Command[str], frozen=True):
    """Reply with the branch that the user's files are on, or with an empty text if they are on none."""

    cwd: str
