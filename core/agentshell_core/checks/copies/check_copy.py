"""A throw-away worktree that holds one tree after another, with a build that is right for each."""

import contextlib
import glob
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ...workspace.git import trees
from ...workspace.worktree import worktrees
from ...workspace.worktree.ignored import list_ignored
from ...workspace.worktree.relocation import Relocation
from ...workspace.worktree.worktrees import Worktree
from . import builds
from .warm_build import Stamp, WarmBuild, stamp_of

# A hand-written Makefile often does not know that its targets depend on these.
_HIDDEN_INPUT = re.compile(r"\.(h|hh|hpp|hxx|inc|def|mk)$|(^|/)(GNUm|M|m)akefile$")
_TRACKS_HEADERS = (".d", ".ninja_deps")
_FILES_WITH_COMMANDS = ("package.json", "Makefile", "tox.ini", "pytest.ini", "justfile")


class CheckCopy:
    """A worktree with its dependencies in place, which holds `tree` at first. Its methods block."""

    def __init__(self, worktree: Worktree, tree: str, scripts: Collection[str]) -> None:
        self.worktree = worktree
        self._scripts = scripts
        self._tree = tree
        self._built_tree = tree
        self._sources: dict[str, Stamp | None] = {}
        self._note_sources(trees.entries(worktree.objects, tree))
        self._warm = WarmBuild(worktree.path, worktree.own_folder / ".warm", self._sources)

    @property
    def has_warm_build(self) -> bool:
        """Return whether runs start with output of the base's run, other than Python's bytecode."""
        return any("__pycache__" not in path for path in self._warm.outputs)

    def keep_build(self) -> None:
        """Keep what the last run has built, for every later run to start from."""
        output_folders = {*list_ignored(self.worktree.path, self.worktree.submodules), builds.CARGO_TARGET}

        def is_output(path: str) -> bool:
            return not output_folders.isdisjoint([path, *trees.parents_of(path)])

        self._warm.keep_outputs(self._sources, is_output)
        self._built_tree = self._tree

    def forget_build(self) -> None:
        self._warm.forget_outputs()

    def restore_build(self) -> bool:
        """Remove what the last runs have left. Return False if that cannot be done, and this copy is of no more use."""
        return self._warm.restore(self._sources)

    def lay_out(self, tree: str) -> None:
        """Make the files match a tree, in a way that every build tool notices."""
        worktree = self.worktree
        changed_by_runs = [path for path, stamp in self._sources.items() if self._stamp(path) != stamp]
        intact = trees.edited(worktree.objects, self._tree, dict.fromkeys(changed_by_runs))
        for path in changed_by_runs:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(worktree.path, path))
        written = worktrees.lay_out(worktree, intact, tree)
        self._tree = tree

        since_the_build = trees.differences(worktree.objects, self._built_tree, tree)
        self._drop_outdated_outputs(since_the_build, written)
        listed = trees.entries(worktree.objects, tree)
        self._touch(listed if self._may_miss_a_change(since_the_build, listed) else written)
        self._repoint_scripts(listed)
        self._note_sources(listed)

    def _stamp(self, path: str) -> Stamp | None:
        try:
            return stamp_of(os.lstat(os.path.join(self.worktree.path, path)))
        except OSError:
            return None

    def _note_sources(self, listed: dict[str, trees.TreeEntry]) -> None:
        self._sources = {path: self._stamp(path) for path, entry in listed.items() if entry.mode != trees.SUBMODULE}

    def _touch(self, paths: Collection[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                os.utime(os.path.join(self.worktree.path, path), follow_symlinks=False)

    def _may_miss_a_change(self, changed: Collection[str], listed: Collection[str]) -> bool:
        """Return whether the build could take old output for new, unless every source looks newer than it."""
        outputs = self._warm.outputs
        if "Cargo.toml" in listed and builds.CARGO_TARGET not in outputs:
            return True  # The check builds somewhere else, where others may have built since.
        hidden_inputs = [path for path in changed if _HIDDEN_INPUT.search(path)]
        if not hidden_inputs:
            return False
        knows_its_headers = any(path.endswith(_TRACKS_HEADERS) for path in outputs)
        return not knows_its_headers or any(path.lower().endswith("makefile") for path in hidden_inputs)

    def _drop_outdated_outputs(self, changed: dict[str, trees.Difference], written: Sequence[str]) -> None:
        """Delete the output that no build tool would replace."""
        deleted_stems = {builds.stem_of(path) for path, difference in changed.items() if difference.new is None}
        changes_cmake = any(os.path.basename(path) == "CMakeLists.txt" for path in changed)
        outdated = []
        for path in self._warm.outputs if deleted_stems or changes_cmake else ():
            is_from_deleted_source = builds.stem_of(path) in deleted_stems and not _is_installed(path)
            if is_from_deleted_source or (changes_cmake and path.endswith("/CTestTestfile.cmake")):
                outdated.append(Path(self.worktree.path, path))
        for path in {*changed, *written}:  # Python's bytecode tells versions apart only by the second.
            if path.endswith(".py"):
                source = Path(self.worktree.path, path)
                outdated += source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*")
        for file in outdated:
            with contextlib.suppress(OSError):
                file.unlink()
        if changes_cmake:  # CMake writes those lists of tests again only if it finds its input newer.
            self._touch([path for path in changed if os.path.basename(path) == "CMakeLists.txt"])

    def _repoint_scripts(self, listed: Collection[str]) -> None:
        """Make the scripts that the check starts name this worktree, where they name the user's checkout."""
        relocation = Relocation(self.worktree.moves)
        for path in listed:
            if path.lower() in self._scripts or os.path.basename(path) in _FILES_WITH_COMMANDS:
                full = os.path.join(self.worktree.path, path)
                if os.path.isfile(full) and not os.path.islink(full):
                    relocation.rewrite(full)


def _is_installed(path: str) -> bool:
    """Return whether a file belongs to another package, or to the records of a tool that sees deletions itself."""
    return not {"site-packages", "node_modules", "CMakeFiles", "debug", "release"}.isdisjoint(path.split("/")[:-1])
