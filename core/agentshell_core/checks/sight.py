"""Finding out whether a check sees the worktree at all, or tests an installed copy, a container or a server."""

import os
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from ..model.checks import Sight
from ..workspace import trees
from ..workspace.changes import is_test_file
from .verdict import Run

UNLOADABLE = b")]} agentshell made this file unloadable, to learn whether the check reads it {[(\n"
_SOURCE_SUFFIXES = {
    *(".py", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte", ".rb", ".php"),
    *(".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".c", ".h", ".cc", ".cpp", ".hpp", ".zig"),
    *(".ex", ".erl", ".hs", ".ml", ".lua", ".pl", ".pm", ".r", ".jl", ".clj", ".sh"),
}
_BUILD_SCRIPTS = ("setup.py", "manage.py", "build.rs", "mix.exs")

RunWithout = Callable[[list[str]], Awaitable[tuple[Run, bool]]]
"""Runs the check with these files unloadable. It also says whether any of them was read, where that can be known."""


class Finding(NamedTuple):
    sight: Sight
    never_loaded: list[str] = []  # Changed files without which a check that sees still passes.


def source_files(paths: Iterable[str], scripts: set[str]) -> list[str]:
    """Without the files that start the tests: a check needs those wherever the code under test comes from."""

    def is_source(path: str) -> bool:
        name = os.path.basename(path).lower()
        starts_tests = is_test_file(path) or path.lower() in scripts or name in _BUILD_SCRIPTS or ".config." in name
        return os.path.splitext(name)[1] in _SOURCE_SUFFIXES and not starts_tests

    return [path for path in paths if is_source(path)]


def without(objects: str, tree: str, paths: list[str]) -> str:
    blob, listed = trees.store_bytes(objects, UNLOADABLE), trees.entries(objects, tree)
    files = [path for path in paths if listed[path].mode != trees.LINK]
    return trees.edited(objects, tree, {path: trees.Entry(listed[path].mode, blob) for path in files})


async def probe(own: Run, changed: list[str], all_sources: list[str], run_without: RunWithout) -> Finding:
    """For a candidate whose code made no difference to the check's results."""
    if own.passed:
        if not (await run_without(changed))[0].passed:
            return Finding("sees")
        # A check that sees may still not cover these files, so every source has to go before it is called blind.
        if changed != all_sources and not (await run_without(all_sources))[0].passed:
            return Finding("sees", changed)
        return Finding("blind")
    broken, were_read = await run_without(all_sources)
    if not broken.same_results_as(own) or broken.report != own.report or broken.done.exit_code != own.done.exit_code:
        return Finding("sees")
    if were_read:
        return Finding("unknown")
    return Finding("blind" if own.report and own.report.named("passed") else "doubtful")
