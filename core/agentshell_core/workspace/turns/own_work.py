"""An agent's own changes as two trees, for its diff and its check, in a folder in which others change files too.

The second tree is the files as they really are. The first is the same with the agent's changes taken out again. So what
the user, a colleague's commit or another task has changed is in both trees, and in no diff.
"""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...model.result import TurnTrees
from ..git import git, object_store, trees
from ..git.trees import TreeEntry
from . import new_files, turn_records
from .turn_records import RecordedChange, TurnRecord


def of_turns(records: Sequence[TurnRecord]) -> TurnTrees:
    """Return the trees for these finished turns, which are given oldest first."""
    last = records[-1]
    assert last.after is not None
    changes = [change for record in records for change in record.shown_changes]
    with object_store.writing(last.objects):
        base = without(last.objects, last.after, changes)
        base = _with_users_lines(
            last.objects, base, last.after, new_files.as_the_agent_wrote_them(last.objects, changes)
        )
        turn_records.keep_trees(last.objects, last.session, base)
    return TurnTrees(base, last.after)


def carried_over(objects: str, work: TurnTrees, present_tree: str, made_files: Collection[str]) -> TurnTrees:
    """Return the trees that show the same work in the files as they are now. The agent has made `made_files`."""
    differences = trees.differences(objects, work.before, work.after)
    changes = [RecordedChange(path, old, new) for path, (old, new) in differences.items()]
    agents_versions = {}
    for path, (old, new) in differences.items():
        if new and (old is None or path in made_files):
            agents_versions[path] = new_files.agents_lines(objects, old, new)
    base = without(objects, present_tree, changes)
    return TurnTrees(_with_users_lines(objects, base, present_tree, agents_versions), present_tree)


def _with_users_lines(objects: str, base: str, present_tree: str, agents_versions: Mapping[str, TreeEntry]) -> str:
    """Return `base` with the lines that the user has added to the agent's new files, so that they are in no diff."""
    if not agents_versions:
        return base
    present = trees.entries(objects, present_tree)
    edits: dict[str, TreeEntry | None] = {}
    for path, version in agents_versions.items():
        if path in present:
            edits[path] = new_files.users_lines(objects, version, present[path])
    return trees.edited(objects, base, edits)


def without(objects: str, tree: str, changes: Sequence[RecordedChange]) -> str:
    """Return the tree with these changes, which are given oldest first, taken out of it."""
    if not changes:
        return tree
    entries = trees.entries(objects, tree)
    edits: dict[str, TreeEntry | None] = {}
    for change in reversed(changes):
        current = edits.get(change.path, entries.get(change.path))
        edits[change.path] = _taken_out(objects, change, current)
    return trees.edited(objects, tree, edits)


def _taken_out(objects: str, change: RecordedChange, current: TreeEntry | None) -> TreeEntry | None:
    """Return the file without this change. Lines that somebody else has changed too go back, so no work is hidden."""
    if current == change.new:
        return change.old
    if current is None or change.new is None or current == change.old:
        return current  # Nothing is left of the change.
    if change.old is None or trees.LINK in (change.old.mode, change.new.mode, current.mode):
        return change.old
    names = ("current", "new", "old")
    contents = trees.read_blobs(objects, [current.blob, change.new.blob, change.old.blob])
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        for name, content in zip(names, contents, strict=True):
            Path(folder, name).write_bytes(content)
        merged = git.run(folder, "merge-file", "--stdout", "--theirs", *names)
    if merged.returncode:
        return change.old  # It is no text.
    mode = current.mode
    if current.mode == change.new.mode:
        mode = change.old.mode
    return TreeEntry(mode, trees.store_bytes(objects, merged.stdout))
