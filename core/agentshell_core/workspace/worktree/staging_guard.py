"""Keeping the user's untracked and ignored files out of an agent's commits.

An agent's `git add --all` would take in the user's notes and data, and a push of its branch would publish them. To
prevent that, the agent's git is told to ignore the files that the worktree was given. The setting travels in its
environment, and applies to this one worktree alone.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...model import caller
from ...system import places
from ..git import git, git_paths, trees

_EXCLUDES = ".git-excludes"
_CONFIG = ".git-config"
_CONFIG_VARIABLE = "GIT_CONFIG_PARAMETERS"


def _literal(pattern: str) -> str:
    """Escape what git would read as a wildcard. No pattern can name a line break, so any character stands for it."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", pattern)
    return re.sub(r"[\r\n]", "?", escaped)


def add(own_folder: Path, root: str, paths: Iterable[str]) -> None:
    """Make the agent's git ignore these paths, beside those that it was told to ignore before."""
    lines = [os.fsencode(f"/{_literal(path)}") for path in paths]
    if not lines:
        return
    excludes = own_folder / _EXCLUDES
    if not excludes.exists():
        excludes.write_bytes(_users_own_excludes(root))  # git reads one such file only, so ours stands in for theirs.
    earlier = excludes.read_bytes()
    known = set(earlier.splitlines())
    new_lines = [line for line in lines if line not in known]
    excludes.write_bytes(b"\n".join([*earlier.splitlines(), *new_lines, b""]))
    (own_folder / _CONFIG).write_bytes(os.fsencode(f"[core]\nexcludesFile = {git.quoted(excludes)}\n"))


def hide_tracked(checkout: str, paths: Iterable[str]) -> None:
    """Make git in the worktree at `checkout` overlook the changes to tracked files at or under these paths.

    No ignore rule covers a tracked file. Yet the user's git may overlook one, such as settings with a local password.
    """
    present = {path for path in paths if os.path.lexists(os.path.join(checkout, path))}
    if not present:
        return
    folders = tuple(f"{path}/" for path in present if trees.is_real_folder(os.path.join(checkout, path)))
    tracked = git.fields(checkout, "ls-files", "-z")
    hidden = [path for path in tracked if path in present or path.startswith(folders)]
    if not hidden:
        return
    # Neither mark is enough: a sparse checkout clears the first, and `git stash` overwrites a file with the second.
    for mark in ("--skip-worktree", "--assume-unchanged"):
        git.git(checkout, "update-index", mark, "-z", "--stdin", stdin=git.nul_separated(hidden))


def _users_own_excludes(root: str) -> bytes:
    configured = os.fsdecode(git.run(root, "config", "--path", "core.excludesFile").stdout).strip()
    config_home = caller.variables().get("XDG_CONFIG_HOME") or caller.expand_user("~/.config")
    try:
        return Path(root, configured or os.path.join(config_home, "git", "ignore")).read_bytes()
    except OSError:
        return b""


def variables(checkout: str, private_git: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the change to an environment that makes git in the worktree at `checkout` ignore those paths."""
    config = places.own_folder_of(checkout) / _CONFIG
    if not config.exists():
        return {}
    own_git_folder, _ = git_paths.git_folders(checkout)
    settings = [environment.get(_CONFIG_VARIABLE, "")]
    for git_folder in (own_git_folder, private_git.resolve()):
        setting = f"includeIf.gitdir:{_literal(str(git_folder)).replace('=', '?')}.path={config}"
        settings.append("'" + setting.replace("'", "'\\''") + "'")
    return {_CONFIG_VARIABLE: " ".join(settings).strip()}
