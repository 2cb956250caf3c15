"""Keeping what the base's run has built, so that each candidate starts from that and from nothing else."""

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from ...workspace.git import trees
from ...workspace.worktree import ignored
from ...workspace.worktree.worktrees import delete_folder

# With these, a runner picks or orders tests by the outcome of the last run.
_MEMORIES_OF_RESULTS = {".pytest_cache", ".testmondata", ".hypothesis", ".coverage", ".nyc_output"}
_CACHE_FOLDERS = {".cache", ".vite", ".vitest"}


class Stamp(NamedTuple):
    """What tells one version of a file from another. A folder has only its mode."""

    mode: int
    size: int = 0
    modified: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_mode, status.st_size, status.st_mtime_ns)


def scan(folder: str) -> dict[str, Stamp]:
    """Return the stamp of everything in a folder but git's own files, by relative path, with parents first."""
    stamps = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with contextlib.suppress(PermissionError), os.scandir(os.path.join(folder, prefix)) as listing:
            for entry in listing:
                if entry.name == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    stamps[prefix + entry.name] = Stamp(stat.S_IFDIR)
                    waiting.append(f"{prefix}{entry.name}/")
                else:
                    stamps[prefix + entry.name] = stamp_of(entry.stat(follow_symlinks=False))
    return stamps


class WarmBuild:
    """The files of a worktree that git does not hold: its dependencies, and later what the base's run has built.

    Copies of the built files lie in `shelf`. Dependencies can be very large, so of them only stamps are kept.
    """

    def __init__(self, folder: str, shelf: Path, sources: Collection[str]) -> None:
        self._folder = folder
        self._shelf = shelf
        self._expected = self._scan_beside(sources)
        self._shelved: set[str] = set()
        self.outputs: set[str] = set()  # What the base's run has added.

    def _scan_beside(self, sources: Collection[str]) -> dict[str, Stamp]:
        """Return the stamps of all that is no source file, and no folder that holds one."""
        source_folders = {parent for path in sources for parent in trees.parents_of(path)}
        stamps = scan(self._folder)
        return {path: stamp for path, stamp in stamps.items() if path not in sources and path not in source_folders}

    def keep_outputs(self, sources: Collection[str], is_output: Callable[[str], bool]) -> None:
        """Make the present state the one to come back to. A new file is kept only if `is_output` says so."""
        expected = {}
        for path, stamp in self._scan_beside(sources).items():
            is_new = path not in self._expected
            is_unwanted = is_new and not (is_output(path) and _MEMORIES_OF_RESULTS.isdisjoint(path.split("/")))
            if is_unwanted or stat.S_ISSOCK(stamp.mode) or stat.S_ISFIFO(stamp.mode):
                continue
            expected[path] = stamp
            if is_new:
                self.outputs.add(path)
            if not stamp.is_folder and stamp != self._expected.get(path):
                _copy(Path(self._folder, path), self._shelf / path)
                self._shelved.add(path)
        self._expected = expected

    def forget_outputs(self) -> None:
        """Let every later run build from cold."""
        for path in self.outputs:
            self._expected.pop(path, None)
        self.outputs = set()

    def restore(self, sources: Collection[str]) -> bool:
        """Bring back the kept state, leaving `sources` alone. Return False if a run has changed a dependency."""
        present = self._scan_beside(sources)
        unexpected = {path: stamp for path, stamp in present.items() if stamp != self._expected.get(path)}
        for path, stamp in unexpected.items():
            _remove(Path(self._folder, path), stamp)

        for path, stamp in list(self._expected.items()):
            is_intact = path in present and path not in unexpected
            if is_intact and unexpected:
                is_intact = unexpected.keys().isdisjoint(trees.parents_of(path))
            if is_intact or any(each in sources for each in [path, *trees.parents_of(path)]):
                continue
            if stamp.is_folder:
                os.makedirs(Path(self._folder, path), exist_ok=True)
            elif path in self._shelved:
                _copy(self._shelf / path, Path(self._folder, path))
            elif ignored.is_certain_cache(path) or not _CACHE_FOLDERS.isdisjoint(path.split("/")):
                del self._expected[path]
            else:
                return False
        return True


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _remove(path: Path, stamp: Stamp) -> None:
    if stamp.is_folder:
        delete_folder(path)
    else:
        path.unlink(missing_ok=True)
