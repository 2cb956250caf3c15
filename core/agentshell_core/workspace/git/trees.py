"""Reading and writing git trees that hold files byte for byte, with no line-ending conversion and no filter.

`objects` is the path of the repository that holds them. For all that we write, that is our `object_store`.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from . import git

# These are the modes that an entry of a tree can have.
FILE = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"
_BLOBS_AT_ONCE = 2000


class TreeEntry(NamedTuple):
    """Describes one file of a tree, by its mode and the id of its content."""

    mode: str
    blob: str


class Difference(NamedTuple):
    """Holds one path's entries in two trees. None stands for no file."""

    old: TreeEntry | None
    new: TreeEntry | None


def entries(objects: str, tree: str) -> dict[str, TreeEntry]:
    """Return every file of a tree, by its path."""
    listed = {}
    for line in git.fields(objects, "ls-tree", "-r", "-z", "--full-tree", tree):
        details, _, path = line.partition("\t")
        mode, _, blob = details.split()
        listed[path] = TreeEntry(mode, blob)
    return listed


def differences(objects: str, old: str, new: str) -> dict[str, Difference]:
    """Return the paths at which two trees differ. A renamed file counts as two."""
    if old == new:
        return {}
    fields = git.fields(objects, "diff-tree", "-r", "-z", "--no-renames", old, new)
    found = {}
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, status = details.removeprefix(":").split()
        if status == "A":
            found[path] = Difference(None, TreeEntry(new_mode, new_blob))
        elif status == "D":
            found[path] = Difference(TreeEntry(old_mode, old_blob), None)
        else:
            found[path] = Difference(TreeEntry(old_mode, old_blob), TreeEntry(new_mode, new_blob))
    return found


def empty(objects: str) -> str:
    """Return the tree that holds no file."""
    return git.git(objects, "mktree")


@contextmanager
def scratch_index() -> Iterator[dict[str, str]]:
    """Give the variables with which git uses an empty, throw-away index."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        yield {"GIT_INDEX_FILE": os.path.join(folder, "index")}


def edited(objects: str, tree: str, edits: Mapping[str, TreeEntry | None]) -> str:
    """Return the tree with some entries replaced, or removed where the edit is None."""
    if not edits:
        return tree
    with scratch_index() as env:
        git.git(objects, "read-tree", "--no-sparse-checkout", tree, env=env)
        update_index(objects, edits, len(tree), env)
        return git.git(objects, "write-tree", "--missing-ok", env=env)


def update_index(
    objects: str, edits: Mapping[str, TreeEntry | None], id_length: int, env: Mapping[str, str] = {}
) -> None:
    """Make these edits in the repository's own index, or in the one that `env` names.

    `id_length` is that of the repository's object ids.
    """
    removals = [f"0 {'0' * id_length}\t{path}" for path, entry in edits.items() if entry is None]
    additions = [f"{entry.mode} {entry.blob}\t{path}" for path, entry in edits.items() if entry]
    git.git(objects, "update-index", "-z", "--index-info", env=env, stdin=git.nul_separated(removals + additions))


def read_blobs(objects: str, blobs: Sequence[str]) -> Iterator[bytes]:
    """Yield the content of each blob, in order."""
    for start in range(0, len(blobs), _BLOBS_AT_ONCE):
        batch = blobs[start : start + _BLOBS_AT_ONCE]
        # For each blob, git prints a line that ends with its size, then its content, and then a line break.
        printed = git.output(objects, "cat-file", "--batch", stdin="\n".join(batch).encode() + b"\n")
        position = 0
        for blob in batch:
            header_end = printed.index(b"\n", position)
            size = printed[position:header_end].split()[-1]
            if not size.isdigit():
                raise git.GitError(f"The object {blob} is missing from {objects}. Look for damage with: git fsck")
            content_end = header_end + 1 + int(size)
            yield printed[header_end + 1 : content_end]
            position = content_end + 1


def store_bytes(objects: str, data: bytes) -> str:
    """Write a blob, and return its id."""
    return git.git(objects, "hash-object", "-w", "--no-filters", "--stdin", stdin=data)


def _quoted(path: str) -> bytes:
    """Return a path as a line for `git hash-object --stdin-paths`."""
    return b'"%s"\n' % re.sub(rb'["\\\x00-\x1f]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path))


def store_files(
    objects: str, folder: str, paths: Iterable[str], link_target: Callable[[str], str] = str
) -> dict[str, TreeEntry]:
    """Write files and links of `folder` into the repository at `objects`. Any other path is left out."""
    stored = {}
    modes = {}
    for path in paths:
        full = os.path.join(folder, path)
        if os.path.islink(full):
            target = link_target(os.readlink(full))
            stored[path] = TreeEntry(LINK, store_bytes(objects, os.fsencode(target)))
        elif os.path.isfile(full) and os.access(full, os.R_OK):
            modes[path] = FILE
            if os.stat(full).st_mode & stat.S_IXUSR:
                modes[path] = EXECUTABLE
    if modes:
        listed = b"".join(_quoted(os.path.join(folder, path)) for path in modes)
        blobs = git.git(objects, "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed).split()
        stored |= {path: TreeEntry(modes[path], blob) for path, blob in zip(modes, blobs, strict=True)}
    return stored


def parents_of(path: str) -> list[str]:
    """Return the folders above a relative path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Say whether the path is one of these, or is inside one."""
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def make_room(folder: str | Path, path: str) -> None:
    """Remove whatever is at a relative path in a folder of ours, and make real folders of all its parents."""
    for parent in parents_of(path):
        above = Path(folder, parent)
        if not is_real_folder(above):
            above.unlink(missing_ok=True)
            above.mkdir(parents=True)
    full = Path(folder, path)
    if is_real_folder(full):
        shutil.rmtree(full)
    full.unlink(missing_ok=True)
    full.parent.mkdir(parents=True, exist_ok=True)


def is_real_folder(path: str | Path) -> bool:
    """Say whether a path is a folder, and no link to one."""
    return os.path.isdir(path) and not os.path.islink(path)
