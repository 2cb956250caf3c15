"""Running git through its CLI. These calls block, so the event loop runs them in threads."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ...model import caller, git_versions
from ...model.errors import AgentShellError, ProjectGone, UsageError
from ...system.files import is_in_a_bare_repository
from . import true_pointer

REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
MESSAGES_IN_UTF_8 = "i18n.commitEncoding=UTF-8"  # git labels a message with this encoding, and never converts it.
_OBJECT_VARIABLES = ("GIT_OBJECT_DIRECTORY", "GIT_QUARANTINE_PATH")
# These would change a patch's context, and which files a path names. No option or setting overrules them.
_OVERRULING_VARIABLES = ("GIT_DIFF_OPTS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "submodule.recurse=false",
    "checkout.workers=0",
    "worktree.useRelativePaths=false",  # Or git marks the repository as one that older versions cannot open.
    # What we read must have one form, however the user likes to see it.
    "color.grep=false",
    "grep.lineNumber=false",
    "grep.column=false",
    "diff.suppressBlankEmpty=false",
    "i18n.logOutputEncoding=UTF-8",
    MESSAGES_IN_UTF_8,
    # With these three, git streams a large file and does not hold it in memory.
    "core.bigFileThreshold=32m",
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=64m",
    "safe.bareRepository=explicit",  # Or files that an agent has laid out like a repository would pass for one.
)
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LANGUAGE": "en"}
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "agentshell"), ("EMAIL", "agentshell@localhost"))
}
# What git says, and what the user can do about it.
_NEXT_STEPS = (
    (r"No space left|quota exceeded", "Free some disk space, then try again."),
    (r"File size limit|File too large", "Raise the limit on file sizes (ulimit -f), then try again."),
    (r"\.lock': File exists", "Wait for the other git command, or delete that lock file if none is running."),
    (r"dubious ownership", "If you trust this repository, add it to safe.directory in your git config."),
    (r"Permission denied|Read-only file system", "Correct the permissions of that path, then try again."),
    (r"a branch named .* already exists", "Choose another name."),
    (r"git-crypt", "Install git-crypt, and unlock the repository with: git-crypt unlock"),
    (r"filter", "Install or repair that filter, then try again."),
    (r"index file|bad signature", "git's index is damaged. Delete .git/index, then run: git reset"),
    (r"bad object|corrupt|unable to read|not a (valid|tree) object", "Look for damage with: git fsck"),
)
_GENERAL_STEP = "See whether `git status` works there, then try again."
_paths_with_a_good_git: set[str] = set()


class GitError(AgentShellError):
    """Reports a git command that failed, with a next step for the user."""


def _command(folder: str, args: Iterable[str], *, runs_hooks: bool = False) -> list[str]:
    command = ["git", "-C", folder]
    if not runs_hooks:
        for setting in _SETTINGS:
            command += ["-c", setting]
    return [*command, *args]


def _environment(folder: str, *, runs_hooks: bool = False) -> dict[str, str]:
    """Return the caller's variables, without those that would lead git to another repository than that of `folder`."""
    left_out = [*REDIRECTING_VARIABLES, *_OBJECT_VARIABLES]
    if not runs_hooks:
        left_out += _OVERRULING_VARIABLES
    environment = {name: value for name, value in caller.variables().items() if name not in left_out}
    if not runs_hooks:
        environment |= _VARIABLES
        if is_in_a_bare_repository(folder):
            environment["GIT_DIR"] = os.devnull  # Now no version of git finds a repository there.
    return environment | true_pointer.variables(os.fspath(folder))


def users_environment(folder: str) -> dict[str, str]:
    """Return the variables for a git that is to act in `folder` as the user's own would."""
    return _environment(folder, runs_hooks=True)


def _cannot_run(error: OSError) -> GitError:
    return GitError(f"Cannot run git: {error.strerror}. Check that git is installed and on PATH.")


