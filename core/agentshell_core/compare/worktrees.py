"""Worktrees that start from the user's present state and leave their tree, index, stash and branches alone."""

import fcntl
import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ..errors import UsageError
from ..files import write_atomic
from . import git


class Start(msgspec.Struct, frozen=True):
    """Where worktrees start: a commit, and what the user should know that it lacks."""

    root: str
    commit: str
    notes: list[str]


class Worktree(msgspec.Struct, kw_only=True):
    """`base` is what changes are measured from. `applied` and `saved` are the trees last taken home."""

    id: str
    path: str
    root: str
    start: str
    base: str
    applied: str | None = None
    saved: str | None = None

    def save(self) -> None:
        write_atomic(Path(self.path).parent / ".worktree.json", msgspec.json.encode(self).decode())

    def tree(self) -> str:
        if not os.path.exists(os.path.join(self.path, ".git")):
            raise git.GitError(f"The worktree {self.path} is gone.")
        return git.present_tree(self.path)

    def has_unkept_work(self) -> bool:
        return os.path.isdir(self.path) and self.tree() not in (self.base, self.applied, self.saved)


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:6]) + (f" and {len(paths) - 6} more" if len(paths) > 6 else "")


def repository(cwd: str) -> str:
    if root := git.root_of(cwd):
        return root
    raise UsageError(f"{cwd} is not in a git repository, and worktrees need one. Run: git init")


def prepare(cwd: str, base: str | None, copied: Sequence[str] = ()) -> Start:
    """Start from `base`, or else from a commit, on no branch, of everything that is not ignored."""
    root = repository(cwd)
    commit = git.resolve(root, base or "HEAD")
    if base and commit is None:
        raise UsageError(f"{base!r} is not a commit in {root}.")
    status = git.names(root, "status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-unormal")
    dirty = [entry[3:] for entry in status if not entry.startswith("!!")]
    if commit is None or (dirty and not base):
        commit = git.commit(root, git.present_tree(root), "Uncommitted changes, as agentshell found them", commit)
    copies = {name.rstrip("/") for name in _matches(root, copied)}
    lacking = [entry[3:] for entry in status if entry.startswith("!!") and entry[3:].rstrip("/") not in copies]
    notes = (
        [f"Worktrees lack ignored files: {_some(lacking)}. worktree.copy in the config adds them."] if lacking else []
    )
    modules = git.run(root, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$").stdout
    nested = [entry.partition("\n")[2] for entry in modules.decode(errors="replace").split("\0") if entry]
    nested += [name for name in dirty if name.endswith("/") and os.path.exists(os.path.join(root, name, ".git"))]
    if nested:
        notes.append(
            f"Submodules and nested repositories are empty in worktrees, and are not compared: {_some(nested)}."
        )
    return Start(root, commit, notes)


def _matches(root: str, patterns: Sequence[str]) -> list[str]:
    found = [name for pattern in patterns for name in glob.glob(pattern.strip(), root_dir=root, include_hidden=True)]
    return [name for name in map(os.path.normpath, found) if name.split(os.sep)[0] not in ("", ".", "..", ".git")]


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """git's own bookkeeping of worktrees is not safe against two changes at once."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder / "worktrees.lock", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        yield


def create(folder: Path, name: str, start: Start, copied: Sequence[str] = ()) -> Worktree:
    """`folder` is agentshell's data folder."""
    path = folder / "worktrees" / name / (os.path.basename(start.root) or "root")
    tree = git.git(start.root, "rev-parse", f"{start.commit}^{{tree}}")
    worktree = Worktree(id=name, path=str(path), root=start.root, start=start.commit, base=tree)
    try:
        with _alone(folder):
            worktree.save()
            git.git(start.root, "worktree", "add", "--quiet", "--detach", str(path), start.commit)
        for each in _matches(start.root, copied):
            source, target = Path(start.root, each), path / each
            if not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copytree(source, target, symlinks=True) if source.is_dir() else shutil.copy2(source, target)
    except OSError as error:
        raise git.GitError(f"Cannot make the worktree {path}: {error}") from None
    return worktree


def load(path: str) -> Worktree:
    try:
        return msgspec.json.decode((Path(path).parent / ".worktree.json").read_bytes(), type=Worktree)
    except (OSError, msgspec.DecodeError):
        raise UsageError(f"The worktree {path} has been removed.") from None


def existing(folder: Path) -> list[Worktree]:
    return [load(str(path)) for path in sorted(folder.glob("worktrees/*/.worktree.json"))]


def remove(folder: Path, worktree: Worktree) -> None:
    with _alone(folder):
        shutil.rmtree(worktree.path, ignore_errors=True)
        if os.path.exists(worktree.path):
            raise git.GitError(f"Could not delete all of {worktree.path}.")
        git.run(worktree.root, "worktree", "remove", "--force", "--force", worktree.path)
        shutil.rmtree(Path(worktree.path).parent, ignore_errors=True)
