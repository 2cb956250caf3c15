"""Reading the state from which worktrees start. The user's files, index, stash and branches stay as they are."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import NamedTuple

from ..model import caller
from ..model.errors import UsageError
from ..model.text import some
from . import git, object_store, present, submodules, transaction, trees
from .ignored import Kind, list_ignored


class Start(NamedTuple):
    """What a new worktree is made from."""

    root: str
    objects: str  # The store that holds `tree`.
    commit: str  # The user's commit, which git checks out. It is empty in a repository that has none yet.
    tree: str | None  # The exact bytes of the files, unless a plain checkout is all that is wanted.
    submodules: list[str]
    ignored: dict[str, Kind]
    notes: list[str]


def read_start(data: Path, cwd: str, base: str | None = None, *, lists_ignored: bool = True) -> Start:
    """Read the commit `base`, or else the user's commit with every file that is not ignored as it is now."""
    root = git.require_root(cwd)
    head = git.resolve(root, base or "HEAD")
    if base and head is None:
        raise UsageError(f"{base!r} is not a commit in {root}.")
    objects = object_store.of_checkout(data, root)
    with transaction.settled(root) as notes, ThreadPoolExecutor(1) as helper:
        modules = submodules.checked_out(root)
        ignored = helper.submit(copy_context().run, lambda: list_ignored(root, modules) if lists_ignored else {})
        if base and head:
            return Start(root, objects, head, None, modules, ignored.result(), notes)
        untracked = git.fields(root, "ls-files", "-z", "--others", "--exclude-standard")
        nested = [path for path in untracked if path.endswith("/")]
        if nested:
            notes.append(f"Worktrees lack nested repositories that are not submodules: {some(nested)}.")
        committable = present.committable_tree(root, objects, left_out=nested)
        edits = present.corrections(objects, root, committable) | submodules.present_files(root, objects, modules)
        tree = trees.edited(objects, committable, edits)
        return Start(root, objects, head or "", tree, modules, ignored.result(), notes)


def spellings_of(root: str, cwd: str) -> list[str]:
    """A repository that is reached through a link has two paths, and variables and scripts may hold either."""
    found = [root]
    for folder in (cwd, caller.variables().get("PWD", "/")):
        while os.path.isabs(folder) and folder != "/":
            if os.path.realpath(folder) == root:
                found.append(folder)
            folder = os.path.dirname(folder)
    return list(dict.fromkeys(found))
