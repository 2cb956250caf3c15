"""Finding what has changed in a worktree, by our own list of its files and never by the agent's index."""

import os
import stat
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ...model.errors import AgentShellError
from ...system.stored_json import DamagedRecord, JsonFormat
from ..git import checkouts, git, git_paths, lfs, object_store, project_identity, spelling, trees
from ..git.trees import TreeEntry
from . import ignored, private_git
from .ignored import Kind
from .relocation import Relocation
from .stamps import ALWAYS_READ, stamp
from .worktrees import MANIFEST, Worktree

_IGNORE_FILE = ".gitignore"


class Manifest(Struct):
    """Lists what a worktree held when it was ready for its agent."""

    files: dict[str, str]  # The files of its base, each with its stamp.
    given: dict[str, str]  # The ignored files that it was given, each with its stamp.
    given_paths: list[str] = []  # The files and folders that it was given. Nothing in them enters a snapshot.
    spelled: dict[str, str] = {}  # The files of its base that a disk which ignores case has under another spelling.


FORMAT = JsonFormat("manifest", f"worktrees/*/{MANIFEST}", Manifest)


class WorktreeTrees(NamedTuple):
    """Holds a worktree's content, as trees in the object store."""

    base: str  # The worktree's, plus any files that a sparse checkout has revealed since.
    tree: str
    not_held: list[str]  # What the agent made that a tree cannot hold.


