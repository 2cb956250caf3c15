"""Making an update all or nothing.

Before an update touches a worktree, a journal notes its files and its HEAD. While the journal exists, the worktree's
record and its snapshot stay as they were. The updater holds a lock, which the kernel frees after a kill, and whoever
next finds a journal without that lock takes the update back.
"""

import fcntl
from pathlib import Path
from typing import IO

from msgspec import Struct

from ...model.errors import UsageError
from ...system.stored_json import JsonFormat
from ..git import changes, git, object_store, trees
from . import git_redirect, manifest, moving_base, private_git, targets, worktrees
from .worktrees import Footing, Worktree

_JOURNAL = ".update.json"
_LOCK = ".update-lock"
ABANDONED_PATCH = "abandoned-update.patch"


class UpdateJournal(Struct):
    """Records what a worktree held when its update began."""

    footing: Footing
    tree: str
    head: str  # It is empty in a repository that had no commit.
    branch: str


FORMAT = JsonFormat("update", f"worktrees/*/{_JOURNAL}", UpdateJournal)


def _path(worktree: Worktree) -> Path:
    return worktree.own_folder / _JOURNAL


def is_unfinished(worktree: Worktree) -> bool:
    """Say whether the worktree's files are those of an update that is under way, or that was killed."""
    return _path(worktree).exists()


def lock(worktree: Worktree) -> IO[bytes]:
    """Become the worktree's only updater, until the returned file is closed."""
    file = open(worktree.own_folder / _LOCK, "ab")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise UsageError("This candidate is being updated already.") from None
    return file


def begin(worktree: Worktree, tree: str) -> None:
    """Note the worktree's state. `tree` holds its present files, and the caller holds the lock."""
    object_store.keep(worktree.objects, worktree.id, tree)
    private_git.save_position(worktree)
    head = git.resolve(worktree.path, "HEAD") or ""
    FORMAT.write(_path(worktree), UpdateJournal(worktree.footing, tree, head, targets.present_branch(worktree.path)))


def end(worktree: Worktree) -> None:
    _path(worktree).unlink(missing_ok=True)


def take_back(worktree: Worktree) -> None:
    """Put the files and HEAD back as the journal has them. What that overwrites is saved as a patch."""
    journal = FORMAT.read(_path(worktree))
    was_completed = journal is not None and journal.footing != worktree.footing
    if journal is None or was_completed or not worktree.has_folder():
        end(worktree)
        return
    git_redirect.lead_back_if_idle(worktree)
    with object_store.writing(worktree.objects):
        present = manifest.read(worktree, naming_the_rest=False).tree
        if present != journal.tree:
            overwritten = changes.patch(worktree.objects, journal.tree, present, binary=True)
            (worktree.own_folder / ABANDONED_PATCH).write_bytes(overwritten)
        if journal.branch:
            git.git(worktree.path, "symbolic-ref", "HEAD", f"refs/heads/{journal.branch}")
        elif git.resolve(worktree.root, journal.head):  # The user may have pruned it.
            git.git(worktree.path, "update-ref", "--no-deref", "HEAD", journal.head)
        change_files(worktree, present, journal.tree)
    private_git.restore_position(worktree)
    end(worktree)


def take_back_if_killed(worktree: Worktree) -> None:
    """Take back an update whose process has died."""
    if not is_unfinished(worktree):
        return
    try:
        held = lock(worktree)
    except UsageError:
        return
    with held:
        take_back(worktree)


def change_files(worktree: Worktree, old: str, new: str) -> None:
    """Change the worktree's files from one tree to another, with all of their differences from HEAD unstaged."""
    git.git(worktree.path, "reset", "--quiet")
    written = worktrees.lay_out(worktree, old, new)
    # Our trees hold a pointer for a file of Git LFS, and the agent needs its content.
    large_files = moving_base.in_lfs(worktree.path, written)
    if large_files and git.resolve(worktree.path, "HEAD"):
        committed = trees.entries(worktree.path, "HEAD")
        wanted = trees.entries(worktree.objects, new)
        pointers = [path for path in large_files if committed.get(path) == wanted[path]]
        git.git(worktree.path, "checkout-index", "--force", "-z", "--stdin", stdin=git.nul_separated(pointers))
