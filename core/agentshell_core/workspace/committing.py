"""Committing what an apply has changed, and none of the user's other work."""

from collections.abc import Collection

from ..model.errors import UsageError
from ..model.text import well_formed
from . import git, present, trees
from .edits import rebased_entry
from .trees import Entry

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def commit(root: str, before: str, files: Collection[str], message: str) -> str:
    """`before` is the committable tree from before the apply. The user's hooks, identity and signing apply.

    Returns the commit's short id. What the user had staged stays staged, and what was not stays unstaged.
    """
    if any(git.own_path(root, name).exists() for name in _IN_PROGRESS):
        raise UsageError("A merge is in progress, and a commit would conclude it.")
    differences = trees.differences(root, before, present.committable_tree(root))
    applied = {path: each for path, each in differences.items() if well_formed(path) in files}
    head = git.resolve(root, "HEAD", "tree") or git.git(root, "mktree")
    at_head, staged = trees.entries(root, head), trees.entries(root, git.git(root, "write-tree"))
    to_commit = {path: _on_top(root, path, each, at_head.get(path)) for path, each in applied.items()}
    to_stage = {path: _on_top(root, path, each, staged.get(path)) for path, each in applied.items()}
    with trees.scratch_index() as env:
        git.git(root, "read-tree", trees.edited(root, head, to_commit), env=env)
        done = git.run(root, "commit", "--quiet", "--file=-", env=env, stdin=message.encode(), runs_hooks=True)
    if done.returncode:
        raise UsageError(f"git said: {(done.stdout + done.stderr).decode(errors='replace').strip()[-1000:]}")
    for path, (old, new) in trees.differences(root, head, "HEAD").items():
        if staged.get(path) == old:  # A hook may have changed what was committed.
            to_stage[path] = new
    trees.update_index(root, to_stage, len(head))
    return git.git(root, "rev-parse", "--short", "HEAD")


def _on_top(root: str, path: str, change: trees.Difference, below: Entry | None) -> Entry | None:
    try:
        return rebased_entry(root, path, change, below)
    except UsageError:
        raise UsageError(f"The change to {well_formed(path)} builds on one of yours that is not committed.") from None
