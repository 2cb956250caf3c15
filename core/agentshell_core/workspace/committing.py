"""Committing what an apply has changed, and none of the user's other work."""

from collections.abc import Collection

from ..model.errors import UsageError
from ..model.text import well_formed
from . import git, object_store, present, trees
from .edits import rebased_entry
from .trees import Entry

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def commit(root: str, objects: str, before: str, files: Collection[str], message: str) -> str:
    """`before` is the committable tree from before the apply. The user's hooks, identity and signing apply.

    Returns the commit's short id. What the user had staged stays staged, and what was not stays unstaged.
    """
    if any(git.own_path(root, name).exists() for name in _IN_PROGRESS):
        raise UsageError("A merge is in progress, and a commit would conclude it.")
    differences = trees.differences(objects, before, present.committable_tree(root, objects))
    applied = {path: each for path, each in differences.items() if well_formed(path) in files}
    head = present.tree_of_commit(root, objects, git.resolve(root, "HEAD"))
    index_tree = git.git(root, "write-tree")
    object_store.copy_in(root, objects, index_tree)
    at_head = trees.entries(objects, head)
    staged = trees.entries(objects, index_tree)
    to_commit = {path: _on_top(objects, path, each, at_head.get(path)) for path, each in applied.items()}
    to_stage = {path: _on_top(objects, path, each, staged.get(path)) for path, each in applied.items()}
    tree = trees.edited(objects, head, to_commit)
    object_store.copy_out(objects, root, tree, beyond=head)
    object_store.copy_out(objects, root, trees.edited(objects, index_tree, to_stage), beyond=index_tree)
    with trees.scratch_index() as env:
        git.git(root, "read-tree", tree, env=env)
        done = git.run(root, "commit", "--quiet", "--file=-", env=env, stdin=message.encode(), runs_hooks=True)
    if done.returncode:
        raise UsageError(f"git said: {(done.stdout + done.stderr).decode(errors='replace').strip()[-1000:]}")
    for path, (old, new) in trees.differences(root, head, "HEAD").items():
        if staged.get(path) == old:  # A hook may have changed what was committed.
            to_stage[path] = new
    trees.update_index(root, to_stage, len(head))
    return git.git(root, "rev-parse", "--short", "HEAD")


def _on_top(objects: str, path: str, change: trees.Difference, below: Entry | None) -> Entry | None:
    try:
        return rebased_entry(objects, path, change, below)
    except UsageError:
        raise UsageError(f"The change to {well_formed(path)} builds on one of yours that is not committed.") from None
