"""Saving a snapshot as a branch or a patch. Both are for git, so they hold the files as `git add` would."""

from pathlib import Path

from ..model.errors import UsageError
from ..model.text import some
from ..system.files import write_output
from . import edits, git, object_store, present, trees
from .applying import require_work
from .changes import patch
from .snapshots import Snapshot
from .trees import Entry


def _as_added(root: str, objects: str, path: str, entry: Entry | None) -> Entry | None:
    """Through the line-ending conversion and the filters of that path."""
    if entry is None or entry.mode not in (trees.FILE, trees.EXECUTABLE):
        return entry
    (data,) = trees.read_blobs(objects, [entry.blob])
    env = {"GIT_OBJECT_DIRECTORY": object_store.borrowing(root, objects)["GIT_OBJECT_DIRECTORY"]}
    return Entry(entry.mode, git.git(root, "hash-object", "-w", f"--path={path}", "--stdin", env=env, stdin=data))


def _changes_for_git(snapshot: Snapshot) -> dict[str, trees.Difference]:
    root, changed = snapshot.root, trees.differences(snapshot.objects, snapshot.base, snapshot.tree)
    with_attributes = git.fields(root, "check-attr", "--all", "-z", "--stdin", stdin=git.nul_separated(changed))[::3]
    for path in list(changed) if git.run(root, "config", "core.autocrlf").stdout else set(with_attributes):
        changed[path] = trees.Difference(*(_as_added(root, snapshot.objects, path, entry) for entry in changed[path]))
    return changed


def save_patch(data: Path, snapshot: Snapshot, path: Path, *, overwrite: bool = False) -> None:
    require_work(snapshot)
    objects, changed = snapshot.objects, _changes_for_git(snapshot)
    old = trees.edited(objects, snapshot.base, {name: difference.old for name, difference in changed.items()})
    new = trees.edited(objects, snapshot.base, {name: difference.new for name, difference in changed.items()})
    write_output(path, patch(objects, old, new, binary=True), overwrite=overwrite)
    snapshot.saved = snapshot.tree
    snapshot.save(data)


def save_branch(data: Path, snapshot: Snapshot, name: str, message: str) -> None:
    """One commit on the start, with the agent's own changes: what set-up left stays out of it."""
    require_work(snapshot)
    root = snapshot.root
    if name.startswith("-") or git.run(root, "check-ref-format", f"refs/heads/{name}").returncode:
        raise UsageError(f"{name!r} is not a valid branch name.")
    if git.resolve(root, f"refs/heads/{name}"):
        raise UsageError(f"The branch {name} already exists.")
    objects = snapshot.objects
    parent = git.resolve(root, snapshot.start or "HEAD") or git.resolve(root, "HEAD")
    parent_tree = present.tree_of_commit(root, objects, parent)
    changed = _changes_for_git(snapshot)
    at_start = trees.entries(objects, parent_tree)
    if inside := [path for path in changed if trees.is_under(path, snapshot.submodules)]:
        raise UsageError(f"A branch cannot hold changes inside a submodule: {some(inside)}. Apply it, or save a patch.")
    own = {
        path: edits.rebased_entry(objects, path, difference, at_start.get(path)) for path, difference in changed.items()
    }
    tree = trees.edited(objects, parent_tree, own)
    object_store.copy_out(objects, root, tree, beyond=parent_tree)
    git.git(root, "branch", name, git.commit(root, tree, message, parent, as_user=True))
    snapshot.saved = snapshot.tree
    snapshot.save(data)
