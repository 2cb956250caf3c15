"""Moving a worktree's base onto another of the user's commits, so that its diff stays its own work.

A base moves with an update, and when somebody rebases or merges in the worktree. The uncommitted work that the user
had at the start, and what set-up has added, move along. Call these functions within `object_store.writing`.
"""

import os
import tempfile
from collections.abc import Collection, Mapping

from ..git import changes, checkouts, git, object_store, trees
from ..git.merging import merge_preferring
from ..git.trees import TreeEntry
from . import manifest, private_git, targets, worktrees
from .worktrees import Footing, Worktree

# Where a worktree would stand.


def footing_on(worktree: Worktree, commit: str, *, dropping: Collection[str] = ()) -> Footing:
    """Return the footing that the worktree would have on `commit`. Nothing is changed.

    The user's uncommitted work gives way where it conflicts with that commit, and at the paths in `dropping`.
    """
    objects = worktree.objects
    old = worktree.footing
    old_files = tree_of_start(worktree)
    new_files = checkouts.tree_of_commit(worktree.root, objects, commit)
    changed = _outside_submodules(worktree, trees.differences(objects, old_files, new_files))
    dropped = _outside_submodules(worktree, dropping)

    arriving = _as_checked_out(worktree, new_files, changed | dropped)
    carried = trees.edited(objects, old.before_setup, {path: arriving[path] for path in dropped})
    leaving = _as_checked_out(worktree, old_files, changed - dropped)
    ancestor = trees.edited(objects, carried, leaving)
    before_setup = merge_preferring("theirs", objects, ancestor, carried, trees.edited(objects, carried, arriving))
    return footing_with_files(worktree, commit, before_setup)


def footing_with_files(worktree: Worktree, commit: str, files: str) -> Footing:
    """Return the footing on `commit` with exactly these files of the user's, and with what set-up has added."""
    old = worktree.footing
    base = merge_preferring("theirs", worktree.objects, old.before_setup, old.base, files)
    return Footing(commit, files, base)


def tree_of_start(worktree: Worktree) -> str:
    """Return the tree of the commit on which the worktree stands. If that was pruned, its files stand in for it."""
    if worktree.start and not git.resolve(worktree.root, worktree.start):
        return worktree.footing.before_setup
    return checkouts.tree_of_commit(worktree.root, worktree.objects, worktree.start)


def _outside_submodules(worktree: Worktree, paths: Collection[str]) -> set[str]:
    return {path for path in paths if not trees.is_under(path, worktree.submodules)}


def _as_checked_out(worktree: Worktree, tree: str, paths: set[str]) -> dict[str, TreeEntry | None]:
    """Return a committed tree's entries at these paths as a checkout has them, with line endings and filters applied.

    As in every base, a file of Git LFS stays a pointer, and a submodule has no entry.
    """
    if not paths:
        return {}
    objects = worktree.objects
    listed = trees.entries(objects, tree)
    files = {path: listed[path] for path in paths if path in listed and listed[path].mode != trees.SUBMODULE}
    with trees.scratch_index() as index, tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        env = index | object_store.borrowing(worktree.root, objects)
        git.git(worktree.root, "read-tree", "--no-sparse-checkout", tree, env=env)
        converted = files.keys() - in_lfs(worktree.root, files, env)
        writing = ("checkout-index", "--force", f"--prefix={folder}/", "-z", "--stdin")
        git.git(worktree.root, *writing, env=env, stdin=git.nul_separated(converted))
        stored = trees.store_files(objects, folder, converted)
    for path, entry in stored.items():
        files[path] = TreeEntry(files[path].mode, entry.blob)
    return {path: files.get(path) for path in paths}


def in_lfs(checkout: str, paths: Collection[str], env: Mapping[str, str] = {}) -> set[str]:
    """Return those of the paths that the attributes in the index give to Git LFS."""
    asking = ("check-attr", "--cached", "-z", "--stdin", "filter")
    answers = git.fields(checkout, *asking, env=env, stdin=git.nul_separated(paths))
    return {path for path, value in zip(answers[::3], answers[2::3], strict=True) if value == "lfs"}


# Moving it.


