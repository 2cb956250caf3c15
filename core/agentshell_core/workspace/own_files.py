"""Recording the user's own files as a git tree, around a turn that works in them."""

import contextlib
import os
from pathlib import Path

from ..model.errors import UsageError
from ..model.figures import size
from . import git, object_store, submodules
from .snapshots import Snapshot
from .start import read_start

MAX_UNTRACKED_FILES = 20_000
MAX_UNTRACKED_BYTES = 200 * 2**20


def read(data: Path, session: str, cwd: str) -> str:
    """Record the files in the object store for this session. A repository that is a whole home folder is refused."""
    root = git.require_root(cwd)
    untracked, total = git.fields(root, "ls-files", "-z", "--others", "--exclude-standard"), 0
    for path in untracked[:MAX_UNTRACKED_FILES]:
        with contextlib.suppress(OSError):
            total += os.lstat(os.path.join(root, path)).st_size
    if len(untracked) > MAX_UNTRACKED_FILES or total > MAX_UNTRACKED_BYTES:
        limit = f"{MAX_UNTRACKED_FILES:,} files or {size(MAX_UNTRACKED_BYTES)}"
        raise UsageError(f"More than {limit} in {root} are neither tracked nor ignored.")
    with object_store.writing(object_store.of_checkout(data, root)):
        start = read_start(data, root, lists_ignored=False)
        assert start.tree
        object_store.keep(start.objects, f"{session}-turns", start.tree)
    return start.tree


def as_snapshot(data: Path, session: str, cwd: str, base: str, tree: str) -> Snapshot:
    """For a check or an undo. It is never saved, since there is nothing to apply or to clean."""
    root = git.require_root(cwd)
    start = git.resolve(root, "HEAD") or ""
    modules = submodules.checked_out(root)
    return Snapshot(
        id=f"{session}-own",
        agent="",
        path=root,
        root=root,
        objects=object_store.of_checkout(data, root),
        start=start,
        before_setup=base,
        base=base,
        tree=tree,
        submodules=modules,
    )
