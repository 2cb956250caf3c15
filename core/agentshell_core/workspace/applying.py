"""Bringing a snapshot's changes into the user's files, and taking them back."""

import contextlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..model import caller
from ..model.errors import AgentShellError, Conflict, UsageError
from ..model.text import some, well_formed
from . import committing, edits, git, present, snapshots, transaction, trees
from .changes import renames
from .edits import Content, Edit
from .records import read_record
from .snapshots import Snapshot
from .trees import Entry


class Outcome(NamedTuple):
    files: list[str]
    notes: list[str]
    snapshot: str | None = None
    commit: str | None = None


def not_held_note(snapshot: Snapshot) -> list[str]:
    if not snapshot.not_held:
        return []
    return [f"Ignored paths and nested repositories are not included: {some(snapshot.not_held)}, in {snapshot.path}."]


def require_work(snapshot: Snapshot) -> None:
    snapshots.require_objects(snapshot)
    if snapshot.is_empty and not snapshot.applied:
        raise UsageError(" ".join(["This candidate changed nothing that git can hold.", *not_held_note(snapshot)]))


def apply(data: Path, snapshot: Snapshot, commit_message: str | None = None) -> Outcome:
    """All of the changes, merged with the user's later edits, or none. Without a commit they are left unstaged."""
    require_work(snapshot)
    if commit_message is not None and not commit_message.strip():
        raise UsageError("The commit message is empty.")
    root, commit = snapshot.root, None
    with transaction.alone(root) as notes:
        before = present.committable_tree(root, snapshot.objects) if commit_message else None
        try:
            steps = edits.plan(root, _wanted_edits(snapshot))
            journal = transaction.journal_for(root, steps, snapshot.id, snapshot.tree)
        except Conflict as conflict:
            advice = "Save the candidate as a branch or a patch, and merge it by hand."
            raise Conflict(conflict.files, advice, snapshot.session) from None
        except OSError as error:
            raise AgentShellError(f"Nothing was changed. Cannot read {error.filename}: {error.strerror}.") from None
        if steps:
            transaction.carry_out(data, root, journal)
        snapshot.applied = [*(tree for tree in snapshot.applied if tree != snapshot.tree), snapshot.tree]
        try:
            snapshot.save(data)
        except AgentShellError as error:
            notes.append(f"It was applied, but `clean` will not know that. {error}")
    files = [well_formed(step.path) for step in steps]
    try:  # Outside the lock, since a hook may run agentshell.
        commit = (
            committing.commit(root, snapshot.objects, before, set(files), commit_message)
            if before and commit_message
            else None
        )
    except AgentShellError as error:
        notes.append(f"It was applied, but not committed. {error}")
    return Outcome(files, notes + not_held_note(snapshot), snapshot.id, commit)


def undo(data: Path, root: str) -> Outcome:
    """Take the checkout's last apply back."""
    with transaction.alone(root) as notes:
        if notes:  # The last apply was the one that was cut short.
            return Outcome([], notes)
        last = transaction.last(root)
        if last is None or last.snapshot is None:
            raise UsageError(f"There is no apply to take back in {root}.")
        try:
            way_back = transaction.reversal(root, last, last.steps)
        except Conflict as conflict:
            raise Conflict(conflict.files, "Taking the apply back would lose your later edits there.") from None
        except OSError as error:
            raise AgentShellError(f"Nothing was changed. Cannot read {error.filename}: {error.strerror}.") from None
        with contextlib.suppress(AgentShellError):  # First, so that `clean` never takes undone work for applied.
            if snapshot := read_record(snapshots.record_path(data, last.snapshot), Snapshot):
                snapshot.applied = [tree for tree in snapshot.applied if tree != last.tree]
                snapshot.save(data)
        transaction.carry_out(data, root, way_back)
    return Outcome([well_formed(step.path) for step in way_back.steps], [], last.snapshot)


def _default_permissions() -> int:
    """What the umask leaves. Asking for the umask itself would change it for other threads."""
    if client := caller.current():
        return 0o777 & ~client.umask
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        os.mkdir(probe := os.path.join(folder, "probe"), 0o777)
        return os.stat(probe).st_mode & 0o777


def _contents(objects: str, entries: Iterable[Entry | None]) -> dict[Entry | None, Content | None]:
    files, permissions = [entry for entry in set(entries) if entry], _default_permissions()
    modes = {trees.FILE: permissions & 0o666, trees.EXECUTABLE: permissions, trees.LINK: 0}
    if any(entry.mode not in modes for entry in files):
        raise UsageError("This candidate changed which commit a submodule is at. Save it with --branch instead.")
    contents: dict[Entry | None, Content | None] = {None: None}
    for entry, data in zip(files, trees.read_blobs(objects, [entry.blob for entry in files]), strict=True):
        contents[entry] = Content(data, modes[entry.mode], entry.mode == trees.LINK)
    return contents


def _edits_from_base(snapshot: Snapshot, tree: str) -> dict[str, Edit]:
    return edits_between(snapshot.objects, snapshot.base, tree)


def edits_between(objects: str, old_tree: str, new_tree: str) -> dict[str, Edit]:
    differences = trees.differences(objects, old_tree, new_tree)
    contents = _contents(objects, (entry for pair in differences.values() for entry in pair))
    return {path: Edit(path, contents[old], contents[new]) for path, (old, new) in differences.items()}


def _is_on_disk(root: str, edit: Edit) -> bool:
    current = edits.on_disk(root, edit.path)
    try:
        return edits.same_bytes(edits.rebased(edit, current).after, current)
    except Conflict:
        return False


def _wanted_edits(snapshot: Snapshot) -> list[Edit]:
    """From the base to the snapshot. A file that still shows an earlier snapshot's change goes on from that one."""
    root, wanted = snapshot.root, _edits_from_base(snapshot, snapshot.tree)
    settled = {path for path, edit in wanted.items() if _is_on_disk(root, edit)} if snapshot.applied else set()
    for tree in reversed(snapshot.applied):
        if tree != snapshot.tree and git.resolve(snapshot.objects, tree, "tree"):
            for path, earlier in _edits_from_base(snapshot, tree).items():
                if path not in settled and _is_on_disk(root, earlier):
                    wanted[path] = Edit(path, earlier.after, wanted[path].after if path in wanted else earlier.before)
                    settled.add(path)
    for old, new in renames(snapshot.objects, snapshot.base, snapshot.tree).items():
        _follow_rename(root, wanted, old, new)
    for path in present.unwatched_paths(root) & wanted.keys():
        if not os.path.lexists(os.path.join(root, path)):  # It is outside the sparse checkout, not deleted.
            wanted[path] = Edit(path, None, wanted[path].after)
    return [wanted[path] for path in sorted(wanted)]


def _follow_rename(root: str, wanted: dict[str, Edit], old: str, new: str) -> None:
    """The user's edits and permissions go with the file to its new name."""
    current = edits.on_disk(root, old)
    if current and wanted[old].before and wanted[new].before is None:
        with contextlib.suppress(Conflict):  # The plan names it.
            moved = edits.rebased(Edit(old, wanted[old].before, wanted[new].after), current)
            wanted[old], wanted[new] = Edit(old, current, None), Edit(new, None, moved.after)
