"""Finding and carrying the files of a worktree that its snapshot does not hold, and that nothing can make again.

These are the ignored files that the agent or the user wrote there, and nested repositories. What the worktree was
given, caches and a compiler's products are not among them. In doubt, a file counts as somebody's own.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..git import trees
from . import ignored
from .ignored import Kind
from .stamps import stamp
from .worktrees import Worktree

# A larger change to one folder of dependencies is an installation, which can be repeated.
MAX_CHANGED_DEPENDENCY_FILES = 2000
MAX_CHANGED_DEPENDENCY_BYTES = 20 * 2**20

_TOOL_FOLDERS = {
    *(".cache", ".parcel-cache", ".sass-cache", ".vite", ".turbo", ".gradle", ".tox", ".nox", ".hypothesis", ".direnv"),
    *(".next", ".nuxt", ".svelte-kit", ".angular", ".nyc_output", ".terraform", "CMakeFiles"),
}
_CACHE_MARK = "CACHEDIR.TAG"
_COMPILED_SUFFIXES = (".o", ".a", ".class", ".pyc", ".pyo", ".rlib", ".rmeta", ".beam", ".tsbuildinfo", ".eslintcache")


@dataclass
class OwnOutput:
    """Paths are relative to the worktree."""

    files: list[str] = field(default_factory=list)
    in_dependencies: list[str] = field(default_factory=list)  # Small changes to dependencies, such as a patched file.
    installations: list[str] = field(default_factory=list)  # The dependencies that have changed too much to be kept.


def find(worktree: Worktree, held: Collection[str], given: Mapping[str, str]) -> OwnOutput:
    """List the worktree's own output. `held` are the paths of its snapshot, and `given` its manifest's stamps."""
    found = OwnOutput()
    planned = set(worktree.relative_dependencies())
    folders_with_held_files = {parent for path in held for parent in trees.parents_of(path)}
    submodule_repositories = {f"{each}/.git" for each in worktree.submodules}
    waiting = [name for name in os.listdir(worktree.path) if name != ".git"]
    while waiting:
        path = waiting.pop()
        if path in held:
            continue
        full = os.path.join(worktree.path, path)
        status = os.lstat(full)
        is_folder = stat.S_ISDIR(status.st_mode)
        if is_folder and path in folders_with_held_files:
            waiting += [f"{path}/{name}" for name in os.listdir(full)]
        elif is_folder and os.path.basename(path) == ".git":
            if path not in submodule_repositories or _has_own_commits(full):
                found.files += [file for file, _ in _walk(worktree.path, path, with_caches=True)]
        elif path in planned or (is_folder and ignored.kind_of(worktree.path, path) is Kind.DEPENDENCY):
            _add_changes_to_dependency(worktree, path, found)
        elif _is_made_by_a_tool(full) or given.get(path) == stamp(status):
            continue
        elif is_folder:
            waiting += [f"{path}/{name}" for name in _names_worth_a_look(full)]
        elif _can_be_carried(status):
            found.files.append(path)
    return found


def _can_be_carried(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _is_made_by_a_tool(path: str) -> bool:
    name = os.path.basename(path)
    return name in _TOOL_FOLDERS or ignored.is_certain_cache(name) or name.endswith(_COMPILED_SUFFIXES)


def _names_worth_a_look(folder: str) -> list[str]:
    """List a folder. Of one that its tool has marked as a cache, only the files that lie directly in it count."""
    names = os.listdir(folder)
    if _CACHE_MARK not in names:
        return names
    visible = [name for name in names if name != _CACHE_MARK and not name.startswith(".")]
    return [name for name in visible if not os.path.isdir(os.path.join(folder, name))]


def _has_own_commits(git_folder: str) -> bool:
    """Say whether a submodule's repository, which borrows the user's objects, has any of its own."""
    objects = Path(git_folder, "objects")
    return any(objects.glob("??/*")) or any(objects.glob("pack/*"))


def _walk(checkout: str, path: str, *, with_caches: bool) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files, links and empty folders at or under a path. A repository needs its empty folders."""
    waiting = [path]
    while waiting:
        path = waiting.pop()
        full = os.path.join(checkout, path)
        if not with_caches and _is_made_by_a_tool(full):
            continue
        status = os.lstat(full)
        if stat.S_ISDIR(status.st_mode):
            names = os.listdir(full)
            waiting += [f"{path}/{name}" for name in names]
            if with_caches and not names:
                yield path, status
        elif _can_be_carried(status):
            yield path, status


def _add_changes_to_dependency(worktree: Worktree, dependency: str, found: OwnOutput) -> None:
    changed = []
    total_bytes = 0
    for path, status in _walk(worktree.path, dependency, with_caches=False):
        if status.st_ctime_ns > worktree.supplied_ns:
            changed.append(path)
            total_bytes += status.st_size
        if len(changed) > MAX_CHANGED_DEPENDENCY_FILES or total_bytes > MAX_CHANGED_DEPENDENCY_BYTES:
            found.installations.append(dependency)
            return
    found.in_dependencies += changed


def files_in(folder: Path) -> list[str]:
    """List the files, links and empty folders under a folder, which need not exist."""
    if not folder.is_dir():
        return []
    return [path for name in os.listdir(folder) for path, _ in _walk(str(folder), name, with_caches=True)]


def carry(source: str | Path, target: str | Path, paths: Iterable[str], *, as_links: bool = True) -> None:
    """Put these files of one folder into another, in place of whatever is there. It never writes through a link.

    With `as_links` they become hard links where the disk has them, which costs no space. The source should then go.
    """
    for path in paths:
        source_file = Path(source, path)
        target_file = Path(target, path)
        is_folder = trees.is_real_folder(source_file)
        if is_folder and target_file.is_dir():
            continue
        trees.make_room(target, path)
        if is_folder:
            target_file.mkdir()
        elif source_file.is_symlink():
            target_file.symlink_to(os.readlink(source_file))
        elif not (as_links and _try_to_link(source_file, target_file)):
            shutil.copy2(source_file, target_file)


def _try_to_link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError:
        return False
    return True
