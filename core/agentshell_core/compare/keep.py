"""Keeping a candidate's work, and clearing worktrees away."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from ..errors import AgentShellError, UsageError
from ..files import write_output
from ..sessions.store import Store
from . import git, worktrees
from .changes import changes
from .worktrees import Worktree


class Conflict(AgentShellError):
    def __init__(self, files: list[str]) -> None:
        self.files = files
        super().__init__(
            f"Nothing was changed, because your tree conflicts in: {', '.join(files)}. "
            "Save the candidate as a branch or a patch, and merge it by hand."
        )


def _merged(root: str, base: str, ours: str, theirs: str) -> str:
    if ours == base:
        return theirs
    ancestor = git.commit(root, base, "base", None)
    sides = [git.commit(root, tree, "side", ancestor) for tree in (ours, theirs)]
    done = git.run(root, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides)
    tree, *files = done.stdout.decode(errors="replace").split("\0")
    if done.returncode == 1:
        raise Conflict(list(dict.fromkeys(filter(None, files))))
    if done.returncode:
        raise git.GitError(f"Merging needs git 2.38 or newer: {done.stderr.decode(errors='replace').strip()[:200]}")
    return tree


def _work(worktree: Worktree) -> str:
    tree = worktree.tree()
    if tree == worktree.base:
        raise UsageError("This candidate changed nothing.")
    return tree


def apply(worktree: Worktree) -> list[str]:
    """Bring a candidate's changes into the user's files, unstaged, and list them. All of them, or none."""
    root, theirs = worktree.root, _work(worktree)
    with git.staged_copy(root) as env:
        ours = git.git(root, "write-tree", env=env)
        merged = _merged(root, worktree.applied or worktree.base, ours, theirs)
        if merged == ours and worktree.applied:  # The user may have undone the earlier apply.
            merged = _merged(root, worktree.base, ours, theirs) if ours == worktree.base else merged
        arriving = changes(root, ours, merged)
        # git would overwrite an ignored file of the user's without a word.
        new = [each.path for each in arriving.details if each.status in ("added", "renamed")]
        if blocked := [p for p in new if os.path.islink(Path(root, p)) or os.path.isfile(Path(root, p))]:
            raise Conflict(blocked)
        git.git(root, "read-tree", "-m", "-u", ours, merged, env=env)
    worktree.applied = theirs
    worktree.save()
    return arriving.files


def save_branch(worktree: Worktree, name: str, message: str) -> None:
    root, tree = worktree.root, _work(worktree)
    if name.startswith("-") or git.run(root, "check-ref-format", f"refs/heads/{name}").returncode:
        raise UsageError(f"{name!r} is not a valid branch name.")
    if git.resolve(root, f"refs/heads/{name}"):
        raise UsageError(f"The branch {name} already exists.")
    # Merged, so that what the set-up command left stays out of it.
    own = _merged(root, worktree.base, git.git(root, "rev-parse", f"{worktree.start}^{{tree}}"), tree)
    git.git(root, "branch", name, git.commit(root, own, message, worktree.start, as_user=True))
    worktree.saved = tree
    worktree.save()


def save_patch(worktree: Worktree, path: Path, *, overwrite: bool = False) -> None:
    tree = _work(worktree)
    write_output(path, git.patch(worktree.root, worktree.base, tree, binary=True), overwrite=overwrite)
    worktree.saved = tree
    worktree.save()


class Cleaned(Struct, frozen=True):
    """`reason` says why a worktree stays."""

    id: str
    path: str
    reason: str | None = None


UNAPPLIED = "it holds work that was not applied or saved"


def clean(store: Store, root: str | None, *, only: Collection[str] | None = None, force: bool = False) -> list[Cleaned]:
    """Remove the worktrees of one repository, or of all. `force` removes unapplied work too."""
    outcomes = []
    in_use = [Path(record.cwd) for session in store.held() for record in store.find(session)]  # Forks and reviewers.
    for worktree in worktrees.existing(store.folder):
        session = worktree.id.partition("-")[0]
        if root not in (None, worktree.root) or (only is not None and worktree.path not in only):
            continue
        try:
            if {session, worktree.id} & store.held() or any(cwd.is_relative_to(worktree.path) for cwd in in_use):
                reason = "its agent is still running, or open in a pane"
            elif not force and worktree.has_unkept_work():
                reason = UNAPPLIED
            else:
                reason = None
                worktrees.remove(store.folder, worktree)
        except git.GitError as error:
            reason = str(error)
        outcomes.append(Cleaned(session, worktree.path, reason))
    return outcomes
