"""Making sure that a check tests the candidate's own build, and neither the user's nor a rival's."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ...model.json_values import parse, string
from ...sandbox.caches.tools import shared_cargo_folders
from ...workspace.worktree import build_folders
from ...workspace.worktree.ignored import list_ignored
from ...workspace.worktree.worktrees import Worktree

CARGO_TARGET = "target"
_BUILD_AS_A_VERB = re.compile(r"(--|(\b(run|go|cargo|make|yarn|pnpm|bun|gradlew?|swift|zig|dotnet)|-m)\s+)build\b")
_PATH_IN_TEXT = re.compile(r"[\w./@+-]+")


class BuildStep(NamedTuple):
    """A shell command that fills a build folder, and the folder where it runs, from the worktree's root."""

    command: str
    folder: str = "."


def read_or_empty(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def missing_build_folders(copy: Worktree, check_text: str, output: str) -> list[str]:
    """Return the user's ignored build folders that a failed run has asked for and did not make itself.

    `check_text` is the command with the scripts that it starts, and `output` is what the run printed.
    """
    words = _PATH_IN_TEXT.findall(_BUILD_AS_A_VERB.sub("", check_text))
    printed = _PATH_IN_TEXT.findall(output.replace(copy.path, "."))
    words += [word for word in printed if "/" in word and not os.path.exists(os.path.join(copy.path, word))]
    named = {part for word in words for part in word.split("/")}
    missing = []
    for path, kind in list_ignored(copy.root).items():
        is_asked_for = os.path.basename(path) in named and not os.path.lexists(os.path.join(copy.path, path))
        if is_asked_for and build_folders.is_build_folder(os.path.join(copy.root, path), kind):
            missing.append(path)
    return missing


def listed_build_folders(copy: Worktree) -> list[str]:
    """Return the build folders that the worktree has because the user listed them."""
    if not copy.included:
        return []
    kinds = list_ignored(copy.root)
    return [
        path for path in copy.included if build_folders.is_build_folder(os.path.join(copy.root, path), kinds.get(path))
    ]


def steps_to_build(root: str, folder: str, check_text: str) -> list[BuildStep]:
    """Return what builds one of the user's build folders from a worktree's sources, if that is known and needed."""
    quoted = shlex.quote(f"./{folder}")
    if build_folders.is_cmake_folder(os.path.join(root, folder)):
        return [BuildStep(f"cmake {quoted}"), BuildStep(f"cmake --build {quoted}")]
    if build_folders.is_meson_folder(os.path.join(root, folder)):
        return [BuildStep(f"meson setup --reconfigure {quoted}"), BuildStep(f"meson compile -C {quoted}")]
    project = os.path.dirname(folder) or "."
    has_build_script = string(parse(read_or_empty(Path(root, project, "package.json"))), "scripts", "build")
    if has_build_script and not _BUILD_AS_A_VERB.search(check_text):
        return [BuildStep("npm run build", project)]
    is_made_by_make = os.path.basename(folder) in read_or_empty(Path(root, project, "Makefile"))
    if is_made_by_make and not re.search(r"\bmake\b", check_text):
        return [BuildStep("make", project)]
    return []


def stale_output(copy: Worktree, folders: Iterable[str], changed: Iterable[str]) -> str | None:
    """Return a file that came from the user's build, is made from one of the changed files, and was not built again."""
    stems = {stem_of(path) for path in changed}
    for folder in folders:
        namesakes = [file for file in Path(copy.path, folder).rglob("*") if stem_of(file.name) in stems]
        times = [file.stat().st_mtime for file in namesakes if file.is_file()]
        if times and max(times) == build_folders.COPIED_AT:
            return os.path.relpath(namesakes[0], copy.path)
    return None


def stem_of(path: str) -> str:
    """Return what the name of a source file shares with those of the files that are built from it."""
    return os.path.basename(path).partition(".")[0] or os.path.basename(path)


def own_cargo_target(copy: Worktree, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep cargo out of a build folder that all the user's projects share.

    cargo tells versions apart by their files' times, so in a shared folder it would run a rival's binary.
    """
    shared = shared_cargo_folders(copy.path, environment)
    return dict.fromkeys(shared, os.path.join(copy.path, CARGO_TARGET))