def run(
    folder: str, *args: str, env: Mapping[str, str] = {}, stdin: bytes = b"", runs_hooks: bool = False
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `folder` and return the finished process, whatever its exit code.

    With `runs_hooks` it acts as the user's own git would, with none of our settings.
    """
    try:
        return subprocess.run(
            _command(folder, args, runs_hooks=runs_hooks),
            input=stdin,
            capture_output=True,
            env=_environment(folder, runs_hooks=runs_hooks) | dict(env),
            umask=caller.umask(),
            start_new_session=True,  # Ctrl+C must not stop it half-way through the repository's files.
        )
    except OSError as error:
        raise _cannot_run(error) from None


@contextmanager
def reading(folder: str, *args: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
    """Give the output of a command that changes nothing as a stream. The caller can stop reading at any point."""
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        try:
            process = subprocess.Popen(
                _command(folder, args),
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_environment(folder),
            )
        except OSError as error:
            raise _cannot_run(error) from None
    with process:
        assert process.stdout
        yield process.stdout


def _refusal_if_too_old() -> GitError | None:
    """Return the error for a git that is too old. One that is new enough is asked only once for each PATH."""
    search_path = caller.search_path(caller.variables())
    if search_path in _paths_with_a_good_git:
        return None
    printed = run("/", "--version", runs_hooks=True).stdout.decode(errors="replace")
    refusal = git_versions.refusal(printed.removeprefix("git version").strip())
    if refusal:
        return GitError(refusal)
    _paths_with_a_good_git.add(search_path)
    return None


def failure(folder: str, command: str, done: subprocess.CompletedProcess[bytes]) -> GitError:
    """Return the error for a failed command, with its cause and a next step."""
    cause = " ".join(done.stderr.decode(errors="replace").split())[:600].rstrip(".")
    if done.returncode < 0:
        cause = f"it was killed ({signal.strsignal(-done.returncode)}) {cause}".strip()
    if "cannot change to" in cause and not os.path.isdir(folder):
        return GitError(str(ProjectGone(folder)))
    if "not a git repository" in cause:
        return GitError(f"The repository of {folder} is gone. If it has moved, run this command where it is now.")
    too_old = _refusal_if_too_old() if "usage:" in cause else None
    if too_old:
        return too_old
    cause = cause or f"it exited with code {done.returncode}"
    next_step = next((step for said, step in _NEXT_STEPS if re.search(said, cause)), _GENERAL_STEP)
    return GitError(f"git {command} failed in {folder}: {cause}. {next_step}")


def output(folder: str, *args: str, env: Mapping[str, str] = {}, stdin: bytes = b"") -> bytes:
    """Return a command's output as bytes. Raises `GitError` if it fails."""
    done = run(folder, *args, env=env, stdin=stdin)
    if done.returncode:
        raise failure(folder, args[0], done)
    return done.stdout


def git(folder: str, *args: str, env: Mapping[str, str] = {}, stdin: bytes = b"") -> str:
    """Return a command's output as text, without its last line break. Raises `GitError` if it fails."""
    return os.fsdecode(output(folder, *args, env=env, stdin=stdin)).removesuffix("\n")


def fields(folder: str, *args: str, env: Mapping[str, str] = {}, stdin: bytes = b"") -> list[str]:
    """Return the fields that a command with -z prints. Paths among them can be opened, whatever their bytes."""
    return os.fsdecode(output(folder, *args, env=env, stdin=stdin)).split("\0")[:-1]


def nul_separated(items: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*items, ""]))


def quoted(path: str | Path) -> str:
    """Quote a path as git reads one in a config file or in a list of object folders."""
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def root_of(folder: str) -> str | None:
    """Return the top folder of the checkout around `folder`, or None if there is none."""
    try:
        return git(folder, "rev-parse", "--show-toplevel")
    except GitError:
        return None


def require_root(folder: str) -> str:
    """Do as `root_of` does, but raise a plain error if there is none, or if git is too old to work in it."""
    done = run(folder, "rev-parse", "--show-toplevel")
    if b"not a git repository" in done.stderr:
        raise UsageError(f"{folder} is not in a git repository, and worktrees need one. Run: git init")
    if done.returncode:
        raise failure(folder, "rev-parse", done)
    too_old = _refusal_if_too_old()
    if too_old:
        raise too_old
    return os.fsdecode(done.stdout).removesuffix("\n")


def own_path(root: str, name: str) -> Path:
    """Return where a file of git's own, such as `index`, is for this checkout."""
    return Path(root, git(root, "rev-parse", "--git-path", name))


def resolve(root: str, name: str, kind: str = "commit") -> str | None:
    """Return the id of the object of this kind that `name` leads to, or None if there is none."""
    done = run(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{{kind}}}")
    return done.stdout.decode().strip() or None


def tree_of(root: str, commit: str) -> str:
    return git(root, "rev-parse", "--verify", f"{commit}^{{tree}}")


def commit(root: str, tree: str, message: str, *parents: str | None, as_user: bool = False) -> str:
    """Make a commit object and return its id. No ref moves.

    Its author is agentshell, or with `as_user` the user if git knows who that is.
    """
    user_is_known = as_user and run(root, "var", "GIT_COMMITTER_IDENT").returncode == 0
    options = [part for parent in parents if parent for part in ("-p", parent)]
    identity = _IDENTITY
    if user_is_known:
        identity = {}
    return git(root, "commit-tree", "--no-gpg-sign", "-m", message, *options, tree, env=identity)
