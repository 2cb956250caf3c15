"""Keeping the commits that the user has made in a worktree while its folder is put away.

Only the worktree's HEAD may lead to them, so `git gc` would drop them. They wait in a bundle beside our records. An
agent's commits need no such care, since they are in its private repository.
"""

import os
from pathlib import Path

from ..git import git
from .worktrees import PutAway, Worktree

BUNDLE = ".commits.bundle"
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "BISECT_LOG": "bisect",
}


def unfinished_operation(own_git_folder: Path) -> str | None:
    """Name the git operation that is half-way in a worktree, if there is one. Its state cannot be rebuilt."""
    for name, operation in _OPERATIONS.items():
        if (own_git_folder / name).exists():
            return operation
    return None


def save(worktree: Worktree) -> tuple[str, str]:
    """Write the worktree's commits into its bundle. Return the commit and the branch that it is on, or empty texts."""
    head = git.resolve(worktree.path, "HEAD") or ""
    branch = os.fsdecode(git.run(worktree.path, "symbolic-ref", "--quiet", "--short", "HEAD").stdout).strip()
    bundle = worktree.own_folder / BUNDLE
    users_head = git.resolve(worktree.root, "HEAD")
    shared_commit = ""
    if head and users_head:
        shared_commit = git.run(worktree.root, "merge-base", head, users_head).stdout.decode().strip()
    if head in ("", worktree.start, shared_commit):
        bundle.unlink(missing_ok=True)
    else:
        boundary = []
        if shared_commit:
            boundary = ["--not", shared_commit]
        git.git(worktree.path, "bundle", "create", "--quiet", str(bundle), "HEAD", *boundary)
    return head, branch


def bring_back(worktree: Worktree, put_away: PutAway) -> list[str]:
    """Make sure that the user's repository has the saved commits. Return a note for the user if it cannot have them."""
    bundle = worktree.own_folder / BUNDLE
    if not bundle.exists():
        return []
    git.run(worktree.root, "bundle", "unbundle", str(bundle))
    if git.resolve(worktree.root, put_away.head):
        return []
    set_aside = bundle.replace(worktree.own_folder / f".commits-{put_away.head[:12]}.bundle")
    return [
        "The commits made in this worktree build on history that has been pruned, so their changes are uncommitted "
        f"now. The commits are in {set_aside}."
    ]


def return_to_branch(worktree: Worktree, put_away: PutAway) -> None:
    """Check out the branch that the worktree was on, unless it has moved or is checked out elsewhere."""
    if not put_away.branch:
        return
    tip = git.resolve(worktree.root, f"refs/heads/{put_away.branch}")
    if tip and tip == git.resolve(worktree.path, "HEAD"):
        git.run(worktree.path, "switch", "--quiet", "--end-of-options", put_away.branch)
