"""Telling an agent's lines from those that the user has added, in a file that the agent made in the user's own files.

Such a file has no earlier version to merge with. Without this, all that the user writes into it would be committed or
discarded as the agent's work.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..git import blobs, splices, trees
from ..git.splices import Splice
from ..git.trees import TreeEntry
from .turn_records import RecordedChange


def as_the_agent_wrote_them(objects: str, changes: Sequence[RecordedChange]) -> dict[str, TreeEntry]:
    """Return each file that these changes, oldest first, have made, without what the user added between them."""
    first_changes: dict[str, RecordedChange] = {}
    versions: dict[str, TreeEntry] = {}
    for change in changes:
        first = first_changes.setdefault(change.path, change)
        if first.old is not None:
            continue
        earlier = versions.pop(change.path, None)
        if change.new is None:
            continue
        versions[change.path] = change.new
        if earlier and change.old:
            additions = _additions(objects, earlier, change.old)
            versions[change.path] = _without(objects, change.old, _removals_of(additions), change.new)
    return versions


def users_lines(objects: str, agents_version: TreeEntry, present: TreeEntry) -> TreeEntry | None:
    """Return a file with only the lines that the user has added to the agent's version, or None if there are none."""
    lines = [line for addition in _additions(objects, agents_version, present) for line in addition.lines]
    if not lines:
        return None
    return TreeEntry(present.mode, trees.store_bytes(objects, b"".join(lines)))


def agents_lines(objects: str, users_version: TreeEntry | None, whole: TreeEntry) -> TreeEntry:
    """Return the whole file without the lines that are known to be the user's, which `users_version` holds."""
    if users_version is None:
        return whole
    lines = _lines(objects, whole)
    if not lines:
        return whole
    steps = splices.between(objects, users_version.blob, whole.blob, lines)
    return TreeEntry(whole.mode, trees.store_bytes(objects, b"".join(line for step in steps for line in step.lines)))


def holds_lines_of(objects: str, file: TreeEntry | None, users_version: TreeEntry) -> bool:
    """Say whether a file has all of the user's lines."""
    return file is not None and Counter(_lines(objects, users_version)) <= Counter(_lines(objects, file))


def without_users_lines(objects: str, agents_version: TreeEntry, present: TreeEntry) -> TreeEntry:
    """Return the present file, less the lines that the user has added to the agent's version."""
    return _without(objects, present, _removals_of(_additions(objects, agents_version, present)), present)


def _additions(objects: str, agents_version: TreeEntry, present: TreeEntry) -> list[Splice]:
    """Return the runs of lines that the user has added, each with its place in the present file.

    Lines that were only rewritten or moved are still the agent's work, and so are blank ones.
    """
    if agents_version.blob == present.blob:
        return []
    original_lines = _lines(objects, agents_version)
    present_lines = _lines(objects, present)
    if not (original_lines and present_lines):
        return []
    way_back = splices.between(objects, present.blob, agents_version.blob, original_lines)
    taken_away = {line.strip() for step in way_back for line in step.lines}
    additions = []
    for step in way_back:
        lines = tuple(present_lines[step.start : step.end])
        has_new_text = any(line.strip() and line.strip() not in taken_away for line in lines)
        if has_new_text and not step.lines:
            additions.append(Splice(step.start, step.end, lines))
    return additions


def _removals_of(additions: Iterable[Splice]) -> list[Splice]:
    """Return a splice that removes each added line, so that something can be inserted between two of them."""
    return [Splice(number, number + 1, ()) for each in additions for number in range(each.start, each.end)]


def _without(objects: str, old: TreeEntry, removals: list[Splice], new: TreeEntry) -> TreeEntry:
    """Return `new` without these lines of `old`. One that the change from `old` has rewritten stays."""
    if not removals:
        return new
    new_lines = _lines(objects, new)
    if not new_lines:
        return new
    steps = splices.between(objects, old.blob, new.blob, new_lines)
    untouched = [removal for removal in removals if not any(removal.overlaps(step) for step in steps)]
    content = splices.carried_out(_lines(objects, old), steps + untouched)
    return TreeEntry(new.mode, trees.store_bytes(objects, content))


def _lines(objects: str, entry: TreeEntry) -> list[bytes]:
    """Return a file's lines. A link, a submodule and a binary file have none."""
    if entry.mode not in (trees.FILE, trees.EXECUTABLE):
        return []
    return splices.lines_of(blobs.text(objects, entry.blob) or b"")
