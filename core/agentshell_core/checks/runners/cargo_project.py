"""Finds the files behind the names that cargo prints."""

import os
import re
import tomllib
from functools import cached_property
from typing import Any

from .base import CheckRun


class CargoProject:
    """The cargo packages in a worktree. The paths that it returns are relative to the worktree's root."""

    def __init__(self, run: CheckRun) -> None:
        self._run = run

    @cached_property
    def manifests(self) -> dict[str, dict[str, Any]]:
        """Return the content of each `Cargo.toml`, by the full path of its folder. A broken one is empty."""
        manifests = {}
        for folder in self._run.folders_with("Cargo.toml"):
            try:
                manifests[folder] = tomllib.loads(self._run.read_text(f"{folder}/Cargo.toml"))
            except tomllib.TOMLDecodeError:
                manifests[folder] = {}
        return manifests

    def folder_of(self, crate: str) -> str | None:
        """Return the full path of the package that has this name, or whose library has."""
        for folder, manifest in self.manifests.items():
            for table in (manifest.get("package"), manifest.get("lib")):
                if isinstance(table, dict) and _as_crate(table.get("name")) == _as_crate(crate):
                    return folder
        return None

    def find_source(self, path: str, crate: str) -> str:
        """Return the file for a path that cargo gave relative to a package or to its workspace."""
        for folder in (self.folder_of(crate), self._run.cwd, *self.manifests):
            if folder and os.path.isfile(os.path.join(folder, path)):
                return self._run.relative_path(os.path.join(folder, path)) or path
        return path

    def find_target(self, source: str, binary: str) -> str:
        """Return the root file of a test binary. Cargo gives it relative to a package that it does not name."""
        # Beside the binary is a list of its sources, relative to the workspace. The root file comes first.
        for folder in (self._run.cwd, *self.manifests):
            dependencies = self._run.read_text(os.path.join(folder, f"{binary}.d"))
            first_source = re.search(r"\.d: ((?:\\ |\S)+)", dependencies)
            if first_source is None:
                continue
            for workspace in (folder, *self.manifests):
                path = os.path.join(workspace, first_source[1].replace("\\ ", " "))
                if path.endswith(source) and os.path.isfile(path):
                    return self._run.relative_path(path) or source
        return self.find_source(source, crate_of(binary))

    def has_own_harness(self, source: str, binary: str) -> bool:
        """Return whether a target has `harness = false`, and so need not print results in cargo's usual form."""
        for manifest in self.manifests.values():
            for kind in ("test", "bench", "example", "bin"):
                targets = manifest.get(kind)
                if not isinstance(targets, list):
                    continue
                for target in targets:
                    is_custom = isinstance(target, dict) and target.get("harness") is False
                    if is_custom and _as_crate(target.get("name")) == crate_of(binary) and source != "src/lib.rs":
                        return True
        return False

    def find_module(self, target: str, test: str) -> str:
        """Return the file of the innermost module on a test's path that has one, or else the target's root file."""
        modules = test.split("::")[:-1]
        for length in range(len(modules), 0, -1):
            path = os.path.join(os.path.dirname(target), *modules[:length])
            for file in (f"{path}.rs", f"{path}/mod.rs"):
                if os.path.isfile(os.path.join(self._run.worktree, file)):
                    return file
        return target


def crate_of(binary: str) -> str:
    """Return the crate's name in a path such as `target/debug/deps/shop-1a2b3c`."""
    return os.path.basename(binary).rpartition("-")[0]


def _as_crate(name: object) -> str:
    return str(name).replace("-", "_")
