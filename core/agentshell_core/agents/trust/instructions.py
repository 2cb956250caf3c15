"""Gathers a repository's instruction files, for a CLI that drops them together with the repository's settings."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...model.calls import Call
from ...model.request import Request
from ...model.rules import Policy
from ...model.text import well_formed
from ...policy.judge import PolicyJudge
from ...system.files import project_root
from .declarations import as_text
from .finding import folders_in_reach, matching_files, read_file

_MAX_BYTES = 100_000  # Some CLIs take instructions as an argument, and Linux takes 128 KiB in one.
IMPORT = re.compile(r"(?:^|\s)@(\S*[^\s.,;:)])")


def gather(request: Request, patterns: Sequence[str], home: str | None = None) -> tuple[str, list[str]]:
    """Return the text of the files that match these globs and of those that they import, and warnings about it.

    In a worktree, `home` is the user's own directory.
    """
    waiting = []
    for folder in reversed(_folders_with_instructions(request.cwd, home)):
        for pattern in patterns:
            waiting += [(path, folder) for path in matching_files(folder, pattern)]

    sections = []
    warnings = []
    seen = set()
    bytes_left = _MAX_BYTES
    while waiting:
        path, folder = waiting.pop(0)
        real_path = os.path.realpath(path)
        if real_path in seen:
            continue
        data = read_file(path)
        if data is None:
            continue
        seen.add(real_path)
        name = well_formed(os.path.relpath(path, request.cwd))
        if not _may_include(request, path, folder):
            warnings.append(f"{name} is left out of the instructions, because the agent may not read it unasked.")
        elif len(data) > bytes_left:
            warnings.append(f"{name} is left out of the instructions, because they would be too long.")
        else:
            bytes_left -= len(data)
            text = as_text(data).replace("\0", "").strip()
            sections.append(f"The project's instructions, from {name}:\n\n{text}")
            for imported in IMPORT.findall(text):
                waiting.append((Path(os.path.normpath(path.parent / imported)), folder))
    return "\n\n".join(sections), warnings


def _folders_with_instructions(cwd: str, home: str | None) -> list[Path]:
    """List the folders to search, innermost first. Above a worktree, they are those above the user's checkout."""
    folders = folders_in_reach(cwd)
    if home is None or project_root(home) == project_root(cwd):
        return folders
    inside = [folder for folder in folders if folder.is_relative_to(project_root(cwd))]
    above = [folder for folder in folders_in_reach(home) if not folder.is_relative_to(project_root(home))]
    return inside + above


def _may_include(request: Request, path: Path, folder: Path) -> bool:
    """Say whether a file may go into the instructions that were found in `folder`.

    The repository has named it, so neither a symlink nor an `@path` may lead out of the project, or to a file that an
    agent at `inspect` could not read unasked.
    """
    project = project_root(str(folder))
    if not Path(os.path.realpath(path)).is_relative_to(project):
        return False
    reading = Call("read", paths=(str(path),))
    by_the_denies = PolicyJudge(replace(request.policy, access="full"), request.cwd)(reading)
    by_default = PolicyJudge(Policy("inspect"), project)(reading)
    return by_the_denies.verdict == "allow" and by_default.verdict == "allow"
