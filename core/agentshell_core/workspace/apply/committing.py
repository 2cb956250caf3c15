"""Committing a candidate's changes on the user's branch, and none of the user's other work.

The commit is made from the candidate and from HEAD, never from the user's files. So it does not matter whether the work
was applied just now or earlier, and an attempt that was refused can be repeated.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...model.errors import AgentShellError, UsageError
from ...system.file_locks import file_lock
from ..git import blobs, git, object_store, trees
from ..git.trees import TreeEntry
from . import own_changes, transaction, user_commits
from .change_sets import ChangeSet
from .file_changes import WantedChange
from .kept_commits import PlannedCommit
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

Planner = Callable[[NewTree, str | None], list[PlannedCommit]]
"""Splits the way from a commit to a new tree into several commits."""


class _Index(NamedTuple):
    """Holds what the user has staged, and the files that they told git not to watch, by the option that does so."""

    entries: dict[str, TreeEntry]
    unwatched: dict[str, set[str]]


def require_message(message: str) -> None:
    if not message.strip():
        raise UsageError("The commit message is empty.")


def require_nothing_in_progress(root: str) -> None:
    """Refuse while git is in the middle of something that a commit would conclude or become a part of."""
    git_folder = transaction.own_folder(root).parent
    for name, command in _IN_PROGRESS.items():
        if (git_folder / name).exists():
            raise UsageError(
                f"Nothing was changed, because a git {command} is in progress. "
                f"End it with `git {command} --continue` or `git {command} --abort`, then try again."
            )


def commit(
    work: ChangeSet, files: Mapping[str, WantedChange], message: str, *, on_terminal: bool = False
) -> tuple[str | None, list[str]]:
    """Do as `commit_in_steps` does, with one commit. Its id is None if HEAD lacks nothing."""
    made, notes = commit_in_steps(work, files, as_one(message), on_terminal=on_terminal)
    return next(iter(made), None), notes


def as_one(message: str) -> Planner:
    return lambda new, _: [PlannedCommit(new.tree, message)]


def commit_in_steps(
    work: ChangeSet,
    files: Mapping[str, WantedChange],
    planner: Planner,
    *,
    checked_on: str | None = None,
    on_terminal: bool = False,
) -> tuple[list[str], list[str]]:
    """Commit what HEAD lacks of this work, with the user's hooks, identity and signing.

    Returns the commits' short ids, and notes for the user. If `checked_on` is given, HEAD must still be there,
    or else hold all of the work already. What the user had staged stays staged, and what was not stays unstaged.
    """
    root = work.root
    with file_lock(transaction.own_folder(root) / "commit-lock"):
        require_nothing_in_progress(root)
        head = git.resolve(root, "HEAD")
        with object_store.writing(work.objects):
            new = own_changes.on_commit(work, files, head)
            planned = []
            if new.tree != new.parent_tree:
                if checked_on not in (None, head or ""):
                    raise UsageError("Another commit was made after the merged result was checked. Try again.")
                planned = planner(new, head)
        made = _make_commits(work, new, head, planned, on_terminal)
        try:
            with object_store.writing(work.objects):
                _bring_index_up_to_date(work, new)
        except AgentShellError as error:
            return made, [f"It is committed, but git's index is out of date. {error} Then repeat this command."]
    return made, []


def _make_commits(
    work: ChangeSet, new: NewTree, head: str | None, planned: list[PlannedCommit], on_terminal: bool
) -> list[str]:
    """Make the commits on the user's branch. If one is refused, the branch goes back to where it was."""
    root = work.root
    made: list[str] = []
    tip = head
    try:
        for each in planned:
            object_store.copy_out(work.objects, root, each.tree, beyond=new.parent_tree)
            user_commits.commit_on_head(root, tip, each.tree, each.message, on_terminal=on_terminal)
            tip = git.resolve(root, "HEAD")
            made.append(git.git(root, "rev-parse", "--short", "HEAD"))
    except AgentShellError:
        if tip and made:
            _take_back(root, tip, head)
        raise
    return made


def _take_back(root: str, tip: str, head: str | None) -> None:
    """Move the branch back from our last commit, since a part of the work was never checked by itself.

    If somebody else has committed meanwhile, git refuses, and the commits stay.
    """
    if head is None:
        git.run(root, "update-ref", "-d", "HEAD", tip)
    else:
        git.run(root, "update-ref", "-m", "agentshell: a later commit was refused", "HEAD", head, tip)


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
