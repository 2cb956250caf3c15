"""This module works out the commit that brings a remote's branch up to a candidate's work. Its functions block.

Two rules shape it. The commit holds the candidate's own changes on a commit that the remote has already, so nothing
else of the user's is published. And it always descends from the branch's tip, so no push overwrites anything.
"""

import contextlib
from pathlib import Path
from typing import NamedTuple

from ..model.changes import FileChange
from ..model.errors import UsageError
from ..model.pull_requests import PullRequestPlan
from ..model.text import plural, some
from ..workspace.apply import applying, change_sets, copied_files, outstanding, own_changes, user_commits
from ..workspace.apply.own_changes import DependsOnUncommittedWork
from ..workspace.git import blobs, checkouts, git, object_store, trees
from ..workspace.git.changes import changes
from ..workspace.git.trees import TreeEntry
from ..workspace.worktree.snapshots import Snapshot


class OwnWork(NamedTuple):
    """This is a candidate's work on a commit of the branch that it is proposed for."""

    base_commit: str
    tree: str
    notes: list[str]


class NextCommit(NamedTuple):
    """This describes the commit to push. It has no parents if there is nothing to push."""

    tree: str
    parents: list[str]
    files: list[FileChange]
    notes: list[str]


def own_work(data: Path, snapshot: Snapshot, base_tip: str, base_name: str, last: OwnWork | None) -> OwnWork:
    """Put the candidate's changes on the latest commit that it shares with the remote's branch at `base_tip`.

    If they need work that the user has committed and pushed only since, they go on that tip instead. They never go
    on an older commit than the work that was `last` pushed, or the branch would seem to revert what lies between.
    """
    work = change_sets.of_snapshot(snapshot)
    if not work.changes:
        raise applying.changed_nothing(work.spared_note() + applying.not_held_note(snapshot))
    root = snapshot.root
    start = git.resolve(root, snapshot.start or "HEAD") or "HEAD"
    shared_commit = git.run(root, "merge-base", start, base_tip).stdout.decode().strip()
    if not shared_commit:
        raise UsageError(f"This work has no commit in common with {base_name}. Name another branch with --into.")

    if last and _is_ancestor(root, shared_commit, last.base_commit) and _is_ancestor(root, last.base_commit, base_tip):
        shared_commit = last.base_commit

    files = outstanding.file_changes(data, work)
    refusal = None
    for commit in dict.fromkeys([shared_commit, base_tip]):
        try:
            with object_store.writing(work.objects):
                work.borrowed = copied_files.files(snapshot, work, commit)
                new = own_changes.on_commit(work, files, commit)
        except DependsOnUncommittedWork as error:
            refusal = refusal or error
            continue
        if new.tree == new.parent_tree:
            raise UsageError(f"{base_name} has all of this work already.")
        notes = _notes_on_what_is_left_out(snapshot, start, commit, base_name)
        return OwnWork(commit, new.tree, notes + work.spared_note() + applying.not_held_note(snapshot))
    assert refusal
    raise UsageError(
        f"Nothing was pushed. These changes depend on work of yours that {base_name} lacks, in: "
        f"{some(refusal.files, 20)}. If that may be published, commit it and push it there first."
    )


def _is_ancestor(root: str, older: str, newer: str) -> bool:
    return git.run(root, "merge-base", "--is-ancestor", older, newer).returncode == 0


