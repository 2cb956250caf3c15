"""Freeing a worktree's disk while keeping all that is needed to rebuild it.

The files go into the object store, and the commits into a bundle. The agent's own ignored files stay at their paths,
in a folder that holds nothing else. `rebuilding` is the way back.

A kill at any point loses nothing, by this rule: once the record says "put away", the folder `.kept` holds the agent's
own files if it exists, and whatever is at the worktree's path is then rubbish.
"""

import os
from pathlib import Path

from ...model.errors import AgentShellError
from ..git import git, git_paths, object_store, trees
from . import (
    agent_commits,
    allowed_environments,
    manifest,
    own_output,
    ports,
    private_git,
    snapshots,
    update_journal,
    worktrees,
)
from .worktrees import PutAway, Worktree, delete_folder

# What a rebuilt worktree makes again, in its own folder.
_REBUILT = (worktrees.MANIFEST, ".environment", ".imports", ".incoming", allowed_environments.FOLDER)


class MustStay(AgentShellError):
    """The folder holds something that cannot be kept in any other way. The message continues "Kept PATH: "."""


def put_away(data: Path, worktree: Worktree) -> None:
    """Remove the worktree's folder, and keep its work. The caller holds the worktree's lock."""
    if worktree.state != "put away":
        if os.path.lexists(worktree.path):
            _record_folder(data, worktree)
        else:
            _record_lost_folder(data, worktree)
        worktree.state = "put away"
        worktree.has_dependencies = False
        worktree.save()
    clear_folder(data, worktree)
    if not any(worktree.kept_files.iterdir()):
        worktree.kept_files.rmdir()
    else:
        worktree.kept_files.rename(worktree.path)


def clear_folder(data: Path, worktree: Worktree) -> None:
    """Leave the own files of a worktree that is put away in `kept_files`, and nothing at its path."""
    if not worktree.kept_files.exists():
        if os.path.isdir(worktree.path):
            os.rename(worktree.path, worktree.kept_files)
        else:
            worktree.kept_files.mkdir()
    worktrees.remove_checkout(data, worktree.root, worktree.path)
    if not worktree.start and git.root_of(worktree.root):
        # In a repository with no commit the worktree was on a branch of ours. The bundle holds its commits.
        git.run(worktree.root, "update-ref", "-d", f"refs/heads/{worktree.id}")
    private_git.drop_if_unused(worktree)
    ports.give_up(worktree.own_folder)
    for name in _REBUILT:
        path = worktree.own_folder / name
        delete_folder(path)
        path.unlink(missing_ok=True)


def _record_folder(data: Path, worktree: Worktree) -> None:
    _require_rebuildable(worktree)
    update_journal.take_back_if_killed(worktree)
    if update_journal.is_unfinished(worktree):
        raise MustStay("it is being updated")
    if snapshots.find(data, worktree.path) is None:  # Its first turn was killed.
        snapshots.take(data, worktree, "")
    with object_store.writing(worktree.objects):
        reading = manifest.read(worktree)
        object_store.keep(worktree.objects, worktree.id, reading.base, reading.tree)
    held = trees.entries(worktree.objects, reading.tree)
    output = own_output.find(worktree, held, manifest.load(worktree).given)
    delete_folder(worktree.kept_files)
    worktree.kept_files.mkdir()
    own_output.carry(worktree.path, worktree.kept_files, output.files)
    changes = set(output.in_dependencies)
    if not worktree.has_dependencies:  # The changes that were kept earlier have not been put back yet.
        changes.difference_update(own_output.files_in(worktree.kept_dependency_changes))
    own_output.carry(worktree.path, worktree.kept_dependency_changes, changes)
    head, branch = agent_commits.save(worktree)
    worktree.put_away = PutAway(
        base=reading.base,
        tree=reading.tree,
        not_held=reading.not_held,
        head=head,
        branch=branch,
        installations=sorted(output.installations),
    )


def _require_rebuildable(worktree: Worktree) -> None:
    if not worktree.has_folder():
        raise MustStay("it has lost its .git file, so its work cannot be read")
    if git.root_of(worktree.root) != worktree.root:
        raise MustStay(f"its repository is no longer at {worktree.root}")
    own_git_folder, _ = git_paths.git_folders(worktree.path)
    if not git_paths.is_known_to_git(worktree.path):
        raise MustStay(f"the repository at {worktree.root} does not know it any more")
    if not own_git_folder.is_relative_to(git_paths.git_folders(worktree.root)[1]):
        raise MustStay("it has become a repository of its own")
    operation = agent_commits.unfinished_operation(own_git_folder)
    if operation:
        raise MustStay(f"a {operation} is in progress there")


def _record_lost_folder(data: Path, worktree: Worktree) -> None:
    """Somebody else has deleted the folder, so its last snapshot is all that is left of it."""
    snapshot = snapshots.find(data, worktree.path) or snapshots.of_base(worktree)
    worktree.put_away = PutAway(base=snapshot.base, tree=snapshot.tree, head=worktree.start)
