"""Reading the state from which worktrees start. The user's files, index, stash and branches stay as they are."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple

from ..model import caller
from ..model.errors import UsageError
from ..model.text import some
from . import git, present, submodules, transaction, trees
from .ignored import Kind, list_ignored


class Start(NamedTuple):
    """`commit` is what git checks out. `tree` holds the exact bytes, unless a plain checkout is all that is wanted."""

    root: str
    commit: str
    tree: str | None
    submodules: list[str]
    ignored: dict[str, Kind]
    notes: list[str]


def read_start(cwd: str, base: str | None = None, *, lists_ignored: bool = True) -> Start:
    """Start from `base`, or else from a commit, on no branch, of everything that is not ignored."""
    root = git.require_root(cwd)
    head = git.resolve(root, base or "HEAD")
    if base and head is None:
        raise UsageError(f"{base!r} is not a commit in {root}.")
    with transaction.settled(root) as notes, ThreadPoolExecutor(1) as helper:
        modules = submodules.checked_out(root)
        ignored = helper.submit(copy_context().run, lambda: list_ignored(root, modules) if lists_ignored else {})
        if base and head:
            return Start(root, head, None, modules, ignored.result(), notes)
        untracked = git.fields(root, "ls-files", "-z", "--others", "--exclude-standard")
        nested = [path for path in untracked if path.endswith("/")]
        if nested:
            notes.append(f"Worktrees lack nested repositories that are not submodules: {some(nested)}.")
        committable = present.committable_tree(root, left_out=nested)
        is_clean = head is not None and git.tree_of(root, head) == committable
        message = "Uncommitted changes, as agentshell found them"
        commit = head if head and is_clean else git.commit(root, committable, message, head)
        edits = present.corrections(root, root, committable) | submodules.present_files(root, modules)
        return Start(root, commit, trees.edited(root, committable, edits), modules, ignored.result(), notes)


def spellings_of(root: str, cwd: str) -> list[str]:
    """A repository that is reached through a link has two paths, and variables and scripts may hold either."""
    found = [root]
    for folder in (cwd, caller.variables().get("PWD", "/")):
        while os.path.isabs(folder) and folder != "/":
            if os.path.realpath(folder) == root:
                found.append(folder)
            folder = os.path.dirname(folder)
    return list(dict.fromkeys(found))
