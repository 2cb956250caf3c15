"""Carrying a snapshot's changes to a clone on another machine, which has none of its objects."""

import os
from collections.abc import Iterable
from pathlib import Path

from ...model.errors import UsageError
from ...model.figures import size
from ...model.text import some
from ...model.work import PortableChange, PortableFile, PortableOrigin, PortableWork
from ..git import blobs, git, object_store, trees
from ..git.trees import Difference, TreeEntry
from ..worktree.origins import Origin
from ..worktree.snapshots import Snapshot
from . import applied, applying, change_sets, committing, copied_files, outstanding, saving
from .change_sets import ChangeSet

MAX_BYTES = 40 * 2**20
_COMMITS_NAMED = 1000
_MODES = (trees.FILE, trees.EXECUTABLE, trees.LINK)


def pack(snapshot: Snapshot, warnings: list[str], *, has_check: bool = False) -> PortableWork:
    """Return the snapshot's changes with their contents. It may have none, and so take back all that was applied."""
    work = change_sets.of_snapshot(snapshot)
    entries = [entry for difference in work.changes.values() for entry in difference if entry]
    entries += [origin.own_version for origin in work.origins if origin.own_version]
    files = _portable_files(work.objects, entries)
    copies = copied_files.files(snapshot, work, git.resolve(work.root, "HEAD"))
    return PortableWork(
        id=_id_in_clone(snapshot),
        agent=snapshot.agent,
        tree=snapshot.tree,
        commits=_commits_of_project(snapshot),
        start=snapshot.start,
        has_check=has_check,
        changes=[
            PortableChange(os.fsencode(path), files.get(old), files.get(new))
            for path, (old, new) in work.changes.items()
        ],
        origins=[
            PortableOrigin(each.candidate, os.fsencode(each.path), each.is_whole, files.get(each.own_version))
            for each in work.origins
        ],
        submodules=[os.fsencode(path) for path in work.submodules],
        made_by_setup=[os.fsencode(path) for path in work.made_by_setup],
        borrowed=[(os.fsencode(path), os.fsencode(source)) for path, source in copies.items()],
        warnings=_spared_note(work) + applying.not_held_note(snapshot) + warnings,
    )


def _spared_note(work: ChangeSet) -> list[str]:
    if not work.spared:
        return []
    return [f"The candidate had discarded uncommitted work of that machine in {some(work.spared)}. That was left out."]


def _portable_files(objects: str, entries: list[TreeEntry]) -> dict[TreeEntry | None, PortableFile]:
    if any(entry.mode not in _MODES for entry in entries):
        raise UsageError("This candidate changed which commit a submodule is at. Save it with --branch instead.")
    sizes = blobs.sizes(objects, (entry.blob for entry in entries))
    total = sum(sizes.get(entry.blob, 0) for entry in entries)
    if total > MAX_BYTES:
        raise UsageError(
            f"Its files take {size(total)}, and the limit is {size(MAX_BYTES)}. Save a branch and fetch it."
        )
    contents = zip(entries, blobs.streams(objects, [entry.blob for entry in entries]), strict=True)
    return {entry: PortableFile(entry.mode, b"".join(chunks)) for entry, chunks in contents}


def _commits_of_project(snapshot: Snapshot) -> list[str]:
    """Return the latest commits and the first ones, by which a clone is known."""
    tips = ("--ignore-missing", snapshot.start or "HEAD", "HEAD", "--")
    latest = git.git(snapshot.root, "rev-list", f"--max-count={_COMMITS_NAMED}", *tips).split()
    first = git.git(snapshot.root, "rev-list", "--max-parents=0", *tips).split()
    return latest + first


def note_taken(data: Path, snapshot: Snapshot) -> None:
    """Record that a clone has applied this snapshot, so that `--only` knows the files which a follow-up takes back."""
    work = change_sets.of_snapshot(snapshot)
    applied.add(data, work.root, work.objects, "elsewhere", work.session, [], applied.brought_by(work))
    saving.mark_saved(data, snapshot)


