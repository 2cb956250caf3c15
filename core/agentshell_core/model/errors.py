"""The errors that agentshell raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

from .result import Result
from .text import some, well_formed


class AgentShellError(Exception):
    """Reports something that the user can put right. The message says what and, where known, how."""


class UsageError(AgentShellError, ValueError):
    """Reports a bad option, rule, id or file."""


class TooSlow(AgentShellError):
    """Reports that a program has not answered in time. Nothing else is known to be wrong with it."""


class CannotConfine(UsageError):
    """Reports that a check would run unconfined, which the user has not agreed to."""

    QUESTION = "Run checks unconfined on this machine, now and from now on?"


class NoCheck(UsageError):
    """Reports that nothing says how to run the project's tests. `likely` is a command to offer, if there is one."""

    def __init__(self, message: str, likely: str | None = None) -> None:
        super().__init__(message)
        self.likely = likely


class ProjectGone(UsageError):
    """A repository has been moved or deleted."""

    def __init__(self, root: str) -> None:
        super().__init__(f"The repository is no longer at {root}. If it has moved, run this command where it is now.")


class AgentExecutionError(AgentShellError):
    """Reports a run that did not succeed. `result` holds whatever had arrived."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.reason = result.reason or result.status
        super().__init__(self.reason)


_REPAIR = "Set it aside with: agentshell doctor --repair"


class StoreError(AgentShellError):
    """Reports that the store cannot be used. If it is damaged, the message says how to repair it."""

    def __init__(self, message: str, *, is_damage: bool = False) -> None:
        if is_damage:
            message = f"{message} {_REPAIR}"
        super().__init__(message)
        self.is_damage = is_damage


class DamagedItem(StoreError):
    """Reports that one record cannot be read. The rest of the store can."""

    def __init__(self, item: str) -> None:
        super().__init__(f"The stored record of {item} is damaged.", is_damage=True)


class ComparisonBusy(AgentShellError):
    """Reports that nothing was done, because somebody else is changing the comparison. Trying again may succeed."""


class LockHeld(AgentShellError):
    """Reports that a wait for a lock was given up. Trying again may succeed."""


class Conflict(AgentShellError):
    """Reports that nothing was changed, because the user's own files conflict with the change."""

    def __init__(self, files: list[str], advice: str = "", session: str | None = None) -> None:
        self.advice = advice
        self.session = session
        self.files = [well_formed(path) for path in dict.fromkeys(files)]
        super().__init__(
            f"Nothing was changed, because your tree conflicts in: {some(self.files, 20)}. {advice}".strip()
        )


def unknown(what: str, given: str, valid: Iterable[str]) -> UsageError:
    """Return the error for a misspelt name, with the nearest valid one."""
    names = list(valid)
    message = f"Unknown {what} {given!r}."
    nearest = get_close_matches(given.lower(), names, n=1, cutoff=0.4)
    if nearest:
        message += f" Did you mean {nearest[0]!r}?"
    if 0 < len(names) <= 16:
        message += f" Choose from: {', '.join(names)}."
    return UsageError(message)
