"""Commands about the user's trust in a repository's own settings."""

from ..trust import ActiveFile, TrustReport
from . import Command


class InspectTrust(Command[TrustReport], frozen=True):
    """List what the settings that apply in this directory would run. It changes nothing."""

    cwd: str


class AnswerTrust(Command[TrustReport], frozen=True):
    """Record that the user trusts these files, or declines to.

    `files` come from the report that the user saw, so a file that has changed since then stays untrusted.
    """

    cwd: str
    files: list[ActiveFile]
    trusts: bool


class RevokeTrust(Command[TrustReport], frozen=True):
    """Forget every answer for the repository that holds this directory."""

    cwd: str
