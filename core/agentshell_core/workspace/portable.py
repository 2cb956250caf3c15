"""Carrying a snapshot's changes to a clone on another machine, which has none of its objects."""

import os
from pathlib import Path

from msgspec.structs import replace

from ..model.errors import UsageError
from ..model.figures import size
from ..model.text import some
from ..model.work import PortableChange, PortableFile, PortableWork
from . import applying, git, object_store, snapshots, trees
from .records import read_record
from .snapshots import Snapshot
from .trees import Entry

MAX_BYTES = 40 * 2**20
_COMMITS_NAMED = 1000
_MODES = (trees.FILE, trees.EXECUTABLE, trees.LINK)


def pack(snapshot: Snapshot, warnings: list[str]) -> PortableWork:
    applying.require_work(snapshot)
    root, differences = snapshot.root, trees.differences(snapshot.objects, snapshot.base, snapshot.tree)
    entries = [entry for pair in differences.values() for entry in pair if entry]
    if any(entry.mode not in _MODES for entry in entries):
        raise UsageError("This candidate changed which commit a submodule is at. Save it with --branch instead.")
    blobs = "\n".join(entry.blob for entry in entries).encode()
    total = sum(map(int, git.git(snapshot.objects, "cat-file", "--batch-check=%(objectsize)", stdin=blobs).split()))
    if total > MAX_BYTES:
        raise UsageError(
            f"Its files take {size(total)}, and the limit is {size(MAX_BYTES)}. Save a branch and fetch it."
        )
    contents = zip(entries, trees.read_blobs(snapshot.objects, [entry.blob for entry in entries]), strict=True)
    files: dict[Entry | None, PortableFile] = {entry: PortableFile(entry.mode, data) for entry, data in contents}
    tips = ("--ignore-missing", snapshot.start or "HEAD", "HEAD", "--")
    latest = git.git(root, "rev-list", f"--max-count={_COMMITS_NAMED}", *tips).split()
    first = git.git(root, "rev-list", "--max-parents=0", *tips).split()
    return PortableWork(
        id=snapshot.id,
        agent=snapshot.agent,
        tree=snapshot.tree,
        commits=[*latest, *first],
        changes=[
            PortableChange(os.fsencode(path), files.get(old), files.get(new))
            for path, (old, new) in differences.items()
        ],
        warnings=applying.not_held_note(snapshot) + warnings,
    )


def unpack(data: Path, root: str, work: PortableWork) -> Snapshot:
    """A snapshot in this repository whose trees hold only the changed files. It has no folder."""
    modes = {file.mode for change in work.changes for file in (change.old, change.new) if file}
    names = [work.id.replace("-", ""), *work.commits]
    if not (modes.issubset(_MODES) and all(name.isascii() and name.isalnum() for name in names)):
        raise UsageError("The other machine sent work that cannot be read.")
    known = git.git(root, "cat-file", "--batch-check=%(objecttype)", stdin="\n".join(work.commits).encode())
    if "commit" not in known.splitlines():
        raise UsageError(
            f"{root} shares no commit with the repository in which this work was done. Give a clone of it."
        )
    objects = object_store.of_checkout(data, root)
    base = _tree_of(objects, {os.fsdecode(change.path): change.old for change in work.changes})
    tree = _tree_of(objects, {os.fsdecode(change.path): change.new for change in work.changes})
    own_id = f"{work.id}-copy"
    folder = str(data / "worktrees" / own_id / os.path.basename(root))
    object_store.keep(objects, own_id, base, tree)
    snapshot = Snapshot(
        id=own_id,
        agent=work.agent,
        path=folder,
        root=root,
        objects=objects,
        start="",
        before_setup=base,
        base=base,
        tree=tree,
    )
    earlier = read_record(snapshots.record_path(data, own_id), Snapshot)
    if earlier and (earlier.root, earlier.base) == (root, base):
        return replace(snapshot, applied=earlier.applied)
    return snapshot


def _tree_of(objects: str, files: dict[str, PortableFile | None]) -> str:
    """git leaves out a path that no tree may hold, such as one with `..` or `.git`, and we then refuse them all."""
    entries = {path: Entry(file.mode, trees.store_bytes(objects, file.content)) for path, file in files.items() if file}
    tree = trees.edited(objects, trees.empty(objects), entries)
    if refused := sorted(entries.keys() - trees.entries(objects, tree).keys()):
        raise UsageError(f"Nothing was changed. The other machine sent paths that git refuses: {some(refused)}.")
    return tree
