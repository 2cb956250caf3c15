"""Patches a test runner just after it is imported. A program that imports none pays for nothing but this file."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow down the start of every Python.
if TYPE_CHECKING:
    from typing import Any

# For each module to patch, the file beside this one whose `patch(module, recorder)` does it.
PATCHES = {
    "_pytest.config": "patch_pytest",
    "unittest.loader": "patch_discovery",
    "unittest.suite": "patch_unittest",
    "tox.execute.request": "patch_tox",
}


class PatchingFinder:
    """An import hook that lets the other finders find a module, and patches it once it has run."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._recorder: Any = None
        self._being_found: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in PATCHES or name in self._being_found:
            return None
        self._being_found.add(name)
        try:
            import importlib.util  # Every Python of a check loads this module, and most would start slower for it.

            spec = importlib.util.find_spec(name)
            if spec is not None:
                self._patch_after_running(spec.loader, name)
            return spec
        except Exception:
            return None
        finally:
            self._being_found.discard(name)

    def invalidate_caches(self) -> None:
        """Do nothing, since this finder has no cache."""

    def _patch_after_running(self, loader: Any, name: str) -> None:
        run_module = loader.exec_module

        def run_and_patch(module: Any) -> None:
            run_module(module)
            if module.__name__ == name:  # One loader may serve several modules.
                self._patch(module)

        loader.exec_module = run_and_patch

    def _patch(self, module: Any) -> None:
        try:
            if self._recorder is None:
                self._recorder = self._load("recorder")["Recorder"](self._folder)
            self._load(PATCHES[module.__name__])["patch"](module, self._recorder)
        except Exception:
            return  # The check goes on without results by test.

    def _load(self, name: str) -> dict[str, Any]:
        """Run a file beside this one, under a name in angle brackets, which keeps it out of coverage reports."""
        with open(os.path.join(self._folder, f"{name}.py"), "rb") as source:
            code = compile(source.read(), f"<agentshell {name}>", "exec")
        namespace: dict[str, Any] = {"__name__": f"agentshell_{name}"}
        exec(code, namespace)
        return namespace


def install(folder: str) -> None:
    """Start to watch for the imports of test runners."""
    sys.meta_path.insert(0, PatchingFinder(folder))
