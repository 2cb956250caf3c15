"""Finding the branch that work is meant for, which is called its target, and how far that branch has moved.

A target is a branch's short name. It is empty where the user was on no branch, and then stands for their HEAD.
"""

import os

from ...model.comparison import Comparison
from ..git import git

_BRANCH_PREFIXES = ("refs/heads/", "refs/remotes/")


def present_branch(root: str) -> str:
    """Return the branch that the user's checkout is on, or an empty text if it is on none."""
    full_name = os.fsdecode(git.run(root, "symbolic-ref", "--quiet", "HEAD").stdout).strip()
    return full_name.removeprefix("refs/heads/")


def branch_named(root: str, name: str) -> str | None:
    """Return the short name of the local or remote branch that `name` means, or None if it means none."""
    asked = git.run(root, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", name)
    full_name = os.fsdecode(asked.stdout).strip()
    for prefix in _BRANCH_PREFIXES:
        if full_name.startswith(prefix):
            return full_name.removeprefix(prefix)
    return None


def target_of_start(root: str, base: str | None) -> str:
    """Return the target of work that starts now: the branch that `base` names, or else the user's own."""
    if base:
        return branch_named(root, base) or present_branch(root)
    return present_branch(root)


def branch_tip(root: str, branch: str) -> str | None:
    """Return a branch's latest commit, or None if there is no such branch. A tag of that name does not count."""
    for prefix in _BRANCH_PREFIXES:
        commit = git.resolve(root, prefix + branch)
        if commit:
            return commit
    return None


def tip(root: str, target: str) -> str | None:
    """Return the target's latest commit. The user's HEAD stands in for a branch that is gone, or was never named."""
    if target:
        return branch_tip(root, target) or git.resolve(root, "HEAD")
    return git.resolve(root, "HEAD")


def commits_gained(root: str, target: str, start: str) -> int | None:
    """Count the target's commits that `start` lacks. Return None if the repository or that commit is gone."""
    latest = tip(root, target)
    if latest is None:
        return None
    return commits_between(root, start, latest)


def commits_between(root: str, start: str, latest: str) -> int | None:
    """Count the commits up to `latest` that `start` lacks. Return None if `start` has been pruned."""
    if latest == start:
        return 0
    commits = latest
    if start:
        commits = f"{start}..{latest}"
    counted = git.run(root, "rev-list", "--count", commits, "--")
    if counted.returncode:
        return None
    return int(counted.stdout)


def count_behind(comparison: Comparison, counted: dict[tuple[str, str, str], int | None]) -> dict[str, int]:
    """Return a comparison's `behind` as it is now. `counted` saves asking git twice for several comparisons."""
    behind = {}
    for standing in comparison.standings():
        question = (comparison.cwd, standing.target, standing.start)
        if question not in counted:
            counted[question] = commits_gained(*question)
        count = counted[question]
        if count is not None:
            behind[standing.key] = count
    return behind