def _statuses(folder: str, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the status of each path that is still a file or a link, and is not behind a link."""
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
    """Yield the files at or under a path, without caches and dependencies."""
    if not trees.is_real_folder(os.path.join(folder, path)):
        yield path
        return
    for name in os.listdir(os.path.join(folder, path)):
        if not ignored.is_certain_cache(name) and name != "node_modules":
            yield from _files_under(folder, f"{path}/{name}")


# Writing the manifest.


def record(worktree: Worktree, given: Iterable[str], dependencies: Iterable[str] = ()) -> None:
    """Note the worktree's base as it is on disk now, with the ignored paths and the dependencies that it was given."""
    listed = trees.entries(worktree.objects, worktree.base)
    _repoint_links(worktree, [path for path, entry in listed.items() if entry.mode == trees.LINK])
    now = time.time_ns()
    files = {}
    for path, status in _statuses(worktree.path, listed):
        files[path] = _trusted_stamp(status, now)
    manifest = Manifest(files, {}, list(dependencies), spelling.other_spellings(worktree.path, files))
    _add_given(worktree, manifest, given)
    FORMAT.write(worktree.own_folder / MANIFEST, manifest)


def _trusted_stamp(status: os.stat_result, now_ns: int) -> str:
    """Return a file's stamp, unless it is so new that a write within the same tick of the clock would not show."""
    clock_tick_ns = 10_000_000
    if status.st_ctime_ns % 10**9 == 0:  # This file system counts whole seconds, or even pairs of them.
        clock_tick_ns = 2 * 10**9
    if now_ns - status.st_ctime_ns > clock_tick_ns:
        return stamp(status)
    return ALWAYS_READ


def _repoint_links(worktree: Worktree, links: list[str]) -> None:
    """Make the links that lead into the user's checkout lead into the worktree."""
    relocation = Relocation(worktree.moves)
    for path in links:
        full = os.path.join(worktree.path, path)
        if not os.path.islink(full) or trees.is_under(os.readlink(full), [worktree.path]):
            continue
        target = relocation.path(os.readlink(full))
        if target != os.readlink(full):
            os.unlink(full)
            os.symlink(target, full)


def _add_given(worktree: Worktree, manifest: Manifest, given: Iterable[str]) -> None:
    for path in given:
        manifest.given_paths.append(path)
        for file, status in _statuses(worktree.path, _files_under(worktree.path, path)):
            manifest.given[file] = stamp(status)


def extend(worktree: Worktree, *, given: Iterable[str] = (), always_read: Iterable[str] = ()) -> None:
    """Add to the manifest. The files in `always_read` enter every snapshot, also where git ignores them."""
    manifest = load(worktree)
    _add_given(worktree, manifest, given)
    manifest.files |= dict.fromkeys(always_read, ALWAYS_READ)
    FORMAT.write(worktree.own_folder / MANIFEST, manifest)


def load(worktree: Worktree) -> Manifest:
    """Return the worktree's manifest."""
    manifest = FORMAT.read(worktree.own_folder / MANIFEST)
    if manifest is None:
        raise DamagedRecord(worktree.own_folder / MANIFEST)
    return manifest


# Reading the worktree.


def read(worktree: Worktree, *, naming_the_rest: bool = True) -> WorktreeTrees:
    """Write the worktree's present content into the object store, and return its trees."""
    require_readable(worktree)
    folder = worktree.path
    objects = worktree.objects
    manifest = load(worktree)
    try:
        stamps = _present_stamps(worktree, manifest)
        touched = [path for path in stamps if stamps[path] != manifest.files[path]]
        missing = manifest.files.keys() - stamps.keys()
        new_paths, nested = _new_paths(worktree, manifest)
        if any(os.path.basename(path) == _IGNORE_FILE for path in (*touched, *missing, *new_paths)):
            new_paths = _without_uncovered_supplies(worktree, new_paths)
        stored = trees.store_files(objects, folder, touched + new_paths, Relocation({folder: worktree.root}).path)
        not_held = nested + [path for path in touched + new_paths if path not in stored]
        if naming_the_rest:
            not_held += _ignored_work(worktree, manifest, held=stamps.keys() | stored.keys())
    except OSError as error:
        raise AgentShellError(f"Cannot read {error.filename}: {error.strerror}.") from None
    base = trees.edited(objects, worktree.base, _revealed(worktree, new_paths))
    if base != worktree.base:
        object_store.copy_in(worktree.root, objects, base)
    deletions: dict[str, TreeEntry | None] = dict.fromkeys(_deleted(worktree, missing))
    tree = trees.edited(objects, base, deletions | stored)
    tree = trees.edited(objects, tree, _unchanged_in_lfs(worktree, base, tree))
    return WorktreeTrees(base, tree, sorted(set(not_held)))


def require_readable(worktree: Worktree) -> None:
    """Raise a plain error if git cannot work in the worktree, so that no work there could be recorded."""
    if not worktree.has_folder():
        raise AgentShellError(f"The worktree {worktree.path} is gone, or has lost its .git file.")
    if not git_paths.is_known_to_git(worktree.path):
        project_identity.require_present(worktree.root)
        raise AgentShellError(
            f"The repository at {worktree.root} does not know the worktree {worktree.path} any more. "
            "If it has moved, run this command where it is now. "
            "If you have cloned it anew, apply this session's work and start a new session."
        )


def _present_stamps(worktree: Worktree, manifest: Manifest) -> dict[str, str]:
    """Return the stamps of the base's files that are still there, and still spelled as they were."""
    spelled = spelling.other_spellings(worktree.path, manifest.files)
    paths = [path for path in manifest.files if spelled.get(path) in (None, manifest.spelled.get(path))]
    return {path: stamp(status) for path, status in _statuses(worktree.path, paths)}


def _new_paths(worktree: Worktree, manifest: Manifest) -> tuple[list[str], list[str]]:
    """Return the new files that are not ignored or were added by force, and the new nested repositories."""
    listed = set(private_git.staged_paths(worktree))
    for prefix in ("", *(f"{each}/" for each in worktree.submodules)):
        repository = os.path.join(worktree.path, prefix)
        if os.path.exists(os.path.join(repository, ".git")):
            with trees.scratch_index() as empty:
                names = git.fields(repository, "ls-files", "-z", "--others", "--exclude-standard", env=empty)
            names += git.fields(repository, "ls-files", "-z", "--cached")
            listed.update(prefix + name for name in names)
    known = {*manifest.files, *manifest.spelled.values()}
    given = {*worktree.included, *worktree.relative_dependencies(), *manifest.given, *manifest.given_paths}
    new = [path for path in listed - known if not ignored.is_certain_cache(path)]
    new = [path for path in new if given.isdisjoint([path, *trees.parents_of(path)])]
    nested = [path for path in new if path.endswith("/") and path.rstrip("/") not in worktree.submodules]
    stale_names = spelling.other_spellings(worktree.path, new)  # The index can still have a file's old name.
    return sorted(path for path, _ in _statuses(worktree.path, new) if path not in stale_names), nested


def _without_uncovered_supplies(worktree: Worktree, new_paths: list[str]) -> list[str]:
    """Leave out the dependencies and caches that were ignored at the start, whatever .gitignore says now."""
    kinds: dict[str, Kind] = {}

    def is_supply(path: str) -> bool:
        if path not in kinds:
            kinds[path] = ignored.kind_of(worktree.path, path)
        return kinds[path] in (Kind.DEPENDENCY, Kind.CACHE)

    supplies = [path for path in new_paths if any(map(is_supply, [*trees.parents_of(path), path]))]
    if not supplies:
        return new_paths
    uncovered = _ignored_in_base(worktree, supplies)
    return [path for path in new_paths if path not in uncovered]


def _ignored_in_base(worktree: Worktree, paths: list[str]) -> set[str]:
    """Return those of the paths that the .gitignore files of the worktree's base ignore."""
    listed = trees.entries(worktree.objects, worktree.base)
    rules = {path: entry.blob for path, entry in listed.items() if os.path.basename(path) == _IGNORE_FILE}
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        for path, content in zip(rules, trees.read_blobs(worktree.objects, list(rules.values())), strict=True):
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        env = {"GIT_DIR": os.path.join(worktree.objects, ".git"), "GIT_WORK_TREE": folder, "GIT_LITERAL_PATHSPECS": "0"}
        asked = git.nul_separated(f"./{path}" for path in paths)
        answer = git.run(folder, "check-ignore", "--no-index", "-z", "--stdin", env=env, stdin=asked).stdout
    return {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")}


def _deleted(worktree: Worktree, missing: set[str]) -> set[str]:
    """Return the missing files, except those that a sparse checkout has hidden."""
    if not missing:
        return missing
    return missing - checkouts.unwatched_paths(worktree.path)


def _revealed(worktree: Worktree, new_paths: list[str]) -> dict[str, TreeEntry | None]:
    """Return the committed version of each new path that a sparse checkout had left out at the start."""
    if not new_paths or not worktree.sparse_tree or not git.resolve(worktree.root, worktree.start):
        return {}
    committed = trees.entries(worktree.root, worktree.start)
    hidden = committed.keys() - trees.entries(worktree.objects, worktree.sparse_tree).keys()
    return {path: committed[path] for path in new_paths if path in hidden and committed[path].mode != trees.SUBMODULE}


def _unchanged_in_lfs(worktree: Worktree, base: str, tree: str) -> dict[str, TreeEntry | None]:
    """Return the pointers of LFS files that were touched, but still have the content that they name."""
    differences = trees.differences(worktree.objects, base, tree)
    pairs = {path: (old, new) for path, (old, new) in differences.items() if old and new}
    if not pairs:
        return {}
    filters = git.fields(worktree.path, "check-attr", "-z", "--stdin", "filter", stdin=git.nul_separated(pairs))
    unchanged: dict[str, TreeEntry | None] = {}
    for path, value in zip(filters[::3], filters[2::3], strict=True):
        old, new = pairs[path]
        if value == "lfs" and lfs.is_pointer_to(*trees.read_blobs(worktree.objects, [old.blob, new.blob])):
            unchanged[path] = TreeEntry(new.mode, old.blob)
    return unchanged


def _ignored_work(worktree: Worktree, manifest: Manifest, held: Collection[str]) -> list[str]:
    """Return the ignored or given paths in which the agent has made or changed something."""
    kinds = ignored.list_ignored(worktree.path, worktree.submodules)
    own = [path for path, kind in kinds.items() if kind is Kind.OTHER]
    own += [path for path in worktree.included if path not in kinds and not trees.is_under(path, kinds)]
    dependencies = [path for path, kind in kinds.items() if kind is Kind.DEPENDENCY]
    dependencies += worktree.relative_dependencies()
    found = []
    for path in own:
        files = (file for file in _files_under(worktree.path, path) if not trees.is_under(file, dependencies))
        statuses = _statuses(worktree.path, (file for file in files if file not in held))
        if any(stamp(status) != manifest.given.get(file) for file, status in statuses):
            if trees.is_real_folder(os.path.join(worktree.path, path)):
                path += "/"
            found.append(path)
    return found
