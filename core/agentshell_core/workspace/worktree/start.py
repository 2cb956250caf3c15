"""Reading the state from which worktrees start. The user's files, index, stash and branches stay as they are."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import NamedTuple

from ...model import caller
from ...model.errors import UsageError
from ...model.text import some
from ...policy.secret_files import looks_secret
from ..apply import transaction
from ..git import checkouts, git, object_store, trees
from . import submodules, targets, untracked_files
from .ignored import Kind, list_ignored
from .seal import Seal


class Start(NamedTuple):
    """Describes what a new worktree is made from."""

    root: str
    objects: str  # The store that holds `tree`.
    commit: str  # The user's commit, which git checks out. It is empty in a repository that has none yet.
    tree: str | None  # The exact bytes of the files, unless a plain checkout is all that is wanted.
    submodules: list[str]
    ignored: dict[str, Kind]  # The user's paths that are not in the tree: ignored ones, and untracked secrets.
    notes: list[str]
    untracked: tuple[str, ...] = ()  # The paths of the tree that the user has not given to git.
    target: str = ""  # The branch that the work is meant for.
    seal: Seal | None = None


def read_start(data: Path, cwd: str, base: str | None = None) -> Start:
    """Read the commit `base`, or else the user's commit with their files as they are now."""
    root = git.require_root(cwd)
    head = git.resolve(root, base or "HEAD")
    if base and head is None:
        raise UsageError(f"{base!r} is not a commit in {root}.")
    objects = object_store.of_object(data, head) if head else object_store.of_checkout(data, root)
    target = targets.target_of_start(root, base)
    with transaction.settled(root) as notes, ThreadPoolExecutor(1) as helper:
        modules = submodules.checked_out(root)
        listing = helper.submit(copy_context().run, list_ignored, root, modules)
        untracked = untracked_files.untracked_paths(root, modules)
        secrets = _secrets_among(root, untracked)
        if base and head:
            return Start(root, objects, head, None, modules, listing.result() | secrets, notes, target=target)

        nested = [path for path in untracked if path.endswith("/")]
        if nested:
            notes.append(f"Worktrees lack nested repositories that are not submodules: {some(nested)}.")
        left_out = {*nested, *secrets}
        outside_submodules = [path for path in left_out if not trees.is_under(path, modules)]
        committable = checkouts.committable_tree(root, objects, left_out=outside_submodules)
        edits = checkouts.corrections(objects, root, committable, head)
        edits |= submodules.present_files(root, objects, modules, left_out)
        tree = trees.edited(objects, committable, edits)
        brought = tuple(path for path in untracked if path not in left_out)
        return Start(root, objects, head or "", tree, modules, listing.result() | secrets, notes, brought, target)


def start_from_tree(root: str, objects: str, commit: str, tree: str, *, has_submodules: bool) -> Start:
    """Return a start with the files of a recorded tree, and with what the user's checkout has to give now.

    If the user has pruned `commit` since, their present commit takes its place.
    """
    existing_commit = git.resolve(root, commit or "HEAD") or git.resolve(root, "HEAD") or ""
    modules = []
    if has_submodules:
        modules = submodules.checked_out(root)
    secrets = _secrets_among(root, untracked_files.untracked_paths(root, modules))
    return Start(root, objects, existing_commit, tree, modules, list_ignored(root, modules) | secrets, [])


def _secrets_among(root: str, untracked: list[str]) -> dict[str, Kind]:
    files = [path for path in untracked if not path.endswith("/")]
    return {path: Kind.SECRET for path in files if looks_secret(root, path)}


def spellings_of(root: str, cwd: str) -> list[str]:
    """List the repository's paths. One that is reached through a link has two, and scripts may hold either."""
    found = [root]
    for folder in (cwd, caller.variables().get("PWD", "/")):
        while os.path.isabs(folder) and folder != "/":
            if os.path.realpath(folder) == root:
                found.append(folder)
            folder = os.path.dirname(folder)
    return list(dict.fromkeys(found))