def _notes_on_what_is_left_out(snapshot: Snapshot, start: str, commit: str, base_name: str) -> list[str]:
    """Say what the candidate and its check had, and the branch will not."""
    root = snapshot.root
    notes = []
    unpushed = int(git.git(root, "rev-list", "--count", start, "--not", commit, "--"))
    if unpushed:
        notes.append(
            f"The candidate also had {plural(unpushed, 'commit')} of yours that {base_name} lacks. "
            "Those are not pushed, and the check has not run without them."
        )
    elif commit != start:
        notes.append(f"The work is put on the latest commit of {base_name}, where the check has not run.")

    start_tree = checkouts.tree_of_commit(root, snapshot.objects, start)
    differing = trees.differences(snapshot.objects, start_tree, snapshot.before_setup).keys()
    if differing:
        # A file also differs if git converts its line endings, and only git knows whether it has changed.
        status = git.fields(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        uncommitted = sorted(differing & {line[3:] for line in status})
        if uncommitted:
            notes.append(f"The candidate also had your uncommitted work in {some(uncommitted)}. That is not pushed.")
    return notes


def first_commit(snapshot: Snapshot, work: OwnWork) -> NextCommit:
    """Return the commit for a branch that the remote does not have."""
    base_tree = checkouts.tree_of_commit(snapshot.root, snapshot.objects, work.base_commit)
    return NextCommit(work.tree, [work.base_commit], changes(snapshot.objects, base_tree, work.tree).details, [])


def holds_only(snapshot: Snapshot, work: OwnWork, tip: str) -> bool:
    """Say whether a branch has exactly this work, as after a push that was cut short before we could record it."""
    return git.tree_of(snapshot.root, tip) == work.tree


def further_commit(snapshot: Snapshot, work: OwnWork, tip: str, last: OwnWork) -> NextCommit:
    """Return the commit that adds to a branch what the candidate has done since its work was `last` pushed.

    Whatever else the branch has gained or lost meanwhile stays as it is, also if somebody has rewritten it.
    """
    root = snapshot.root
    objects = snapshot.objects
    notes = []
    with object_store.writing(objects):
        tip_tree = checkouts.tree_of_commit(root, objects, tip)
        tree = work.tree
        if tip_tree not in (last.tree, work.tree):
            tree = _with_others_changes(objects, _last_on_shared_base(snapshot, work, tip, last), work.tree, tip_tree)
    if tree != work.tree:
        theirs = sorted(trees.differences(objects, work.tree, tree))
        notes.append(f"The branch keeps what others have pushed to {some(theirs)}. The check has not run with that.")

    parents = [tip]
    if work.base_commit != last.base_commit and not _is_ancestor(root, work.base_commit, tip):
        if not _is_ancestor(root, last.base_commit, tip):
            raise UsageError(
                "Nothing was pushed. Somebody has moved the branch onto other history, and this work has been updated "
                "too, so the two cannot be joined. To open another pull request, name a new --branch."
            )
        # The candidate has been updated. Without this parent, the forge would show the base's commits as its work.
        parents.append(work.base_commit)
    elif tree == tip_tree:
        parents = []
    return NextCommit(tree, parents, changes(objects, tip_tree, tree).details, notes)


def _last_on_shared_base(snapshot: Snapshot, work: OwnWork, tip: str, last: OwnWork) -> str:
    """Return the work that was last pushed, with the commits of the base that both sides have taken in since.

    Somebody may have merged the base into the branch, as a forge's button does. What that brought is no work of theirs.
    """
    root = snapshot.root
    objects = snapshot.objects
    shared_commit = git.run(root, "merge-base", work.base_commit, tip).stdout.decode().strip()
    if shared_commit in ("", last.base_commit) or not _is_ancestor(root, last.base_commit, shared_commit):
        return last.tree
    if object_store.holds(objects, last.tree):
        old_base = checkouts.tree_of_commit(root, objects, last.base_commit)
        new_base = checkouts.tree_of_commit(root, objects, shared_commit)
        with contextlib.suppress(UsageError):  # They have resolved a conflict, which is work of theirs.
            return _with_others_changes(objects, old_base, new_base, last.tree)
    return last.tree


def _with_others_changes(objects: str, last_own_tree: str, own_tree: str, tip_tree: str) -> str:
    """Return the branch's tree with the candidate's changes since the last push. Raise UsageError if they conflict."""
    if not object_store.holds(objects, last_own_tree):
        raise UsageError(
            "Nothing was pushed. Others have changed the branch, and the work that was last pushed has been cleaned "
            "away, so theirs cannot be told from it. To open another pull request, name a new --branch."
        )
    on_the_branch = trees.entries(objects, tip_tree)
    edits = {}
    conflicts = []
    for path, (old, new) in trees.differences(objects, last_own_tree, own_tree).items():
        theirs = on_the_branch.get(path)
        if theirs == old:
            edits[path] = new
        elif theirs != new:
            edits[path] = _merged_file(objects, old, new, theirs)
            if edits[path] is None:
                conflicts.append(path)
    tree = trees.edited(objects, tip_tree, edits)
    # A new file pushes aside their folder of its name, and a new folder their file.
    conflicts += trees.differences(objects, tip_tree, tree).keys() - edits.keys()
    if conflicts:
        raise UsageError(
            f"Nothing was pushed, because it would overwrite what somebody else has pushed to {some(conflicts, 20)}. "
            "Make those lines the same in the candidate and on the branch, or name a new --branch."
        )
    return tree


def _merged_file(
    objects: str, old: TreeEntry | None, new: TreeEntry | None, theirs: TreeEntry | None
) -> TreeEntry | None:
    """Return a file with the changes of both sides, or None if they conflict."""
    if old is None or new is None or theirs is None:
        return None
    if not {old.mode, new.mode, theirs.mode} <= {trees.FILE, trees.EXECUTABLE}:
        return None
    blob = blobs.merge(objects, old.blob, theirs.blob, new.blob)
    if blob is None:
        return None
    if new.mode == old.mode:
        return TreeEntry(theirs.mode, blob)
    return TreeEntry(new.mode, blob)


def make_commit(plan: PullRequestPlan, data: Path, on_terminal: bool) -> str:
    """Make a plan's commit in the user's repository, with their hooks and signing. No ref moves."""
    objects = object_store.of_object(data, plan.tree)
    with object_store.writing(objects):
        parent_tree = checkouts.tree_of_commit(plan.root, objects, plan.parents[0])
        object_store.copy_out(objects, plan.root, plan.tree, beyond=parent_tree)
    return user_commits.make_commit(plan.root, plan.tree, plan.parents, plan.commit_message, on_terminal=on_terminal)
