"""Planning changes to the user's files from what is on disk now. Nothing here writes to them.

A plan names each content by its blob in our object store, at `objects`, and never holds its bytes.
"""

import errno
import hashlib
import os
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ...model import caller
from ...model.errors import Conflict, UsageError
from ..git import blobs, git, lfs, trees
from ..git.trees import Difference, TreeEntry
from . import case_twins

_EXECUTABLE_BITS = 0o111
_READABLE_BITS = 0o444
_SHA1_ID_LENGTH = 40


class Content(Struct, frozen=True):
    """A file's blob and permissions. The blob of a link holds its target."""

    blob: str
    mode: int
    is_link: bool = False


class Edit(Struct, frozen=True):
    """A change to one path. None stands for no file."""

    path: str
    before: Content | None
    after: Content | None

    def reversed(self) -> "Edit":
        return Edit(self.path, self.after, self.before)


# Between git's trees and edits.


def entry_of(content: Content | None) -> TreeEntry | None:
    """Return what a git tree would hold of a file."""
    if content is None:
        return None
    if content.is_link:
        return TreeEntry(trees.LINK, content.blob)
    if content.mode & stat.S_IXUSR:
        return TreeEntry(trees.EXECUTABLE, content.blob)
    return TreeEntry(trees.FILE, content.blob)


def contents_of(entries: Iterable[TreeEntry | None]) -> dict[TreeEntry | None, Content | None]:
    """Return the content for each entry of a tree, with the permissions that a new file of the user's gets."""
    permissions = default_permissions()
    modes = {trees.FILE: permissions & ~_EXECUTABLE_BITS, trees.EXECUTABLE: permissions, trees.LINK: 0}
    contents: dict[TreeEntry | None, Content | None] = {None: None}
    for entry in filter(None, entries):
        if entry.mode not in modes:
            raise UsageError("This candidate changed which commit a submodule is at. Save it with --branch instead.")
        contents[entry] = Content(entry.blob, modes[entry.mode], is_link=entry.mode == trees.LINK)
    return contents


def of_differences(differences: Mapping[str, Difference]) -> dict[str, Edit]:
    contents = contents_of(entry for difference in differences.values() for entry in difference)
    return {path: Edit(path, contents[old], contents[new]) for path, (old, new) in differences.items()}


def default_permissions() -> int:
    """Return what the umask leaves. Asking for the umask itself would change it for other threads."""
    client = caller.current()
    if client:
        return 0o777 & ~client.umask
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        probe = os.path.join(folder, "probe")
        os.mkdir(probe, 0o777)
        return os.stat(probe).st_mode & 0o777


# Reading the user's files.


def look_at(root: str, path: str, id_length: int) -> Content | None:
    """Return what is at a path, without storing it. `id_length` is that of the store's object ids.

    Returns None also for a folder, and for a path behind a link: we never read or write through one.
    """
    full = os.path.join(root, path)
    if not all(trees.is_real_folder(os.path.join(root, parent)) for parent in trees.parents_of(path)):
        return None
    digest = hashlib.sha256()
    if id_length == _SHA1_ID_LENGTH:
        digest = hashlib.sha1(usedforsecurity=False)
    if os.path.islink(full):
        target = os.fsencode(os.readlink(full))
        digest.update(b"blob %d\0%s" % (len(target), target))
        return Content(digest.hexdigest(), 0, is_link=True)
    if not os.path.isfile(full):
        return None
    with open(full, "rb") as file:
        status = os.fstat(file.fileno())
        digest.update(b"blob %d\0" % status.st_size)
        hashlib.file_digest(file, lambda: digest)
    return Content(digest.hexdigest(), stat.S_IMODE(status.st_mode))


def read_files(root: str, objects: str, paths: Collection[str]) -> dict[str, Content | None]:
    """Return what is at each path, as `look_at` does, and put those contents into the store."""
    id_length = len(trees.empty(objects))
    found: dict[str, Content | None] = dict.fromkeys(paths)
    stand_ins = case_twins.stand_ins(root, paths)
    files = {}
    for path in found.keys() - stand_ins:
        content = look_at(root, path, id_length)
        if content:
            files[path] = content
    in_store = blobs.sizes(objects, (content.blob for content in files.values()))
    lacking = [path for path, content in files.items() if content.blob not in in_store]
    stored = trees.store_files(objects, root, lacking)
    for path in lacking:
        if path not in stored:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        files[path] = replace(files[path], blob=stored[path].blob)
    return found | files


