"""Keeping an agent's own commits, by making each again on one of the user's commits.

They cannot be taken as they are. With `git add --all` an agent also commits the uncommitted work that it started from,
and its commits may hold files that it removed later. So each is cut down to the agent's changes in the files that the
finished work changes. Whatever the commits lack of that work goes into a last one, so the result is the same as if
they were squashed.
"""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...model.errors import UsageError
from ..git import blobs, checkouts, git, object_store, trees
from ..git.trees import Difference, TreeEntry
from ..worktree import private_git, worktrees
from ..worktree.snapshots import Snapshot
from . import copied_files, outstanding, own_changes
from .change_sets import ChangeSet
from .file_changes import WantedChange
from .own_changes import NewTree

_MAX_COMMITS = 200
_OUR_ADDRESS = "agentshell@localhost"


class AgentsCommit(NamedTuple):
    id: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class PlannedCommit(NamedTuple):
    """Holds a commit that is still to be made. Its tree is in our store."""

    tree: str
    message: str


class History(NamedTuple):
    """Holds a worktree's commits, oldest first, and the variables with which git in the user's checkout finds them."""

    commits: list[AgentsCommit]
    env: dict[str, str]


def read(snapshot: Snapshot) -> History:
    """Return the commits that were made in a candidate's worktree. A selection has none, and merges do not count."""
    worktree = worktrees.find(snapshot.path)
    if worktree is None or snapshot.taken_from:
        return History([], {})
    head = private_git.latest_commit(worktree)
    if head in (None, snapshot.start):
        return History([], {})
    env = private_git.lending_variables(worktree)
    own_only = [str(head), "--not", snapshot.start or "HEAD", "HEAD", "--remotes"]
    if snapshot.target:
        own_only.append(f"refs/heads/{snapshot.target}")
    choosing = ("--no-merges", "--topo-order", "--reverse", "--ignore-missing")
    printing = ("--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H %ce%n%B")
    listed = git.run(snapshot.root, "log", *choosing, *printing, *own_only, "--", env=env)
    commits = []
    for entry in listed.stdout.decode(errors="replace").split("\0")[:-1]:
        heading, _, message = entry.partition("\n")
        commit, _, committer = heading.partition(" ")
        if committer != _OUR_ADDRESS and message.strip():
            commits.append(AgentsCommit(commit, message.strip()))
    return History(commits, env)


def plan(snapshot: Snapshot, work: ChangeSet, new: NewTree, parent: str | None, message: str) -> list[PlannedCommit]:
    """Return the commits that lead from `parent` to the tree `new`. `message` is for what the agent did not commit."""
    history = read(snapshot)
    if len(history.commits) > _MAX_COMMITS:
        raise UsageError(f"The agent made more than {_MAX_COMMITS} commits, which are too many to keep. Squash them.")
    started_from = _versions_of_uncommitted_files(snapshot, new)
    planned = []
    tree = new.parent_tree
    for commit in history.commits:
        files = _own_changes_in(snapshot, history, commit, new, started_from)
        # What does not fit here, or is a copy of the user's uncommitted work, is left to the last commit.
        changed, _ = own_changes.on_files(work, files, trees.entries(work.objects, tree), parent)
        for path in _copies_among(snapshot, work, files, parent):
            changed.pop(path, None)
        if changed:
            tree = trees.edited(work.objects, tree, changed)
            planned.append(PlannedCommit(tree, commit.message))
        for path in changed.keys() & started_from.keys():
            started_from[path] = files[path].wanted
    if tree != new.tree:
        planned.append(PlannedCommit(new.tree, message))
    return planned


def hold_all(data: Path, snapshot: Snapshot, work: ChangeSet) -> bool:
    """Say whether the agent's commits, made again on HEAD, leave nothing of the work for a last one."""
    head = git.resolve(snapshot.root, "HEAD")
    try:
        with object_store.writing(work.objects):
            new = own_changes.on_commit(work, outstanding.file_changes(data, work), head)
            planned = plan(snapshot, work, new, head, message="")
    except UsageError:
        return False  # Landing it says what is wrong.
    return all(each.message for each in planned)


def _versions_of_uncommitted_files(snapshot: Snapshot, new: NewTree) -> dict[str, TreeEntry | None]:
    """Return how the agent found each of the work's files that had uncommitted changes of the user's."""
    start = git.resolve(snapshot.root, snapshot.start or "HEAD")
    committed = trees.entries(snapshot.objects, checkouts.tree_of_commit(snapshot.root, snapshot.objects, start))
    return {path: file.base for path, file in new.files.items() if file.base != committed.get(path)}


def _own_changes_in(
    snapshot: Snapshot,
    history: History,
    commit: AgentsCommit,
    new: NewTree,
    started_from: dict[str, TreeEntry | None],
) -> dict[str, WantedChange]:
    """Return what a commit changes in the work's files, and copy those versions into our store."""
    listing = ("diff-tree", "-r", "-z", "--root", "--no-renames", "--no-commit-id", commit.id)
    fields = git.fields(snapshot.root, *listing, env=history.env)
    files = {}
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = details.removeprefix(":").split()
        if path in new.files and trees.SUBMODULE not in (old_mode, new_mode):
            old = started_from.get(path, _entry(old_mode, old_blob))
            files[path] = WantedChange(old, _entry(new_mode, new_blob), [])
    _copy_in(snapshot, history, {entry.blob for file in files.values() for entry in file.entries()})
    return files


def _entry(mode: str, blob: str) -> TreeEntry | None:
    """Return the entry that `git diff-tree` lists. It writes zeros for no file."""
    if int(mode) == 0:
        return None
    return TreeEntry(mode, blob)


def _copy_in(snapshot: Snapshot, history: History, wanted: set[str]) -> None:
    """Copy blobs into our store. git works out each id anew on the way, so the agent cannot pass off other content."""
    lacking = wanted - blobs.sizes(snapshot.objects, wanted).keys()
    if not lacking:
        return
    listed = "".join(f"{blob}\n" for blob in sorted(lacking)).encode()
    pack = git.output(snapshot.root, "pack-objects", "--quiet", "--window=0", "--stdout", env=history.env, stdin=listed)
    with object_store.writing(snapshot.objects):
        git.git(snapshot.objects, "unpack-objects", "-q", stdin=pack)


def _copies_among(snapshot: Snapshot, work: ChangeSet, files: dict[str, WantedChange], parent: str | None) -> list[str]:
    changes = {path: Difference(file.base, file.wanted) for path, file in files.items()}
    one_commit = replace(work, changes=changes, made_by_setup=work.made_by_setup & changes.keys())
    return list(copied_files.files(snapshot, one_commit, parent))
