"""Finding out, again and again during a turn, which files of a checkout have changed since the last look."""

import os
import stat
import time
import unicodedata
from collections.abc import Sequence

from ..apply import edits
from ..git import git, ignore_rules, lfs, trees
from ..git.trees import Difference, TreeEntry
from ..worktree import ignored
from ..worktree.ignored import Kind

MAX_NEW_FILES = 20_000
MAX_NEW_BYTES = 200 * 2**20
_ATTEMPTS = 3

_Stamp = tuple[int, ...]


class FileWatch:
    """Knows each file's content, and stores that of a changed file in the repository `objects`. Its calls block.

    `rules` has the ignore rules for the checkout under the key "", and for each submodule under its path with a slash.
    They alone decide which new files count. A file that is in `entries` counts whatever they say.
    A file that nobody has touched since the time `known_since` is taken to be as `entries` has it.
    """

    def __init__(
        self, root: str, objects: str, rules: dict[str, str], entries: dict[str, TreeEntry], known_since: float
    ) -> None:
        self.rules = dict(rules)
        self.left_out: set[str] = set()  # New files that are past the limits.
        self._root = root
        self._objects = objects
        self._entries = {path: entry for path, entry in entries.items() if entry.mode != trees.SUBMODULE}
        self._known_since_ns = int(known_since * 10**9)
        self._stamps: dict[str, _Stamp] = {}
        self._modes: dict[str, int] = {}  # For the files that not everybody can read.
        self._new_files = 0
        self._new_bytes = 0
        self._rules_have_changed = False

    def look(self, within: Sequence[str] | None = None) -> dict[str, Difference]:
        """Return what has changed since the last look, in the whole checkout or only at or under some paths."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._look(within)
            except (git.GitError, FileNotFoundError):
                continue  # A program that is still running may have removed a file while it was being read.
        return self._look(within)

    def spelling_on_disk(self, path: str) -> str:
        """Return the path as the disk spells it, which differs only where the disk ignores letter case."""
        spelt = ""
        for part in path.split("/"):
            spelt = os.path.join(spelt, _name_on_disk(os.path.join(self._root, spelt), part))
        return spelt

    def private_files(self) -> dict[str, int]:
        """Return the permissions, at the last look, of the files that have fewer readers than a new file has."""
        if not self._modes:
            return {}
        usual_readers = edits.default_permissions() & (stat.S_IRGRP | stat.S_IROTH)
        return {path: stat.S_IMODE(mode) for path, mode in self._modes.items() if usual_readers & ~mode}

    def _look(self, within: Sequence[str] | None) -> dict[str, Difference]:
        began_ns = time.time_ns()
        listed = self._list(within)
        known = self._known(within)
        gone = []
        touched = {}
        for path in known:
            status = None
            if path in listed or self._is_still_there(path):
                status = self._status(path)
            if status is None:
                gone.append(path)
            elif self._may_have_changed(path, status):
                touched[path] = status
        new = [path for path in listed - self._entries.keys() - self.left_out if not ignored.is_certain_cache(path)]
        if any(map(ignore_rules.is_ignore_file, [*touched, *new])):
            self._rules_have_changed = True
        admitted = self._admit(new)
        stored = trees.store_files(self._objects, self._root, [*touched, *admitted])

        found = {path: Difference(self._entries.pop(path), None) for path in gone}
        for path, entry in stored.items():
            old = self._entries.get(path)
            if entry != old and not self._is_pointer_to(old, entry):
                found[path] = Difference(old, entry)
                self._entries[path] = entry
        for path, status in (touched | admitted).items():
            # A second write within the same tick of the clock would leave the stamp as it is.
            self._stamps[path] = _stamp(status) if _is_older(status, began_ns) else ()
        return found

    def _known(self, within: Sequence[str] | None) -> list[str]:
        if within is None:
            return list(self._entries)
        folders = tuple(f"{path}/" for path in within)
        return [path for path in self._entries if path in within or path.startswith(folders)]

    def _list(self, within: Sequence[str] | None) -> set[str]:
        listed: set[str] = set()
        for prefix, rules in self.rules.items():
            repository = os.path.join(self._root, prefix)
            inner = [path.removeprefix(prefix) for path in within or () if path.startswith(prefix)]
            is_wanted = within is None or bool(inner)
            if is_wanted and os.path.exists(os.path.join(repository, ".git")):
                listed.update(prefix + path for path in ignore_rules.files_not_ignored(repository, rules, inner))
        return listed

    def _is_still_there(self, path: str) -> bool:
        """Say whether a known file that git did not list exists under exactly this name, and not behind a link."""
        if not os.path.lexists(os.path.join(self._root, path)):
            return False
        if not all(trees.is_real_folder(os.path.join(self._root, each)) for each in trees.parents_of(path)):
            return False
        return self.spelling_on_disk(path) == path

    def _status(self, path: str) -> os.stat_result | None:
        """Return the status of a file or a link, and None for anything else."""
        try:
            status = os.lstat(f"{self._root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IROTH:
            self._modes[path] = status.st_mode
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return status
        return None

    def _may_have_changed(self, path: str, status: os.stat_result) -> bool:
        stamp = self._stamps.get(path)
        if stamp is None and _is_older(status, self._known_since_ns):
            self._stamps[path] = _stamp(status)
            return False
        return stamp != _stamp(status)

    def _admit(self, paths: list[str]) -> dict[str, os.stat_result]:
        """Return those of the new files that are to be recorded: no dependencies, and the smallest first."""
        statuses = {path: self._status(path) for path in paths}
        new = {path: status for path, status in statuses.items() if status}
        ignored_now: dict[str, Kind] = {}
        if new and self._rules_have_changed:
            submodules = [prefix.removesuffix("/") for prefix in self.rules if prefix]
            ignored_now = ignored.list_ignored(self._root, submodules)
        # What the agent installs is not its work, even in a project that gets its first ignore rule in this turn.
        installed = {path for path, kind in ignored_now.items() if kind in (Kind.DEPENDENCY, Kind.CACHE)}
        self.rules[""] += "".join(rule for rule in map(ignore_rules.rule_for, installed) if rule not in self.rules[""])

        def least_wanted_last(path: str) -> tuple[bool, int]:
            return not ignored_now.keys().isdisjoint([path, *trees.parents_of(path)]), new[path].st_size

        admitted = {}
        for path in sorted(new, key=least_wanted_last):
            if not installed.isdisjoint([path, *trees.parents_of(path)]):
                continue
            size = new[path].st_size
            if self._new_files >= MAX_NEW_FILES or self._new_bytes + size > MAX_NEW_BYTES:
                self.left_out.add(path)
            else:
                admitted[path] = new[path]
                self._new_files += 1
                self._new_bytes += size
        return admitted

    def _is_pointer_to(self, old: TreeEntry | None, new: TreeEntry) -> bool:
        """Say whether this is a file of Git LFS that was touched, and still has the content that its pointer names."""
        if old is None or old.mode != new.mode or not self._uses_lfs():
            return False
        if int(git.git(self._objects, "cat-file", "-s", old.blob)) > lfs.MAX_POINTER_BYTES:
            return False
        return lfs.is_pointer_to(*trees.read_blobs(self._objects, [old.blob, new.blob]))

    def _uses_lfs(self) -> bool:
        try:
            with open(os.path.join(self._root, ".gitattributes"), "rb") as attributes:
                return b"filter=lfs" in attributes.read()
        except OSError:
            return False


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _is_older(status: os.stat_result, moment_ns: int) -> bool:
    """Say whether the file was surely last changed before that moment. Some disks keep only whole seconds."""
    clock_tick_ns = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
    return status.st_ctime_ns < moment_ns - clock_tick_ns


def _name_on_disk(folder: str, name: str) -> str:
    if not os.path.lexists(os.path.join(folder, name)):
        return name
    try:
        names = [unicodedata.normalize("NFC", each) for each in os.listdir(folder)]
    except OSError:
        return name
    composed = unicodedata.normalize("NFC", name)
    if composed in names:
        return name
    return next((each for each in names if each.casefold() == composed.casefold()), name)
