"""Making a worktree's folder again, after it was put away or deleted.

The files, the commits and the agent's own ignored files come back here. Dependencies and the set-up command follow
when an agent next needs them.
"""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from ...model.config import Config
from ...model.errors import AgentShellError, UsageError
from ...system import places
from ..git import project_identity, trees
from . import agent_commits, manifest, own_output, preparing, private_git, putting_away, snapshots, worktrees
from .start import start_from_tree
from .worktrees import PutAway, Worktree, delete_folder


def worktree_around(data: Path, folder: str) -> Worktree | None:
    """Return the record of the agent's worktree that is or holds `folder`, also if that folder is gone."""
    own_folder = places.own_folder_around(data, folder)
    if own_folder is None:
        return None
    worktree = worktrees.find(str(own_folder / "checkout"))  # Any name in its own folder leads to its record.
    if worktree is None or worktree.state in ("preparing", "temporary"):
        return None
    if not Path(folder).is_relative_to(worktree.path):
        return None
    return worktree


def can_rebuild(data: Path, folder: str) -> bool:
    """Say whether `folder` is in a worktree that has its record, and whose repository is where it was."""
    with contextlib.suppress(AgentShellError):
        worktree = worktree_around(data, folder)
        return worktree is not None and os.path.isdir(worktree.root)
    return False


def ensure_folder(data: Path, folder: str, config: Config, cwd: str) -> Worktree | None:
    """Rebuild the worktree that is or holds `folder` if it has to be, and return its record.

    The result is None if `folder` belongs to no worktree. `cwd` is where to look for a project that has moved.
    """
    worktree = worktree_around(data, folder)
    if worktree is None:
        return None
    try:
        with worktrees.locked(worktree.own_folder):
            worktree = worktrees.load(worktree.path)  # Another process may have changed it before we had the lock.
            snapshots.follow_worktree(worktree, cwd)
            worktree.mark_used()
            if worktree.state == "put away" or not os.path.lexists(worktree.path):
                worktree = _rebuild(data, worktree, config)
                os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise AgentShellError(f"Cannot rebuild the worktree {worktree.path}: {error}.") from None
    return worktree


def _rebuild(data: Path, old: Worktree, config: Config) -> Worktree:
    project_identity.require_present(old.root)
    if old.state != "put away":
        putting_away.put_away(data, old)
    saved = old.put_away
    if saved is None:
        raise UsageError(f"The worktree {old.path} has been removed.")
    putting_away.clear_folder(data, old)
    notes = agent_commits.bring_back(old, saved)
    notes += private_git.set_aside_if_orphaned(old)
    start = start_from_tree(old.root, old.objects, saved.head, old.base, has_submodules=bool(old.submodules))

    # Until the last step, the record on disk still says that the worktree is put away.
    worktree = replace(
        worktrees.new_record(data, old.id, start, old.root, preparing.commands_for(old.root, config, old.check)),
        path=old.path,
        moves=dict.fromkeys(
            [old.root, *(source for source, target in old.moves.items() if target == old.path)], old.path
        ),
        start=old.start,
        target=old.target,
        earlier_footings=old.earlier_footings,
        sparse_tree=old.sparse_tree,
        before_setup=old.before_setup,
    )
    worktrees.add_checkout(data, worktree, start.commit)
    agent_commits.return_to_branch(worktree, saved)
    worktrees.write_start(worktree, start)
    preparing.supply(worktree, start, config, check=old.check)
    _write_work(worktree, saved)

    if saved.installations:
        names = ", ".join(saved.installations)
        notes.append(f"This worktree was rebuilt, and what had been installed in {names} has to be installed again.")
    worktree.notes = notes
    worktree.needs_set_up = True
    worktree.state = "ready"
    worktree.save()
    delete_folder(worktree.kept_files)
    return worktree


def _write_work(worktree: Worktree, saved: PutAway) -> None:
    """Turn the worktree's base into the files that it had when it was put away."""
    written = worktrees.lay_out(worktree, worktree.base, saved.tree)
    own_output.carry(worktree.kept_files, worktree.path, own_output.files_in(worktree.kept_files))
    # An ignored file is in a snapshot if it was added by force. The index that said so has gone with the folder.
    seen = trees.entries(worktree.objects, manifest.read(worktree, naming_the_rest=False).tree)
    manifest.extend(worktree, always_read=[path for path in written if path not in seen])