def _id_in_clone(snapshot: Snapshot) -> str:
    """Return a new id for each base, or a clone would take back applied work that has become part of the base."""
    if snapshot.base_has_moved:
        return f"{snapshot.id}{snapshot.base[:12]}"
    return snapshot.id


def apply(data: Path, root: str, packed: PortableWork, commit_message: str | None) -> applying.ApplyResult:
    """Apply another machine's work to the clone at `root`."""
    _require_readable(packed)
    known = git.git(root, "cat-file", "--batch-check=%(objecttype)", stdin="\n".join(packed.commits).encode())
    if "commit" not in known.splitlines():
        raise UsageError(
            f"{root} shares no commit with the repository in which this work was done. Give a clone of it."
        )
    objects = object_store.of_checkout(data, root)
    with object_store.writing(objects):
        work = _unpack(root, objects, packed)
    warnings = list(packed.warnings)
    if packed.has_check and packed.start != git.resolve(root, "HEAD"):
        warnings.append(
            "This clone is at another commit than the work was checked on, and another machine's check is never run "
            "here. Run it yourself."
        )
    return applying.apply_work(data, work, commit_message, warnings)


def commit_applied(
    data: Path, root: str, packed: PortableWork, message: str, *, on_terminal: bool
) -> applying.ApplyResult:
    """Commit another machine's work, which has been applied to the clone at `root`."""
    objects = object_store.of_checkout(data, root)
    with object_store.writing(objects):
        work = _unpack(root, objects, packed)
    files = outstanding.file_changes(data, work)
    return applying.commit_work(work, files, committing.as_one(message), on_terminal=on_terminal)


def _require_readable(packed: PortableWork) -> None:
    files = [file for change in packed.changes for file in (change.old, change.new) if file]
    files += [origin.own_version for origin in packed.origins if origin.own_version]
    ids = [packed.id, *(origin.candidate for origin in packed.origins)]
    names = [*(each.replace("-", "") for each in ids), *packed.commits]
    has_known_modes = all(file.mode in _MODES for file in files)
    has_plain_names = all(name.isascii() and name.isalnum() for name in names)
    if not (has_known_modes and has_plain_names):
        raise UsageError("The other machine sent work that cannot be read.")


def _unpack(root: str, objects: str, packed: PortableWork) -> ChangeSet:
    """Put the contents into our store. Nothing of them reaches the clone's repository."""

    def stored(file: PortableFile | None) -> TreeEntry | None:
        if file is None:
            return None
        return TreeEntry(file.mode, trees.store_bytes(objects, file.content))

    changes = {os.fsdecode(each.path): Difference(stored(each.old), stored(each.new)) for each in packed.changes}
    _require_valid_paths(objects, ((path, old) for path, (old, _) in changes.items()))
    _require_valid_paths(objects, ((path, new) for path, (_, new) in changes.items()))
    return ChangeSet(
        id=packed.id,
        tree=packed.tree,
        root=root,
        objects=objects,
        changes={path: each for path, each in changes.items() if each.old != each.new},
        origins=[
            Origin(each.candidate, os.fsdecode(each.path), each.is_whole, stored(each.own_version))
            for each in packed.origins
        ],
        submodules=[os.fsdecode(path) for path in packed.submodules],
        made_by_setup={os.fsdecode(path) for path in packed.made_by_setup},
        borrowed={os.fsdecode(path): os.fsdecode(source) for path, source in packed.borrowed},
    )


def _require_valid_paths(objects: str, files: Iterable[tuple[str, TreeEntry | None]]) -> None:
    """Refuse paths that no tree may hold, such as one with `..` or `.git`. git leaves those out of a tree."""
    entries = {path: entry for path, entry in files if entry}
    tree = trees.edited(objects, trees.empty(objects), entries)
    refused = sorted(entries.keys() - trees.entries(objects, tree).keys())
    if refused:
        raise UsageError(f"Nothing was changed. The other machine sent paths that git refuses: {some(refused)}.")
