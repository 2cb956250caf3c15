"""Committing a candidate's changes on the user's branch, and none of the user's other work.

The commit is made from the candidate and from HEAD, never from the user's files. So it does not matter whether the work
was applied just now or earlier, and an attempt that was refused can be repeated.
"""

from collections.abc import Mapping
from typing import NamedTuple

from filelock import FileLock

from ...model.errors import AgentShellError, UsageError
from ..git import blobs, git, object_store, trees
from ..git.trees import TreeEntry
from . import own_changes, transaction
from .change_sets import ChangeSet
from .file_changes import WantedChange
from .own_changes import NewTree

# A file of git's that shows an operation in progress, with that operation's command. The first that exists counts.
_IN_PROGRESS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
# Before it commits, git compares every file with the index. With these it does not read a large one whole.
_STREAMING = ("-c", "core.bigFileThreshold=32m", "-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=64m")
_LONGEST_QUOTE = 1000


class _Index(NamedTuple):
    """Holds what the user has staged, and the files that they told git not to watch, by the option that does so."""

    entries: dict[str, TreeEntry]
    unwatched: dict[str, set[str]]


def require_nothing_in_progress(root: str) -> None:
    """Refuse while git is in the middle of something that a commit would conclude or become a part of."""
    git_folder = transaction.own_folder(root).parent
    for name, command in _IN_PROGRESS.items():
        if (git_folder / name).exists():
            raise UsageError(
                f"Nothing was changed, because a git {command} is in progress. "
                f"End it with `git {command} --continue` or `git {command} --abort`, then try again."
            )


def commit(work: ChangeSet, files: Mapping[str, WantedChange], message: str) -> tuple[str | None, list[str]]:
    """Commit what HEAD lacks of this work, with the user's hooks, identity and signing.

    Returns the commit's short id, which is None if HEAD lacks nothing, and notes for the user.
    What the user had staged stays staged, and what was not stays unstaged.
    """
    root = work.root
    with FileLock(transaction.own_folder(root) / "commit-lock"):
        head = git.resolve(root, "HEAD")
        with object_store.writing(work.objects):
            new = own_changes.on_commit(work, files, head)
            object_store.copy_out(work.objects, root, new.tree, beyond=new.parent_tree)
        committed = None
        if new.tree != new.parent_tree:
            _run_git_commit(root, head, new.tree, message)
            committed = git.git(root, "rev-parse", "--short", "HEAD")
        try:
            with object_store.writing(work.objects):
                _bring_index_up_to_date(work, new)
        except AgentShellError as error:
            return committed, [f"It is committed, but git's index is out of date. {error} Then repeat this command."]
    return committed, []


def _run_git_commit(root: str, head: str | None, tree: str, message: str) -> None:
    with trees.scratch_index() as env:
        git.git(root, "read-tree", tree, env=env)
        if git.resolve(root, "HEAD") != head:
            raise UsageError("Another commit was made at this very moment. Try again.")
        command = (*_STREAMING, "commit", "--quiet", "--file=-")
        done = git.run(root, *command, env=env, stdin=message.encode(errors="replace"), runs_hooks=True)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace").strip()[-_LONGEST_QUOTE:]
        raise UsageError(f"git said: {said or 'nothing, so a hook may have refused.'}")


def _read_index(root: str) -> _Index:
    index = _Index({}, {"--assume-unchanged": set(), "--skip-worktree": set()})
    for line in git.fields(root, "ls-files", "--stage", "-v", "-z"):
        details, _, path = line.partition("\t")
        tag, mode, blob, _ = details.split()
        index.entries[path] = TreeEntry(mode, blob)
        if tag.islower():
            index.unwatched["--assume-unchanged"].add(path)
        if tag.upper() == "S":
            index.unwatched["--skip-worktree"].add(path)
    return index


def _bring_index_up_to_date(work: ChangeSet, new: NewTree) -> None:
    """Put the committed changes into the user's index, beside what they have staged."""
    root = work.root
    head = git.resolve(root, "HEAD")
    if head is None:
        return
    index = _read_index(root)
    before = trees.entries(work.objects, new.parent_tree)
    after = trees.entries(root, head)
    # A hook may have changed what was committed, also in other files.
    paths = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
    staged = dict(index.entries)
    empty_blob = trees.store_bytes(work.objects, b"")
    for path in paths - before.keys():
        if path in staged and staged[path].blob == empty_blob:  # It was added with `git add --intent-to-add`.
            del staged[path]
    updates = {path: after.get(path) for path in paths if staged.get(path) == before.get(path)}
    with_staged_work = {
        path: file for path, file in new.files.items() if path not in updates and staged.get(path) != after.get(path)
    }
    staged_files = [staged[path] for path in with_staged_work if path in staged]
    blobs.copy(root, work.objects, (entry.blob for entry in staged_files if entry.mode != trees.SUBMODULE))
    # Where the user has staged other changes to the same lines, their version stays in the index.
    merged, _ = own_changes.on_files(work, with_staged_work, staged, head)
    blobs.copy(work.objects, root, (entry.blob for entry in merged.values() if entry))
    updates |= merged
    if not updates:
        return
    trees.update_index(root, updates, len(head))
    for option, unwatched in index.unwatched.items():
        still_there = [path for path in unwatched if updates.get(path)]
        if still_there:
            git.git(root, "update-index", option, "-z", "--stdin", stdin=git.nul_separated(still_there))
