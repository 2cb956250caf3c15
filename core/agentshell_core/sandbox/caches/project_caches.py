"""This module keeps a project's caches in the data folder, and points tools at them.

Agents share one set and checks another. A set is filled once, before any confined program has had it, and we never
write into it afterwards. When the user's lock files change, or a week has passed, a new set takes its place.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ...agents.home_files import HomeFiles
from ...model import caller
from ...model.config import Config
from ...system import places
from ...system.file_locks import file_lock
from ...system.files import is_repository
from ...workspace.git import git
from ..confinement import is_within
from .mirroring import mirror, package_name
from .tools import ToolCache, shared_cargo_folders, tool_caches

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...workspace.worktree.worktrees import Worktree

_DAY = 24 * 3600
_LOCK_FILES = ("uv.lock", "requirements.txt", "package-lock.json", "pnpm-lock.yaml", "Cargo.lock", "go.sum")
_NPM_CREDENTIAL = re.compile(rb"_auth|_password|^\s*key\s*=|://[^/\s]*@", re.IGNORECASE)
_NPM_PROXY = re.compile(rb"\s*(https-)?proxy\s*=", re.IGNORECASE)  # Nothing installs without it, password and all.
_PNPM_STORE = re.compile(rb'^(\s*"?storeDir"?: *)["\']?.*/(v\d+)["\']?(,?)$', re.MULTILINE)
# After each install, pyenv's pip renews the user's shims, and exits with 1 if they are read-only. This hook stops that.
_PYENV_HOOK = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"


class ProjectCaches:
    """This is one set of caches for the user's checkout at `root`. Making the object touches nothing."""

    def __init__(self, root: str, users: Literal["agents", "checks"], config: Config, data: Path) -> None:
        self._root = root
        self._env = caller.variables()
        self._family = f"{_digest(root)}-{users}"
        self._data = data
        self.folder = places.working_folder(data) / "caches" / f"{self._family}-{_digest(self._what_outdates_it())}"

        # A cache that the user has made writable is used as it is.
        writable = [caller.absolute(folder) for folder in config.in_sandbox.writable]
        self._caches: dict[str, ToolCache] = {}
        for cache in tool_caches(self._env):
            if not any(is_within(cache.source, folder) for folder in writable):
                self._caches[cache.name] = cache

    @classmethod
    def of_worktree(cls, worktree: "Worktree", config: Config, data: Path) -> "ProjectCaches":
        """Return the set for the programs in a worktree.

        An agent in a sealed one has a set of its own, which goes with it. The shared set holds what others have built.
        """
        if worktree.state == "temporary":
            return cls(worktree.root, "checks", config, data)
        caches = cls(worktree.root, "agents", config, data)
        if worktree.seal:
            caches.folder = worktree.own_folder / ".caches"
        return caches

    @property
    def npm_settings(self) -> Path:
        """The user's ~/.npmrc without its credentials."""
        return self.folder / "npmrc"

    def _what_outdates_it(self) -> list[object]:
        facts: list[object] = [time.time() // (7 * _DAY), self._env.get("HOME")]
        for name in _LOCK_FILES:
            with contextlib.suppress(OSError):
                facts.append(os.stat(os.path.join(self._root, name)).st_mtime_ns)
        return facts

    def variables(self) -> dict[str, str]:
        """Return the environment variables that make tools use these caches."""
        variables: dict[str, str] = {}
        for cache in self._caches.values():
            variables |= dict.fromkeys(cache.variables, str(self.folder / cache.name))
        # Installed files are to be copies. A hard link would let one candidate's edit reach another's files.
        variables["UV_LINK_MODE"] = "copy"
        variables["pnpm_config_package_import_method"] = "clone-or-copy"
        if self._may_use_pnpm():
            variables["npm_config_package_import_method"] = "clone-or-copy"
        else:
            variables.pop("npm_config_store_dir", None)  # npm warns about each setting that it does not know.
        if "go/pkg/mod" in self._caches:  # Go keeps what it knows of checksums in the first folder of this list.
            users_path = self._env.get("GOPATH") or caller.expand_user("~/go")
            variables["GOPATH"] = os.pathsep.join([str(self.folder / "go"), users_path])
        if "pyenv" in self._env.get("PATH", ""):
            hook_folders = [str(self.folder / "pyenv"), self._env.get("PYENV_HOOK_PATH")]
            variables["PYENV_HOOK_PATH"] = os.pathsep.join(filter(None, hook_folders))
        if "maven" in self._caches:
            setting = f"-Dmaven.repo.local={self.folder / 'maven'}"
            variables["MAVEN_OPTS"] = f"{self._env.get('MAVEN_OPTS', '')} {setting}".strip()
        return variables

    def build_variables(self, checkout: str) -> dict[str, str]:
        """Return the variables that give a checkout a build folder here, if the user's own lies outside the project."""
        folder = self.folder / "cargo-target" / _digest(checkout)
        return dict.fromkeys(shared_cargo_folders(checkout, self._env), str(folder))

    def _has(self, name: str) -> bool:
        return os.path.exists(os.path.join(self._root, name))

    def _may_use_pnpm(self) -> bool:
        if self._has("pnpm-lock.yaml") or self._has("pnpm-workspace.yaml"):
            return True
        return not self._has("package-lock.json") and bool(shutil.which("pnpm", path=caller.search_path(self._env)))

    def ensure(self) -> None:
        """Make and fill the folder, unless it is there. This blocks."""
        if not self.folder.exists():
            places.make_working_folder(self._data)
            self.folder.parent.mkdir(exist_ok=True)
            with file_lock(self.folder.with_name(f"{self._family}.lock")):
                if not self.folder.exists():
                    self._fill()
            remove_unused(self._data, days=1, root=self._root)
        os.utime(self.folder)

    def _fill(self) -> None:
        draft = self.folder.with_name(f"{self._family}-draft")
        _delete(draft)
        draft.mkdir()
        present = [cache for cache in self._caches.values() if os.path.isdir(cache.source)]
        names = set()
        packages = set()
        if present:
            files = _files_in(self._root)
            packages = _python_packages_of(self._root, files)
            names = set(map(os.path.basename, files))
        for cache in present:
            if cache.telltales is None or names.intersection(cache.telltales):
                mirror(cache, str(draft / cache.name), packages)
        with contextlib.suppress(OSError):
            settings = Path(caller.expand_user("~/.npmrc")).read_bytes().splitlines(keepends=True)
            harmless = [line for line in settings if _NPM_PROXY.match(line) or not _NPM_CREDENTIAL.search(line)]
            (draft / self.npm_settings.name).write_bytes(b"".join(harmless))
        (draft / "pyenv/exec").mkdir(parents=True)
        (draft / "pyenv/exec/keep-shims.bash").write_text(_PYENV_HOOK)
        draft.rename(self.folder)

    def adopt_node_modules(self, checkout: str) -> None:
        """Tell pnpm that a worktree's node_modules came from our store. It refuses to add to those of another."""
        # A session in the user's own files starts faster without this.
        from ...workspace.worktree import worktrees

        folders = {"node_modules"}
        worktree = worktrees.find(checkout)
        if worktree:
            folders.update(worktree.relative_dependencies())
        for folder in folders:
            self._adopt(os.path.join(os.path.realpath(checkout), folder, ".modules.yaml"))

    def _adopt(self, record: str) -> None:
        if "pnpm-store" not in self._caches or os.path.realpath(record) != record or not os.path.isfile(record):
            return
        store = os.fsencode(self.folder / "pnpm-store")

        def with_our_store(setting: re.Match[bytes]) -> bytes:
            return b'%s"%s/%s"%s' % (setting[1], store, setting[2], setting[3])

        with contextlib.suppress(OSError):
            earlier = Path(record).read_bytes()
            text = _PNPM_STORE.sub(with_our_store, earlier)
            if text != earlier:
                os.unlink(record)  # It may be a hard link to the user's file.
                with open(record, "xb") as file:
                    file.write(text)


def remove_unused(data: Path, *, days: float, root: str | None = None) -> None:
    """Delete the sets of caches that no program has been started with for this long: one checkout's, or all."""
    prefix = _digest(root) if root else ""
    folders = [folder for place in places.data_and_annex(data) for folder in place.glob(f"caches/{prefix}*/")]
    for folder in folders:
        with contextlib.suppress(OSError):
            if folder.stat().st_mtime < time.time() - days * _DAY:
                _delete(folder)


def variables_for_cli(variables: Mapping[str, str], files: HomeFiles) -> dict[str, str]:
    """Return these variables, but none that would move a folder which an agent's CLI keeps among the user's caches."""
    users_caches = caller.variables().get("XDG_CACHE_HOME") or caller.expand_user("~/.cache")
    own_folders = (*files.writable, *files.private, *files.settings_folders)
    kept = dict(variables)
    cache_folders = (users_caches, caller.expand_user("~/Library/Caches"))
    if any(is_within(str(folder), place) for folder in own_folders for place in cache_folders):
        kept.pop("XDG_CACHE_HOME", None)
    return kept


def _delete(folder: Path) -> None:
    if folder.exists():
        # A session in the user's own files starts faster without this.
        from ...workspace.worktree.worktrees import delete_folder

        delete_folder(folder)


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:10]


def _files_in(root: str) -> set[str]:
    """Return the paths of the project's top files, and of its tracked files at any depth."""
    paths = set(os.listdir(root))
    if is_repository(Path(root)):
        paths.update(git.fields(root, "ls-files", "-z"))
    return paths


def _python_packages_of(root: str, files: set[str]) -> set[str]:
    """Return the words that may name a package in the lists of Python packages among a project's files."""
    words: set[str] = set()
    for path in files:
        if os.path.basename(path) not in ("uv.lock", "pyproject.toml", "requirements.txt"):
            continue
        if os.path.isfile(os.path.join(root, path)):
            with contextlib.suppress(OSError):
                text = Path(root, path).read_text(errors="replace")
                words.update(re.findall(r'(?:^|")([\w.-]+)', text, re.MULTILINE))
    return set(map(package_name, words))
