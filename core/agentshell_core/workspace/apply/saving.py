"""Saving a snapshot as a branch or a patch. Both are for git, so they hold the files as `git add` would."""

from pathlib import Path

from ...model.errors import UsageError
from ...model.text import some
from ...system.files import write_output
from ..git import checkouts, git, object_store, trees
from ..git.changes import patch
from ..worktree import snapshots
from ..worktree.snapshots import Snapshot
from . import (
    applying,
    case_twins,
    change_sets,
    committing,
    conversion,
    copied_files,
    kept_commits,
    outstanding,
    own_changes,
    secrets_in_clear,
    user_commits,
)
from .change_sets import ChangeSet
from .file_changes import WantedChange
from .own_changes import DependsOnUncommittedWork, NewTree


def _work_of(snapshot: Snapshot) -> ChangeSet:
    work = change_sets.of_snapshot(snapshot)
    if not work.changes:
        raise applying.changed_nothing(work.spared_note() + applying.not_held_note(snapshot))
    return work


def mark_saved(data: Path, snapshot: Snapshot) -> None:
    """Note that this tree of the snapshot exists elsewhere. It is read anew, since a turn may have ended meanwhile."""
    latest = snapshots.read(data, snapshot.id) or snapshot
    latest.saved = snapshot.tree
    latest.save(data)


def save_patch(data: Path, snapshot: Snapshot, path: Path, *, overwrite: bool = False) -> list[str]:
    """Write the patch that leads from the files which the candidate found to those which it left. Returns notes."""
    work = _work_of(snapshot)
    objects = work.objects
    files = {name: WantedChange(old, new, []) for name, (old, new) in work.changes.items()}
    with object_store.writing(objects):
        head_tree = checkouts.tree_of_commit(work.root, objects, git.resolve(work.root, "HEAD"))
        committed = trees.entries(objects, head_tree)
        secrets_in_clear.refuse(work, files, committed)
        files = conversion.as_added(work.root, objects, files, committed)
        old = trees.edited(objects, snapshot.base, {name: file.base for name, file in files.items()})
        new = trees.edited(objects, snapshot.base, {name: file.wanted for name, file in files.items()})
        write_output(path, patch(objects, old, new, binary=True), overwrite=overwrite)
    mark_saved(data, snapshot)
    return work.spared_note() + _letter_case_note(work)


def _letter_case_note(work: ChangeSet) -> list[str]:
    """Warn where `git apply` will refuse the patch, because the new name of a file seems to be taken."""
    gone = {case_twins.folded(path): path for path, (_, new) in work.changes.items() if new is None}
    respelt = []
    for path, (old, _) in work.changes.items():
        if old is None and case_twins.is_same_file(work.root, path, gone.get(case_twins.folded(path), "")):
            respelt.append(path)
    if not respelt:
        return []
    return [
        f"The patch changes only the letter case of {some(respelt)}. On this disk `git apply` can do that only with "
        "--cached. `agentshell apply` and --branch can do it."
    ]


def save_branch(
    data: Path, snapshot: Snapshot, name: str, message: str, *, keeps_commits: bool = False, on_terminal: bool = False
) -> list[str]:
    """Make a branch that holds the candidate's changes and nothing else. Returns notes."""
    root = snapshot.root
    snapshots.require_objects(snapshot)
    if name.startswith("-") or name == "HEAD" or git.run(root, "check-ref-format", f"refs/heads/{name}").returncode:
        raise UsageError(f"{name!r} is not a valid branch name.")
    _require_free_name(root, name)
    tip, notes = make_commits(data, snapshot, message, keeps_commits=keeps_commits, on_terminal=on_terminal)
    git.git(root, "branch", name, tip)
    mark_saved(data, snapshot)
    return notes


def make_commits(
    data: Path, snapshot: Snapshot, message: str, *, keeps_commits: bool = False, on_terminal: bool = False
) -> tuple[str, list[str]]:
    """Make the commits of a branch with the candidate's changes, and return the last with notes. No ref moves.

    With `keeps_commits` the agent's own commits come first, and `message` is for what it left uncommitted.
    """
    committing.require_message(message)
    work = _work_of(snapshot)
    with object_store.writing(work.objects):
        parent, new = _on_fitting_commit(data, snapshot, work)
        planned = [kept_commits.PlannedCommit(new.tree, message)]
        if keeps_commits:
            planned = kept_commits.plan(snapshot, work, new, parent, message) or planned
    parents = []
    if parent:
        parents.append(parent)
    for each in planned:
        object_store.copy_out(work.objects, work.root, each.tree, beyond=new.parent_tree)
        try:
            tip = user_commits.make_commit(work.root, each.tree, parents, each.message, on_terminal=on_terminal)
        except UsageError as error:
            raise UsageError(f"No branch was made. {error}") from None
        parents = [tip]
    notes = _left_out_note(snapshot, work, new)
    if parent != (snapshot.start or None):
        notes.append("The branch starts from another commit than the candidate did, so its check has not run there.")
    return tip, notes


def _require_free_name(root: str, name: str) -> None:
    """Refuse the name of a branch that exists. git also cannot have both `fix` and `fix/parser`."""
    for existing in git.git(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n"):
        if existing == name:
            raise UsageError(f"The branch {name} already exists.")
        if existing.startswith(f"{name}/") or name.startswith(f"{existing}/"):
            raise UsageError(f"git cannot have a branch {name} beside the branch {existing}. Choose another name.")
    if git.resolve(root, f"refs/heads/{name}"):  # On a disk that ignores case, another spelling has the name.
        raise UsageError(f"The branch {name} already exists.")


def _on_fitting_commit(data: Path, snapshot: Snapshot, work: ChangeSet) -> tuple[str | None, NewTree]:
    """Put the changes on the commit that the candidate started from, or else on HEAD.

    HEAD serves once the user has committed the work that the changes depend on, or has rewritten their history.
    """
    files = outstanding.file_changes(data, work)
    head = git.resolve(work.root, "HEAD")
    start = _start_in_history(work.root, snapshot.start)
    if start and start != head:
        try:
            work.borrowed = copied_files.files(snapshot, work, start)
            return start, own_changes.on_commit(work, files, start)
        except DependsOnUncommittedWork:
            pass
    work.borrowed = copied_files.files(snapshot, work, head)
    try:
        return head, own_changes.on_commit(work, files, head)
    except DependsOnUncommittedWork as error:
        raise UsageError(f"No branch was made. {error} Or apply it, or save a patch.") from None


def _start_in_history(root: str, start: str) -> str | None:
    """Return the user's commit that the candidate started from, unless they have dropped it from their history.

    A branch must not bring such a commit back, since it may have been dropped to remove a secret.
    """
    commit = start and git.resolve(root, start)
    if not commit:
        return None
    if git.run(root, "merge-base", "--is-ancestor", commit, "HEAD").returncode == 0:
        return commit
    if git.git(root, "for-each-ref", "--count=1", f"--contains={commit}", "refs/heads", "refs/remotes", "refs/tags"):
        return commit
    return None


def _left_out_note(snapshot: Snapshot, work: ChangeSet, new: NewTree) -> list[str]:
    """Name the user's uncommitted files, which the candidate and its check had and the branch lacks."""
    differing = trees.differences(work.objects, new.parent_tree, snapshot.before_setup).keys()
    if not differing:
        return []
    # A file also differs if git converts its line endings, and only git knows whether it has changed.
    status = git.fields(work.root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    uncommitted = sorted(differing & {line[3:] for line in status})
    if not uncommitted:
        return []
    return [f"The candidate also had your uncommitted work in {some(uncommitted)}. The branch does not hold that."]
