"""Says which versions of git agentshell works with."""

import re

OLDEST = "2.34"
FOR_MERGING = "2.38"


def _numbers(version: str) -> tuple[int, ...]:
    """Return the first two numbers in a text such as `git version 2.39.5 (Apple Git-154)`, or none."""
    match = re.search(r"(\d{1,9})\.(\d{1,9})", version)
    return (int(match[1]), int(match[2])) if match else ()


def _is_before(version: str, needed: str) -> bool:
    numbers = _numbers(version)
    return bool(numbers) and numbers < _numbers(needed)


def refusal(version: str | None) -> str | None:
    """Return why agentshell cannot work with this git, or None if it can. The version None stands for no git."""
    if version is None:
        return f"git is not installed. Worktrees, diffs and undo need git {OLDEST} or newer."
    if _is_before(version, OLDEST):
        return f"git {version} is too old: agentshell needs {OLDEST} or newer. Upgrade git."
    return None


def limitation(version: str | None) -> str | None:
    """Return what does not work with a git that is otherwise new enough, or None if everything does."""
    if version and not refusal(version) and _is_before(version, FOR_MERGING):
        return f"git {version} cannot bring work onto newer commits. That needs {FOR_MERGING} or newer."
    return None
