"""Finding what has changed in a worktree, by our own list of its files and never by the agent's index."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from ..model.errors import AgentShellError
from . import git, ignored, object_store, present, trees
from .ignored import Kind
from .records import DamagedRecord, read_record, write_record
from .relocation import Relocation
from .trees import Entry
from .worktrees import Worktree

_RECORD = ".manifest.json"
_TOO_RECENT = "?"


class Manifest(Struct):
    """Each file's stamp when the worktree was ready: those of its base, and the ignored ones that it was given."""

    files: dict[str, str]
    given: dict[str, str]


class Reading(NamedTuple):
    """`base` is the worktree's, plus any files that a sparse checkout has revealed since."""

    base: str
    tree: str
    not_held: list[str]


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _statuses(folder: str, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Of those paths that are still files or links, and not behind a link."""
    real_folders = {"": True}

    def is_real(relative: str) -> bool:
        if relative not in real_folders:
            above = relative.rpartition("/")[0]
            real_folders[relative] = is_real(above) and trees.is_real_folder(f"{folder}/{relative}")
        return real_folders[relative]

    for path in paths:
        if is_real(path.rpartition("/")[0]):
            try:
                status = os.lstat(f"{folder}/{path}")
            except FileNotFoundError:
                continue
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status


def _files_under(folder: str, path: str) -> Iterator[str]:
    """Without caches and dependencies."""
    if not trees.is_real_folder(os.path.join(folder, path)):
        yield path
        return
    for name in os.listdir(os.path.join(folder, path)):
        if not ignored.is_certain_cache(name) and name != "node_modules":
            yield from _files_under(folder, f"{path}/{name}")


def record(worktree: Worktree, given: Iterable[str]) -> None:
    """Note the worktree's base as it is on disk now. Links into the user's tree are repointed on the way."""
    listed, relocation = trees.entries(worktree.objects, worktree.base), Relocation(worktree.moves)
    for path in (path for path, entry in listed.items() if entry.mode == trees.LINK):
        full = os.path.join(worktree.path, path)
        is_foreign = os.path.islink(full) and not trees.is_under(os.readlink(full), [worktree.path])
        if is_foreign and (target := relocation.path(os.readlink(full))) != os.readlink(full):
            os.unlink(full)
            os.symlink(target, full)
    files, now = {}, time.time_ns()
    for path, status in _statuses(worktree.path, listed):
        clock_tick = 10_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9  # A write within it leaves no trace.
        files[path] = _stamp(status) if now - status.st_ctime_ns > clock_tick else _TOO_RECENT
    given_files = [file for path in given for file in _files_under(worktree.path, path)]
    stamps = {path: _stamp(status) for path, status in _statuses(worktree.path, given_files)}
    write_record(worktree.own_folder / _RECORD, Manifest(files, stamps))


def read(worktree: Worktree, *, naming_the_rest: bool = True) -> Reading:
    """Write the worktree's present content into the store. `not_held` is what a tree cannot hold."""
    folder = worktree.path
    root = worktree.root
    objects = worktree.objects
    if not os.path.exists(os.path.join(folder, ".git")):
        raise AgentShellError(f"The worktree {folder} is gone, or has lost its .git file.")
    if worktree.state == "unrecorded":
        return Reading(worktree.base, present.committable_tree(folder, objects), [])
    manifest = read_record(worktree.own_folder / _RECORD, Manifest)
    if manifest is None:
        raise DamagedRecord(worktree.own_folder / _RECORD)
    try:
        stamps = {path: _stamp(status) for path, status in _statuses(folder, manifest.files)}
        touched = [path for path, stamp in stamps.items() if stamp != manifest.files[path]]
        new_paths, nested = _new_paths(worktree, manifest)
        stored = trees.store_files(objects, folder, touched + new_paths, Relocation({folder: root}).path)
        not_held = nested + [path for path in touched + new_paths if path not in stored]
        if naming_the_rest:
            not_held += _ignored_work(worktree, manifest, held=stamps.keys() | stored.keys())
    except OSError as error:
        raise AgentShellError(f"Cannot read {error.filename}: {error.strerror}.") from None
    base = trees.edited(objects, worktree.base, _revealed(worktree, new_paths))
    if base != worktree.base:
        object_store.copy_in(root, objects, base)
    edits: dict[str, Entry | None] = dict.fromkeys(_deleted(worktree, manifest.files.keys() - stamps.keys()))
    tree = trees.edited(objects, base, edits | stored)
    return Reading(base, trees.edited(objects, tree, _unchanged_in_lfs(worktree, base, tree)), sorted(set(not_held)))


def _new_paths(worktree: Worktree, manifest: Manifest) -> tuple[list[str], list[str]]:
    """The new files that are not ignored or were added by force, and the new nested repositories."""
    listed: set[str] = set()
    for prefix in ("", *(f"{each}/" for each in worktree.submodules)):
        repository = os.path.join(worktree.path, prefix)
        if os.path.exists(os.path.join(repository, ".git")):
            with trees.scratch_index() as empty:
                names = git.fields(repository, "ls-files", "-z", "--others", "--exclude-standard", env=empty)
            names += git.fields(repository, "ls-files", "-z", "--cached")
            listed.update(prefix + name for name in names)
    brought = {*worktree.included, *worktree.relative_dependencies(), *manifest.given}
    new = [path for path in listed - manifest.files.keys() if not ignored.is_certain_cache(path)]
    new = [path for path in new if brought.isdisjoint([path, *trees.parents_of(path)])]
    nested = [path for path in new if path.endswith("/") and path.rstrip("/") not in worktree.submodules]
    return sorted(path for path, _ in _statuses(worktree.path, new)), nested


def _deleted(worktree: Worktree, missing: set[str]) -> set[str]:
    """A file that a sparse checkout has put away is not deleted."""
    return missing - present.unwatched_paths(worktree.path) if missing else missing


def _revealed(worktree: Worktree, new_paths: list[str]) -> dict[str, Entry | None]:
    """Return the committed version of each new path that a sparse checkout had left out at the start."""
    if not new_paths or not worktree.sparse_tree or not git.resolve(worktree.root, worktree.start):
        return {}
    committed = trees.entries(worktree.root, worktree.start)
    hidden = committed.keys() - trees.entries(worktree.objects, worktree.sparse_tree).keys()
    return {path: committed[path] for path in new_paths if path in hidden and committed[path].mode != trees.SUBMODULE}


def _unchanged_in_lfs(worktree: Worktree, base: str, tree: str) -> dict[str, Entry | None]:
    """The pointers of LFS files that were touched, but still have the content that they name."""
    differences = trees.differences(worktree.objects, base, tree)
    pairs = {path: (old, new) for path, (old, new) in differences.items() if old and new}
    in_lfs = (
        git.fields(worktree.path, "check-attr", "-z", "--stdin", "filter", stdin=git.nul_separated(pairs))
        if pairs
        else []
    )
    unchanged: dict[str, Entry | None] = {}
    for path, value in zip(in_lfs[::3], in_lfs[2::3], strict=True):
        old, new = pairs[path]
        if value == "lfs" and present.is_lfs_pointer_to(*trees.read_blobs(worktree.objects, [old.blob, new.blob])):
            unchanged[path] = Entry(new.mode, old.blob)
    return unchanged


def _ignored_work(worktree: Worktree, manifest: Manifest, held: set[str]) -> list[str]:
    """The ignored paths in which the agent has made or changed something."""
    kinds = ignored.list_ignored(worktree.path, worktree.submodules)
    own = [path for path, kind in kinds.items() if kind is Kind.OTHER]
    own += [path for path in worktree.included if path not in kinds and not trees.is_under(path, kinds)]
    dependencies = [path for path, kind in kinds.items() if kind is Kind.DEPENDENCY]
    dependencies += worktree.relative_dependencies()
    found = []
    for path in own:
        files = (file for file in _files_under(worktree.path, path) if not trees.is_under(file, dependencies))
        statuses = _statuses(worktree.path, (file for file in files if file not in held))
        if any(_stamp(status) != manifest.given.get(file) for file, status in statuses):
            found.append(f"{path}/" if trees.is_real_folder(os.path.join(worktree.path, path)) else path)
    return found
