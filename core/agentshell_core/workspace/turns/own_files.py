"""Reading the user's own files as a git tree, for a session that works in them."""

import contextlib
import os
from pathlib import Path

from ...model.errors import UsageError
from ...model.figures import size
from ...model.result import TurnTrees
from ..apply import transaction
from ..git import checkouts, git, object_store, trees
from ..worktree import submodules
from ..worktree.snapshots import Snapshot
from . import own_work, turn_records
from .file_watch import MAX_NEW_BYTES, MAX_NEW_FILES


def read(data: Path, cwd: str) -> str:
    """Write every file that is not ignored into the object store, and return the tree. The caller must keep it."""
    root = git.require_root(cwd)
    objects = object_store.of_checkout(data, root)
    untracked = git.fields(root, "ls-files", "-z", "--others", "--exclude-standard")
    _require_modest_size(root, untracked)
    nested_repositories = [path for path in untracked if path.endswith("/")]
    with transaction.settled(root):
        committable = checkouts.committable_tree(root, objects, left_out=nested_repositories)
        exact_files = checkouts.corrections(objects, root, committable)
        exact_files |= submodules.present_files(root, objects, submodules.checked_out(root))
        return trees.edited(objects, committable, exact_files)


def _require_modest_size(root: str, untracked: list[str]) -> None:
    """Refuse a repository such as a whole home folder, since its untracked files would be copied."""
    total = 0
    for path in untracked[:MAX_NEW_FILES]:
        with contextlib.suppress(OSError):
            total += os.lstat(os.path.join(root, path)).st_size
    if len(untracked) > MAX_NEW_FILES or total > MAX_NEW_BYTES:
        limit = f"{MAX_NEW_FILES:,} files or {size(MAX_NEW_BYTES)}"
        raise UsageError(f"More than {limit} in {root} are neither tracked nor ignored.")


def as_snapshot(data: Path, session: str, cwd: str, work: TurnTrees, *, with_later_edits: bool) -> Snapshot:
    """Return the agent's work as a snapshot to check. It is never saved, since there is nothing to apply or to clean.

    `with_later_edits` checks that work in the files as they are now.
    """
    root = git.require_root(cwd)
    objects = object_store.of_checkout(data, root)
    if with_later_edits:
        work = own_work.carried_over(objects, work, read(data, root), turn_records.files_made_by(data, session))
        turn_records.keep_trees(objects, session, work.before, work.after)
    return Snapshot(
        id=f"{session}-own",
        agent="",
        path=root,
        root=root,
        objects=objects,
        start=git.resolve(root, "HEAD") or "",
        before_setup=work.before,
        base=work.before,
        tree=work.after,
        submodules=submodules.checked_out(root),
    )
