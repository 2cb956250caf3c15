"""Recognising a repository after it has moved.

A repository gets a random id, in a small file beside git's own, when its first worktree is made.
"""

import contextlib
import os
from pathlib import Path

from ...model.errors import AgentShellError, ProjectGone
from . import git, git_paths

_ID_FILE = "agentshell-id"


def _id_path(root: str) -> Path:
    _, shared = git_paths.git_folders(root)
    return shared / _ID_FILE


def read(root: str) -> str | None:
    """Return the id of the repository at `root`, or None if it has none or is gone."""
    try:
        return _id_path(root).read_text(errors="replace").strip() or None
    except OSError:
        return None


def assign(root: str) -> str:
    """Return the id of the repository at `root`, after giving it one if it had none."""
    path = _id_path(root)
    try:
        with contextlib.suppress(FileExistsError), path.open("x") as file:
            file.write(f"{os.urandom(16).hex()}\n")
    except OSError as error:
        raise AgentShellError(f"Cannot write {path}: {error.strerror}.") from None
    return read(root) or ""


def new_root(project: str, old_root: str, cwd: str) -> str | None:
    """Return the checkout at `cwd`, if it is the repository with this id and that is no longer at `old_root`."""
    if not project or read(old_root) == project:
        return None
    here = git.root_of(cwd)
    if here is not None and read(here) == project:
        return here
    return None


def require_present(root: str) -> None:
    """Raise a plain error if the project has been moved or deleted."""
    if git.root_of(root) != root:
        raise ProjectGone(root)
