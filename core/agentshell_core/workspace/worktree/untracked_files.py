"""This module lists the user's untracked files, among which a worktree must not get the secrets."""

import os

from ..git import git


def untracked_paths(root: str, submodules: list[str]) -> list[str]:
    """List what is neither tracked nor ignored, in submodules too. A nested repository ends with a slash."""
    found = []
    for prefix in ("", *(f"{each}/" for each in submodules)):
        names = git.fields(os.path.join(root, prefix), "ls-files", "-z", "--others", "--exclude-standard")
        found += [prefix + name for name in names]
    return found
