"""Reading a checkout as it is now, without touching its index.

There are two readings. What git would commit has been through line-ending conversion and clean filters, and leaves
out files that are marked assume-unchanged or skip-worktree. What is on disk is what programs see, and what we compare.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ...model.errors import UsageError
from . import git, git_paths, object_store, spelling, trees
from .changes import FIND_RENAMES
from .trees import TreeEntry

_LINE_ENDING_ATTRIBUTES = ("text", "eol", "crlf")
_REWRITING_ATTRIBUTES = ("filter", "ident", "working-tree-encoding")


def committable_tree(root: str, objects: str, left_out: Iterable[str] = ()) -> str:
    """Write the tree that `git add --all` would stage into the store at `objects`, and return it."""
    with object_store.writing(objects), trees.scratch_index() as scratch:
        env = scratch | object_store.borrowing(root, objects)
        own_git_folder, _ = git_paths.git_folders(root)
        index = own_git_folder / "index"
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])  # With its time, by which git tells what may have changed.
        pathspecs = git.nul_separated([".", *(f":(exclude,literal){path}" for path in left_out)])
        options = ("--all", "--sparse", "--ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul")
        added = git.run(root, "add", *options, env=env | {"GIT_LITERAL_PATHSPECS": "0"}, stdin=pathspecs)
        if added.returncode and b"does not have a commit checked out" not in added.stderr:
            raise git.failure(root, "add", added)
        tree = git.git(root, "write-tree", "--missing-ok", env=env)
        object_store.copy_in(root, objects, tree)
    return tree


def tree_of_commit(root: str, objects: str, commit: str | None) -> str:
    """Copy the tree of one of the user's commits into the store, and return it. With no commit it is empty."""
    if not commit:
        return trees.empty(objects)
    tree = git.tree_of(root, commit)
    object_store.copy_in(root, objects, tree)
    return tree


def unwatched_paths(root: str) -> set[str]:
    """Return the files that git does not look at: assume-unchanged, skip-worktree, or outside a sparse checkout."""
    return {line[2:] for line in git.fields(root, "ls-files", "-v", "-z") if line[0] == "S" or line[0].islower()}


def corrections(objects: str, folder: str, tree: str, commit: str | None = None) -> dict[str, TreeEntry | None]:
    """Return the edits that turn a tree which git made from, or checked out into, `folder` into what is on disk there.

    Files of Git LFS stay pointers, since they are large and a pointer names its content exactly. Those that differ
    from `commit` do not, since no checkout of that commit brings their content.
    """
    listed = trees.entries(objects, tree)
    files = [path for path, entry in listed.items() if entry.mode != trees.SUBMODULE]
    suspects = _may_differ_on_disk(objects, folder, {path: listed[path] for path in files}, commit)
    on_disk = trees.store_files(objects, folder, sorted(suspects))
    edits = {path: on_disk.get(path) for path in suspects if on_disk.get(path) != listed[path]}
    for old_name, new_name in spelling.renamed_by_case(folder, files).items():
        edits[new_name] = edits.get(old_name, listed[old_name])
        edits[old_name] = None
    submodules = listed.keys() - set(files)  # Our trees hold their files in their place.
    return edits | dict.fromkeys(submodules)


def _may_differ_on_disk(objects: str, folder: str, files: dict[str, TreeEntry], commit: str | None) -> set[str]:
    """Return the files that have to be read, because git overlooks them or converts them."""
    suspects = unwatched_paths(folder) & files.keys()
    maybe_converted: set[str] = set()
    if git.run(folder, "config", "core.autocrlf").stdout.strip().lower() not in (b"", b"false"):
        maybe_converted.update(files)
    in_lfs = set()
    attributes = git.fields(folder, "check-attr", "--all", "-z", "--stdin", stdin=git.nul_separated(files))
    for path, name, value in zip(attributes[::3], attributes[1::3], attributes[2::3], strict=True):
        if name == "filter" and value == "lfs":
            in_lfs.add(path)
        elif name in _REWRITING_ATTRIBUTES and value != "unset":
            suspects.add(path)
        elif name in _LINE_ENDING_ATTRIBUTES and value != "unset":
            maybe_converted.add(path)
    suspects |= _of_another_size(objects, folder, {path: files[path] for path in maybe_converted - suspects})
    suspects -= {path for path in in_lfs if os.path.lexists(os.path.join(folder, path))}
    if in_lfs and commit:
        committed = trees.entries(folder, commit)
        suspects |= {path for path in in_lfs if committed.get(path) != files[path]}
    return suspects


def _of_another_size(objects: str, folder: str, files: dict[str, TreeEntry]) -> set[str]:
    """Return the files whose size on disk is not that of their blob.

    Converting line endings changes a file's size, so the others need not be read.
    """
    if not files:
        return set()
    blobs = "".join(f"{entry.blob}\n" for entry in files.values()).encode()
    sizes = git.git(objects, "cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=blobs).split("\n")
    return {path for path, size in zip(files, sizes, strict=True) if size != _size(os.path.join(folder, path))}


def _size(path: str) -> str | None:
    try:
        return str(os.lstat(path).st_size)
    except OSError:
        return None


def diff_of_checkout(data: Path, cwd: str, base: str | None = None, commit: str | None = None) -> str:
    """Return the patch of one commit, of everything since the fork from `base`, or else of the uncommitted changes."""
    root = git.root_of(cwd)
    if root is None:
        raise UsageError(f"{cwd} is not in a git repository, so there is no diff to review.")
    named = git.resolve(root, commit or base or "HEAD")
    if named is None and (commit or base):
        raise UsageError(f"{commit or base!r} is not a commit in {root}.")
    objects = object_store.of_checkout(data, root)
    if commit and named:
        old = git.resolve(root, f"{named}^")
        new = named
    else:
        old = named
        if base and named:
            old = git.git(root, "merge-base", named, "HEAD")
        new = committable_tree(root, objects)
    # It runs in the checkout, so that a partial clone can fetch the old files.
    env = object_store.borrowing(root, objects)
    diff = git.output(root, "diff-tree", "-r", "-p", *FIND_RENAMES, old or trees.empty(objects), new, env=env)
    return diff.decode(errors="replace")