def renames(objects: str, differences: Mapping[str, Difference]) -> dict[str, str]:
    """Return each path that goes, with the new path of its file.

    git reads two files whole to see how alike they are, so a large file counts only if it stays the same.
    """
    gone = {path: old for path, (old, new) in differences.items() if old and not new}
    added = {path: new for path, (old, new) in differences.items() if new and not old}
    if not (gone and added):
        return {}
    sizes = blobs.sizes(objects, (entry.blob for entry in (*gone.values(), *added.values())))
    large = {blob for blob, size in sizes.items() if size > blobs.MAX_TEXT_BYTES}
    small_trees = []
    for files in (gone, added):
        small = {path: entry for path, entry in files.items() if entry.blob not in large}
        small_trees.append(trees.edited(objects, trees.empty(objects), small))
    listing = ("diff-tree", "-r", "-M", "-l0", "-z", "--diff-filter=R", "--name-status")
    fields = git.fields(objects, *listing, *small_trees)
    found = dict(zip(fields[1::3], fields[2::3], strict=True))
    new_path_of_large = {entry.blob: path for path, entry in added.items() if entry.blob in large}
    for path, entry in gone.items():
        if entry.blob in new_path_of_large:
            found[path] = new_path_of_large.pop(entry.blob)
    return found


# Merging.


def same_bytes(one: Content | None, other: Content | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.blob, one.is_link) == (other.blob, other.is_link)


def rebased(objects: str, edit: Edit, current: Content | None) -> Edit:
    """Return the edit that brings this one's change to the present content. Raises `Conflict` if there is none."""
    blob = _merged_blob(objects, edit, current)
    if edit.after is None or blob is None:
        return Edit(edit.path, current, None)
    mode = _merged_mode(edit.before, edit.after, current)
    return Edit(edit.path, current, Content(blob, mode, edit.after.is_link))


def _merged_blob(objects: str, edit: Edit, current: Content | None) -> str | None:
    before = edit.before
    after = edit.after
    wanted = None
    if after:
        wanted = after.blob
    if same_bytes(current, before) or same_bytes(current, after):
        return wanted
    if before is None or current is None:
        raise Conflict([edit.path])
    if same_bytes(before, after) and current.is_link == before.is_link:
        return current.blob  # Only the mode changes.
    if lfs.blob_points_to(objects, before.blob, current.blob):
        return wanted
    if after is None or before.is_link or after.is_link or current.is_link:
        raise Conflict([edit.path])
    merged = blobs.merge(objects, before.blob, current.blob, after.blob)
    if merged is None:
        raise Conflict([edit.path])
    return merged


def _merged_mode(before: Content | None, after: Content, current: Content | None) -> int:
    """Keep the user's permissions, except that the edit may make a file executable or take that away."""
    if current is None or current.is_link or after.is_link:
        return after.mode
    if before is None:
        return current.mode
    if before.mode == current.mode:
        return after.mode
    if before.mode & stat.S_IXUSR == after.mode & stat.S_IXUSR:
        return current.mode
    if after.mode & stat.S_IXUSR:
        wherever_readable = (current.mode & _READABLE_BITS) >> 2
        return current.mode | wherever_readable
    return current.mode & ~_EXECUTABLE_BITS


# Planning.


def plan(root: str, objects: str, wanted: Iterable[Edit]) -> list[Edit]:
    """Return the steps that carry out these edits, each from what is on disk. Raises `Conflict` with every path."""
    wanted = list(wanted)
    on_disk = read_files(root, objects, [edit.path for edit in wanted])
    return plan_from(root, objects, wanted, on_disk)


def plan_from(root: str, objects: str, wanted: Iterable[Edit], on_disk: Mapping[str, Content | None]) -> list[Edit]:
    """Do as `plan` does, for a caller that has read the files already."""
    steps = []
    conflicts = []
    for edit in wanted:
        try:
            step = rebased(objects, edit, on_disk[edit.path])
        except Conflict:
            conflicts.append(edit.path)
            continue
        if step.before != step.after:
            steps.append(step)
    removed = {step.path for step in steps if step.after is None}
    removed_by_folded = {case_twins.folded(path): path for path in removed}
    for step in steps:
        if step.after:
            conflicts += _obstacles(root, step, removed, removed_by_folded)
    if conflicts:
        raise Conflict(sorted(conflicts))
    return steps


def _obstacles(root: str, step: Edit, removed: set[str], removed_by_folded: Mapping[str, str]) -> list[str]:
    """Return what stands at a parent of the step's path, or at the path itself, and is not ours to remove."""

    def is_removed(path: str) -> bool:
        other_spelling = removed_by_folded.get(case_twins.folded(path), path)
        return path in removed or (other_spelling in removed and case_twins.is_same_file(root, path, other_spelling))

    def is_emptied(path: str) -> bool:
        if not trees.is_real_folder(os.path.join(root, path)):
            return is_removed(path)
        names = os.listdir(os.path.join(root, path))
        return bool(names) and all(is_emptied(f"{path}/{name}") for name in names)

    for parent in trees.parents_of(step.path):
        full = os.path.join(root, parent)
        if not trees.is_real_folder(full):
            if os.path.lexists(full) and not is_removed(parent):
                return [parent]
            return []
    if step.before is None and os.path.lexists(os.path.join(root, step.path)) and not is_emptied(step.path):
        return [step.path]
    return []
