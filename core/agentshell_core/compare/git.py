"""git through its CLI. These calls block, so the event loop runs them in threads."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..errors import AgentShellError

_SETTINGS = ("core.hooksPath=/dev/null", "core.quotePath=false", "core.safecrlf=false", "core.splitIndex=false")
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "agentshell"), ("EMAIL", "agentshell@localhost"))
}


class GitError(AgentShellError):
    pass


def run(folder: str, *args: str, env: Mapping[str, str] = {}) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    settings = [part for setting in (*_SETTINGS, "checkout.workers=0") for part in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", "-C", folder, *settings, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=inherited | {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"} | dict(env),
            start_new_session=True,  # Ctrl+C must not stop it half-way through the user's files.
        )
    except OSError as error:
        raise GitError(f"Cannot run git: {error.strerror}.") from None


def output(folder: str, *args: str, env: Mapping[str, str] = {}) -> bytes:
    done = run(folder, *args, env=env)
    if done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git(folder: str, *args: str, env: Mapping[str, str] = {}) -> str:
    return os.fsdecode(output(folder, *args, env=env)).removesuffix("\n")


def names(folder: str, *args: str) -> list[str]:
    """The output of a command that was given -z."""
    return output(folder, *args).decode(errors="replace").split("\0")[:-1]


def root_of(folder: str) -> str | None:
    try:
        return git(folder, "rev-parse", "--show-toplevel")
    except GitError:
        return None


def resolve(root: str, name: str) -> str | None:
    done = run(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return done.stdout.decode().strip() or None


def commit(root: str, tree: str, message: str, parent: str | None, *, as_user: bool = False) -> str:
    known = as_user and run(root, "var", "GIT_COMMITTER_IDENT").returncode == 0
    parents = ["-p", parent] if parent else []
    return git(root, "commit-tree", "--no-gpg-sign", "-m", message, *parents, tree, env={} if known else _IDENTITY)


@contextmanager
def staged_copy(root: str) -> Iterator[dict[str, str]]:
    """The environment for a throw-away index that holds every file which is not ignored."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        index = Path(root, git(root, "rev-parse", "--git-path", "index"))
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])  # With its time, by which git tells what may have changed.
        added = run(root, "add", "--all", "--ignore-errors", env=env | {"LC_ALL": "C"})
        if added.returncode and b"does not have a commit checked out" not in added.stderr:
            raise GitError(f"git add failed: {added.stderr.decode(errors='replace').strip()}")
        yield env


def present_tree(root: str) -> str:
    with staged_copy(root) as env:
        return git(root, "write-tree", env=env)


def restore(root: str, tree: str) -> None:
    """Make the files that are not ignored match a tree."""
    with staged_copy(root) as env:
        git(root, "read-tree", "-m", "-u", git(root, "write-tree", env=env), tree, env=env)


def patch(root: str, old: str, new: str, *paths: str, binary: bool = False) -> bytes:
    options = ["--binary"] if binary else []
    return output(root, "diff-tree", "-r", "-p", "-M", *options, old, new, "--", *paths)