def move_to(worktree: Worktree, footing: Footing) -> None:
    """Measure the worktree's changes from this footing from now on. Its files stay as they are."""
    worktree.earlier_footings.append(worktree.footing)
    _stand_on(worktree, footing)


def _stand_on(worktree: Worktree, footing: Footing) -> None:
    object_store.keep(worktree.objects, worktree.id, footing.before_setup, footing.base)
    # With this, the manifest gives the right tree for both bases, so a kill before the record is saved does no harm.
    manifest.extend(worktree, always_read=trees.differences(worktree.objects, worktree.base, footing.base))
    worktree.footing = footing
    worktree.save()


def read_footing_again(worktree: Worktree) -> None:
    """Bring a record in memory up to a move that a command has made meanwhile."""
    stored = worktrees.find(worktree.path)
    if stored and stored.earlier_footings != worktree.earlier_footings:
        worktree.footing = stored.footing
        worktree.earlier_footings = stored.earlier_footings
    if stored:
        worktree.target = stored.target


# Following a rebase or a merge.


def follow_history(worktree: Worktree, tree: str, *, after_undo: bool = False) -> bool:
    """Move the base to where git's history in the worktree now leaves the user's. Return whether it has moved.

    `tree` holds the present files, and they must bear the history out. After `git reset --soft main` they lack the new
    commits, and a base on those would make the work take them all back.
    """
    heads, env = _heads(worktree)
    if not heads or (heads == [worktree.start] and not after_undo):
        return False
    has_moved = False
    while worktree.earlier_footings and (after_undo or not _any_builds_on(worktree, heads, worktree.start, env)):
        earlier = worktree.earlier_footings[-1]
        if _has_taken_in(worktree.objects, tree, earlier.base, worktree.base):
            break
        _stand_on(worktree, worktree.earlier_footings.pop())
        has_moved = True

    commit = _later_shared_commit(worktree, heads, env)
    if commit is None:
        return has_moved
    footing = footing_on(worktree, commit)
    if not _has_taken_in(worktree.objects, tree, worktree.base, footing.base):
        return has_moved
    move_to(worktree, footing)
    return True


def _heads(worktree: Worktree) -> tuple[list[str], dict[str, str]]:
    """Return the commits that the worktree is at or is merging, and the variables with which git can read them."""
    real_head = git.resolve(worktree.path, "HEAD")
    agents_heads = private_git.heads_if_ahead(worktree, real_head)
    if agents_heads:
        return agents_heads, {"GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(worktree.private_git / "objects")}
    if real_head is None:
        return [], {}
    return [real_head], {}


def _any_builds_on(worktree: Worktree, heads: list[str], commit: str, env: Mapping[str, str]) -> bool:
    asked = (git.run(worktree.root, "merge-base", "--is-ancestor", commit, head, env=env) for head in heads)
    return any(done.returncode == 0 for done in asked)


def _later_shared_commit(worktree: Worktree, heads: list[str], env: Mapping[str, str]) -> str | None:
    """Return the user's last commit that a head builds on, unless the worktree's start holds it already.

    Only the target, its upstream and the user's HEAD count. To merge any other branch is the agent's own work.
    """
    root = worktree.root
    tips = {targets.tip(root, worktree.target), git.resolve(root, "HEAD")}
    tips.add(git.resolve(root, f"{worktree.target}@{{upstream}}"))
    for head in heads:
        found = git.run(root, "merge-base", head, *filter(None, tips), env=env)
        commit = os.fsdecode(found.stdout).strip()
        if commit and not (worktree.start and _any_builds_on(worktree, [worktree.start], commit, {})):
            return commit
    return None


def _has_taken_in(objects: str, tree: str, old_base: str, new_base: str) -> bool:
    """Say whether the files of `tree` hold what lies between two bases, apart from where they overrule it."""
    if merge_preferring("ours", objects, old_base, tree, new_base) == tree:
        return True
    return _distance(objects, new_base, tree) < _distance(objects, old_base, tree)


def _distance(objects: str, old: str, new: str) -> int:
    found = changes.changes(objects, old, new)
    return len(found.files) + found.added + found.removed
