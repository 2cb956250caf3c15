"""The errors that agentshell raises on purpose."""

from collections.abc import Iterable

from .result import Result


class AgentShellError(Exception):
    """Something the user can put right. The message says what and, where known, how."""


class UsageError(AgentShellError, ValueError):
    """A bad option, rule, id or file."""


class AgentExecutionError(AgentShellError):
    """A run that did not succeed. `result` holds whatever had arrived."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.reason = result.reason or result.status
        super().__init__(self.reason)


def unknown(what: str, given: str, valid: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one."""
    from difflib import get_close_matches

    names = list(valid)
    message = f"Unknown {what} {given!r}."
    if nearest := get_close_matches(given.lower(), names, n=1, cutoff=0.4):
        message += f" Did you mean {nearest[0]!r}?"
    if 0 < len(names) <= 16:
        message += f" Choose from: {', '.join(names)}."
    return UsageError(message)
