"""Committing an agent's changes that are in the user's own files already, and none of the user's other work."""

from collections.abc import Sequence
from pathlib import Path

from ...model.errors import UsageError
from ...model.finishing import OwnCommit, OwnWorkToCommit
from ...model.result import TurnTrees
from ...model.text import well_formed
from ..apply import change_sets, committing, copied_files
from ..apply.file_changes import Version, WantedChange
from ..git import checkouts, git, object_store, trees
from ..git.trees import TreeEntry
from ..worktree.snapshots import Snapshot
from . import new_files, own_files, own_work, turn_records
from .turn_records import TurnRecord


def earlier_trees(records: Sequence[TurnRecord], tree: str) -> list[str]:
    """Return the work in `tree` as it stood after each turn but the last, newest first.

    The turns' own trees will not do. They lack the user's later edits, which would then look like the agent's.
    """
    found = []
    for record in reversed(records[1:]):
        with object_store.writing(record.objects):
            tree = own_work.without(record.objects, tree, record.shown_changes)
            turn_records.keep_trees(record.objects, record.session, tree)
        found.append(tree)
    return found


class UsersLines:
    """This takes out of a commit the lines that the user has added to files which the agent made."""

    def __init__(self, snapshot: Snapshot, records: Sequence[TurnRecord]) -> None:
        self._objects = snapshot.objects
        self._records = records
        self._files = self._uncommitted(snapshot)

    def _agents_versions(self, turns: int) -> dict[str, TreeEntry]:
        changes = [change for record in self._records[:turns] for change in record.shown_changes]
        return new_files.as_the_agent_wrote_them(self._objects, changes)

    def _uncommitted(self, snapshot: Snapshot) -> dict[str, TreeEntry]:
        """Return the user's lines by their file, as the diff's base holds them, unless HEAD has them too."""
        objects = self._objects
        with object_store.writing(objects):
            in_base = trees.entries(objects, snapshot.base)
            shared = in_base.keys() & self._agents_versions(len(self._records)).keys()
            if not shared:
                return {}
            committed = trees.entries(objects, checkouts.tree_of_commit(snapshot.root, objects, snapshot.start or None))
            return {
                path: in_base[path]
                for path in shared
                if not new_files.holds_lines_of(objects, committed.get(path), in_base[path])
            }

    def taken_out_of(self, tree: str, turns: int) -> str:
        """Return without them a tree that holds the work of so many turns."""
        if not self._files:
            return tree
        objects = self._objects
        with object_store.writing(objects):
            entries = trees.entries(objects, tree)
            agents_versions = self._agents_versions(turns)
            edits: dict[str, TreeEntry | None] = {}
            for path, users_version in self._files.items():
                if entries.get(path) == users_version:
                    edits[path] = None
                elif path in entries and path in agents_versions:
                    edits[path] = new_files.without_users_lines(objects, agents_versions[path], entries[path])
            tree = trees.edited(objects, tree, edits)
            turn_records.keep_trees(objects, self._records[-1].session, tree)
        return tree


def snapshot_of(work: OwnWorkToCommit) -> Snapshot:
    """Return the chosen changes as a snapshot that is not saved."""
    chosen = TurnTrees(work.base, work.tree)
    return own_files.as_snapshot(Path(work.data), work.session, work.root, chosen, with_later_edits=False)


def commit(work: OwnWorkToCommit, message: str, on_terminal: bool) -> OwnCommit:
    """Commit what HEAD lacks of this work. The user's files stay as they are. It blocks."""
    if not message.strip():
        raise UsageError("The commit message is empty.")
    snapshot = snapshot_of(work)
    # Nothing is written to the user's files, so there is no work of theirs to spare.
    change_set = change_sets.of_snapshot(snapshot, discard_mine=True)
    change_set.borrowed = copied_files.files(snapshot, change_set, git.resolve(work.root, "HEAD"))
    files = _wanted_changes(snapshot.objects, work)
    committed, notes = committing.commit(change_set, files, message, on_terminal=on_terminal)
    return OwnCommit(committed, notes)


def _wanted_changes(objects: str, work: OwnWorkToCommit) -> dict[str, WantedChange]:
    """Return each file's change with its earlier versions, so that a follow-up can rewrite what was committed."""
    differences = trees.differences(objects, work.base, work.tree)
    files = {path: WantedChange(old, new, []) for path, (old, new) in differences.items()}
    whole_files = set(work.whole_files)
    for earlier_tree in work.earlier:
        for path, (old, version) in trees.differences(objects, work.base, earlier_tree).items():
            is_whole = well_formed(path) in whole_files
            if is_whole or path in files:
                file = files.setdefault(path, WantedChange(old, old, []))
                file.earlier.append(Version(version, is_replaced_whole=is_whole, is_latest=False))
    return files
