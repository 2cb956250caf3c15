"""The repository that a worktree has inside the sandbox.

There its `.git` file leads to a small repository of its own, which borrows the user's objects and has a copy of the
user's refs. So the agent can commit, branch and stash, while the user's repository is read-only to it.

Everything in that repository is the agent's word. We never run git in it, and only take its commits over.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

from . import git
from .worktrees import Worktree, delete_folder

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_REFS_BYTES = 64 * 2**20


def _last_shared_head(worktree: Worktree) -> Path:
    return worktree.own_folder / ".private-git-head"


def prepare(worktree: Worktree, own: Path, shared: Path) -> Path:
    """`own` and `shared` are its real git folders. Returns the file that stands in for its `.git`."""
    private, pointer = worktree.private_git, worktree.own_folder / ".private-git-pointer"
    head = git.git(worktree.path, "rev-parse", "HEAD")
    if pointer.exists() and _last_shared_head(worktree).read_text() == head:
        return pointer
    pointer.unlink(missing_ok=True)
    delete_folder(private)
    for folder in ("objects/info", "refs", "hooks", "info"):
        (private / folder).mkdir(parents=True)
    refs = git.output(
        worktree.root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    (private / "packed-refs").write_bytes(refs)
    (private / "HEAD").write_text(f"{head}\n")
    (private / "objects/info/alternates").write_bytes(bytes(shared / "objects") + b"\n")
    (private / "config").write_bytes(_config(head, [shared / "config", own / "config.worktree"]))
    hooks = [path for path in shared.glob("hooks/*") if path.suffix != ".sample"]
    for source in (shared / "shallow", shared / "info/exclude", shared / "info/attributes", *hooks):
        if source.is_file():
            shutil.copy2(source, private / source.relative_to(shared))
    for name in ("index", "info/sparse-checkout"):
        if (own / name).is_file():
            shutil.copy2(own / name, private / name)
    _last_shared_head(worktree).write_text(head)
    pointer.write_bytes(b"gitdir: " + bytes(private) + b"\n")
    return pointer


def _config(head: str, included: list[Path]) -> bytes:
    lines = ["[include]", *(f"path = {git.quoted(path)}" for path in included)]
    lines += ["[core]", "repositoryformatversion = 1", "bare = false", "[gc]", "auto = 0"]
    lines += ["[extensions]", f"objectformat = {'sha1' if len(head) == 40 else 'sha256'}", ""]
    return os.fsencode("\n".join(lines))


def _text_of(private: Path, name: str) -> str:
    """Empty for anything but a plain file of the repository's own."""
    path = Path(os.path.realpath(private / name))
    with contextlib.suppress(OSError):
        if path.is_relative_to(os.path.realpath(private)) and path.is_file() and path.stat().st_size < _MAX_REFS_BYTES:
            return os.fsdecode(path.read_bytes()).strip()
    return ""


def _head_of(private: Path) -> str | None:
    head = _text_of(private, "HEAD")
    if head.startswith("ref: ") and head.isprintable():
        name = head.removeprefix("ref: ")
        packed = (line.partition(" ") for line in _text_of(private, "packed-refs").split("\n"))
        head = _text_of(private, name) or next((commit for commit, _, ref in packed if ref == name), "")
    return head if _COMMIT.fullmatch(head) else None


def take_commits_over(worktree: Worktree) -> None:
    """Bring the real worktree to the commit that the agent is at. git hashes each object anew on the way."""
    private, last = worktree.private_git, _last_shared_head(worktree)
    if not last.exists() or (head := _head_of(private)) in (None, earlier := last.read_text()):
        return
    assert head
    stray = (
        path for path in (private / "objects").rglob("*") if path.is_symlink() or not (path.is_file() or path.is_dir())
    )
    if (private / "objects").is_symlink() or next(stray, None):
        raise git.GitError(f"{private}/objects holds something that is no plain file.")
    borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(private / "objects")}
    pack = git.output(
        worktree.root, "pack-objects", "--revs", "--stdout", "-q", env=borrowing, stdin=f"{head}\n^{earlier}\n".encode()
    )
    git.git(worktree.root, "unpack-objects", "-q", "--strict", stdin=pack)
    git.git(worktree.path, "update-ref", "--no-deref", "HEAD", head)
    git.git(worktree.path, "read-tree", "--reset", head)
    last.write_text(head)
