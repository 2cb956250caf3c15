"""Planning changes to the user's files from what is on disk now. Nothing here writes to them."""

import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ..model.errors import Conflict, UsageError
from . import git, present, trees

_EXECUTABLE_BITS = 0o111


class Content(Struct, frozen=True):
    """A file's bytes and permissions, or a link's target."""

    data: bytes
    mode: int
    is_link: bool = False


class Edit(Struct, frozen=True):
    """None stands for no file."""

    path: str
    before: Content | None
    after: Content | None

    def reversed(self) -> "Edit":
        return Edit(self.path, self.after, self.before)


def on_disk(root: str, path: str) -> Content | None:
    """None also for a folder, and for a path behind a link: we never read or write through one."""
    full = os.path.join(root, path)
    if not all(trees.is_real_folder(os.path.join(root, parent)) for parent in trees.parents_of(path)):
        return None
    if os.path.islink(full):
        return Content(os.fsencode(os.readlink(full)), 0, is_link=True)
    if not os.path.isfile(full):
        return None
    return Content(Path(full).read_bytes(), stat.S_IMODE(os.stat(full).st_mode))


def same_bytes(one: Content | None, other: Content | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.data, one.is_link) == (other.data, other.is_link)


def merge_text(ancestor: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None on a conflict, and for binary files. No attribute or merge driver has a say."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        for name, data in (("ours", ours), ("ancestor", ancestor), ("theirs", theirs)):
            Path(folder, name).write_bytes(data)
        done = git.run(folder, "merge-file", "--stdout", "ours", "ancestor", "theirs")
    if done.returncode < 0:
        raise git.failure(folder, "merge-file", done)
    return done.stdout if done.returncode == 0 else None


def _mode(before: Content | None, after: Content, current: Content | None) -> int:
    """The user's permissions stay, except that the edit may make a file executable or take that away."""
    if current is None or current.is_link or after.is_link or (before and before.mode == current.mode):
        return after.mode
    if before is None or bool(before.mode & stat.S_IXUSR) == bool(after.mode & stat.S_IXUSR):
        return current.mode
    wherever_readable = (current.mode & 0o444) >> 2
    return current.mode | wherever_readable if after.mode & stat.S_IXUSR else current.mode & ~_EXECUTABLE_BITS


def rebased(edit: Edit, current: Content | None) -> Edit:
    """The edit that brings this one's change to the present content. Raises `Conflict` if there is none."""
    before, after = edit.before, edit.after
    is_untouched = same_bytes(current, before)
    if before and current and present.is_lfs_pointer_to(before.data, current.data):
        is_untouched = True
    if before and after and current and same_bytes(before, after) and current.is_link == after.is_link:
        data: bytes | None = current.data  # Only the mode changes.
    elif is_untouched or same_bytes(current, after):
        data = after.data if after else None
    elif before and after and current and not (before.is_link or after.is_link or current.is_link):
        if (data := merge_text(before.data, current.data, after.data)) is None:
            raise Conflict([edit.path])
    else:
        raise Conflict([edit.path])
    if after is None or data is None:
        return Edit(edit.path, current, None)
    return Edit(edit.path, current, Content(data, _mode(before, after, current), after.is_link))


def plan(root: str, wanted: Iterable[Edit]) -> list[Edit]:
    """The steps that carry out these edits, each starting from what is on disk. Raises `Conflict` with every path."""
    wanted = list(wanted)
    going = {edit.path.casefold(): edit.path for edit in wanted if edit.after is None}
    steps, conflicts = [], []
    for edit in wanted:
        current = on_disk(root, edit.path)
        if current and edit.before is None and _is_other_spelling(root, edit.path, going.get(edit.path.casefold())):
            current = None
        try:
            step = rebased(edit, current)
        except Conflict as conflict:
            conflicts += conflict.files
        else:
            steps += [step] if step.before != step.after else []
    removed = {step.path for step in steps if step.after is None}
    for step in steps:
        conflicts += _obstacles(root, step.path, removed) if step.after else []
    if conflicts:
        raise Conflict(sorted(conflicts))
    return steps


def _is_other_spelling(root: str, path: str, going: str | None) -> bool:
    """Where names ignore letter case, a file that is renamed from `Readme` to `README` seems to be there already."""
    if going is None or not os.path.lexists(os.path.join(root, going)):
        return False
    return os.path.samestat(os.lstat(os.path.join(root, path)), os.lstat(os.path.join(root, going)))


def _obstacles(root: str, path: str, removed: set[str]) -> list[str]:
    """What stands at a parent of the path, or at the path itself, and is not ours to remove."""
    for parent in trees.parents_of(path):
        if not trees.is_real_folder(os.path.join(root, parent)):
            return [parent] if os.path.lexists(os.path.join(root, parent)) and parent not in removed else []
    full = os.path.join(root, path)
    if trees.is_real_folder(full):
        return [] if _is_emptied(root, path, removed) else [path]
    is_special = os.path.lexists(full) and not (os.path.islink(full) or os.path.isfile(full))
    return [path] if is_special else []


def _is_emptied(root: str, folder: str, removed: set[str]) -> bool:
    inner = [f"{folder}/{name}" for name in os.listdir(os.path.join(root, folder))]
    return bool(inner) and all(
        _is_emptied(root, path, removed) if trees.is_real_folder(os.path.join(root, path)) else path in removed
        for path in inner
    )


def rebased_entry(objects: str, path: str, change: trees.Difference, below: trees.Entry | None) -> trees.Entry | None:
    """The file that this change makes of `below`, which may lack what the change started from."""
    old, new = change
    if old is None or new is None or below is None or below.blob == old.blob:
        return new
    merged = merge_text(*trees.read_blobs(objects, [old.blob, below.blob, new.blob]))
    if merged is None:
        raise UsageError(f"The change to {path} builds on one that git does not track. Apply it, or save a patch.")
    return trees.Entry(new.mode, trees.store_bytes(objects, merged))
