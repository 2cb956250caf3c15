"""This module reads a remote's branches and pushes to them, with the user's own git settings and hooks."""

import os
import re
from typing import NamedTuple

from ..model.errors import AgentShellError
from ..system.threads import in_thread
from ..workspace.git import git
from . import programs
from .programs import Ended
from .remotes import Remote

_LISTING_SECONDS = 60
_BRANCHES = "refs/heads/"
# What git says, and what the user can do about it.
_NEXT_STEPS = (
    (r"stale info|fetch first|cannot lock ref", "The branch has just changed on the remote. Try again."),
    (
        r"terminal prompts disabled|publickey|Authentication failed|Host key verification",
        "git could not sign in. Add your key to ssh-agent or set a credential helper, so that it need not ask.",
    ),
    (
        r"protected|GH006|GH013|hook declined",
        "The remote's rules refuse this push. If they protect the branch, name another with --branch.",
    ),
    (r"\b403\b|[Pp]ermission|not allowed", "If you may not push there, add your fork as a remote and give --remote."),
)


class Branches(NamedTuple):
    """This holds the commits of some of a remote's branches, and the name of its default branch."""

    tips: dict[str, str]
    default: str | None


class Transport:
    """This reaches the remotes of the checkout at `root`. With `on_terminal`, git and ssh may ask for passwords."""

    def __init__(self, root: str, *, on_terminal: bool) -> None:
        self._root = root
        self._on_terminal = on_terminal

    async def _git(self, *arguments: str, seconds: float | None = None) -> Ended:
        env = {"LANGUAGE": "en"}
        if self._on_terminal:
            seconds = None  # The user may be typing a passphrase.
        else:
            env["GIT_TERMINAL_PROMPT"] = "0"
        command = ["git", *arguments]
        return await programs.run(command, self._root, seconds=seconds, env=env, on_terminal=self._on_terminal)

    async def branches(self, remote: Remote, wanted: list[str]) -> Branches:
        """Ask the remote where these branches and its default branch are now. Those that it lacks are left out."""
        patterns = [_BRANCHES + name for name in wanted]
        done = await self._git(
            "ls-remote", "--symref", "--", remote.urls[0], "HEAD", *patterns, seconds=_LISTING_SECONDS
        )
        if done.exit_code:
            raise _failure(f"Cannot read {remote.name}", done)
        tips = {}
        default = None
        for line in os.fsdecode(done.stdout).splitlines():
            value, _, ref = line.partition("\t")
            if ref == "HEAD" and value.startswith("ref: "):
                default = value.removeprefix(f"ref: {_BRANCHES}")
            elif ref == "HEAD" and default:
                tips[default] = value
            elif ref in patterns and not value.startswith("ref: "):
                tips[ref.removeprefix(_BRANCHES)] = value
        return Branches(tips, default)

    async def fetch(self, remote: Remote, branch: str, commit: str) -> None:
        """Make sure that the user's repository has a branch's commit. None of its refs moves."""
        if await in_thread(git.resolve, self._root, commit):
            return
        flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        done = await self._git("fetch", *flags, "--", remote.urls[0], _BRANCHES + branch)
        if done.exit_code:
            raise _failure(f"Cannot fetch {branch} from {remote.name}", done)
        if not await in_thread(git.resolve, self._root, commit):
            raise AgentShellError(f"{branch} has just been rewritten on {remote.name}. Try again.")

    async def push(self, remote: Remote, branch: str, commit: str, expected_tip: str | None) -> None:
        """Move the branch to a commit that descends from `expected_tip`, unless the branch is no longer there.

        The lease never forces anything. It also stops a push that would bring back what somebody has just removed.
        """
        ref = _BRANCHES + branch
        flags = ("--no-follow-tags", "--recurse-submodules=no", f"--force-with-lease={ref}:{expected_tip or ''}")
        done = await self._git("push", *flags, "--", remote.name, f"{commit}:{ref}")
        if done.exit_code:
            # A pre-push hook gives its reasons on stdout.
            raise _failure(f"The push to {remote.name} failed", done._replace(stderr=done.stdout + done.stderr))


def _failure(what: str, done: Ended) -> AgentShellError:
    next_step = next((step for said, step in _NEXT_STEPS if re.search(said, done.complaint)), "")
    return AgentShellError(f"{what}. git said:\n{done.complaint}\n{next_step}".strip())
