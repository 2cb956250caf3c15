"""Leading a worktree's `.git` file to its private repository while an agent works there.

Whatever the agent then adds, commits, branches or stashes stays out of the user's repository. Afterwards the file leads
back, so that the user's own git never runs in a repository whose config an agent has written.

Each redirect holds a shared lock, which the kernel frees after a kill. Whoever ends the last one leads the file back.
The user's shell in the worktree holds another lock, and no redirect begins while that is held.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from ...model.errors import UsageError
from ...system.file_locks import try_lock, wait_for_lock
from ..git import encryption, git, git_paths, true_pointer
from . import private_git
from .worktrees import Worktree

_LOCK = ".git-redirect-lock"
_SHELL_LOCK = ".shell-lock"


class GitRedirect:
    """Keeps a worktree's `.git` file redirected until `end` is called."""

    def __init__(self, worktree: Worktree, lock: IO[bytes]) -> None:
        self._worktree = worktree
        self._lock = lock

    def end(self) -> None:
        """Lead the file back, unless somebody else still works in the worktree. It blocks."""
        self._lock.close()
        lead_back_if_idle(self._worktree)


def begin(worktree: Worktree) -> GitRedirect:
    """Bring the private repository up to date, and lead the worktree's `.git` file there. It blocks."""
    with contextlib.ExitStack() as on_failure:
        lock = on_failure.enter_context(open(worktree.own_folder / _LOCK, "ab"))
        wait_for_lock(worktree.own_folder / _LOCK, partial(try_lock, lock, shared=True))
        _require_no_shell(worktree)
        if true_pointer.beside(worktree.path) is None:
            _save_true_pointer(worktree)
        private_pointer = private_git.prepare(worktree)
        _write_git_file(worktree, private_pointer.read_bytes())
        on_failure.pop_all()
    return GitRedirect(worktree, lock)


def _require_no_shell(worktree: Worktree) -> None:
    with open(worktree.own_folder / _SHELL_LOCK, "ab") as lock:
        if not try_lock(lock):
            raise UsageError(f"Your shell is open in {worktree.path}. Exit it, and send the prompt again.")


@contextlib.contextmanager
def held_for_user(worktree: Worktree) -> Iterator[None]:
    """Have the `.git` file lead to the user's repository, and keep it so within the block.

    The user's prompt runs git after every command, and would run whatever the private repository's config names.
    """
    with open(worktree.own_folder / _SHELL_LOCK, "ab") as shell_lock:
        wait_for_lock(worktree.own_folder / _SHELL_LOCK, partial(try_lock, shell_lock, shared=True))
        with open(worktree.own_folder / _LOCK, "ab") as lock:
            if not try_lock(lock):
                raise UsageError(f"An agent is at work in {worktree.path}. Let it finish, or stop it.")
            pointer = true_pointer.beside(worktree.path)
            if pointer:
                _write_git_file(worktree, pointer.read_bytes())
        yield


def lead_back_if_idle(worktree: Worktree) -> None:
    """Make the `.git` file lead to the user's repository again, unless a redirect is in force. A kill leaves none."""
    pointer = true_pointer.beside(worktree.path)
    if pointer is None or not os.path.isdir(worktree.path):
        return
    with open(worktree.own_folder / _LOCK, "ab") as lock:
        if try_lock(lock):
            _write_git_file(worktree, pointer.read_bytes())


def follow_repository(worktree: Worktree, root: str) -> None:
    """Connect the worktree with its repository again, which has moved to `root`."""
    pointer = true_pointer.beside(worktree.path)
    lead_back_if_idle(worktree)
    git.run(root, "worktree", "repair", worktree.path)
    if pointer and worktree.has_folder():
        pointer.unlink()
        _save_true_pointer(worktree)
    if worktree.has_folder() and git_paths.is_known_to_git(worktree.path):
        encryption.lend_keys(root, git_paths.git_folders(worktree.path)[0])


def _save_true_pointer(worktree: Worktree) -> None:
    own_git_folder, _ = git_paths.git_folders(worktree.path)
    draft = worktree.own_folder / f"{true_pointer.FILE_NAME}.{os.urandom(4).hex()}"
    draft.write_bytes(b"gitdir: " + bytes(own_git_folder) + b"\n")
    draft.replace(worktree.own_folder / true_pointer.FILE_NAME)


def _write_git_file(worktree: Worktree, content: bytes) -> None:
    """Give the worktree a `.git` file with this content, whatever an agent has put at that path."""
    path = Path(worktree.path, ".git")
    with contextlib.suppress(FileNotFoundError):
        status = path.lstat()
        is_plain_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.access(path, os.R_OK | os.W_OK)
        if stat.S_ISDIR(status.st_mode):
            # The agent has made a repository of its own there, which may hold commits.
            path.rename(worktree.own_folder / f".replaced-git-{os.urandom(4).hex()}")
        elif not is_plain_file:
            path.unlink()
        elif status.st_size == len(content) and path.read_bytes() == content:
            return
    # A plain file is written in place. Replacing it would detach what a sandbox has mounted over it.
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(path, flags, 0o666), "wb") as file:
        file.write(content)
        file.truncate()
