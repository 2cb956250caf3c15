"""This module is a session's side of the sandbox.

It keeps one sandbox for each process of the agent, and explains its refusals to the user.
"""

import atexit
import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..agents.adapter import LaunchPlan
from ..execution.executor import Executor, LocalExecutor
from ..model import caller
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.naming import option
from ..model.request import Request
from ..model.result import Enforcement
from ..model.text import one_line, tilde
from ..system.files import is_repository, project_root
from ..workspace.git import git_paths
from .building import Occupant, Sandbox
from .denied_paths import DeniedPaths
from .executor import SandboxExecutor, require_sandbox

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ..workspace.worktree.worktrees import Worktree

# The system reports what the sandbox refuses in these words.
_REFUSED = re.compile(
    r"Read-only file system|EROFS|Permission denied|EACCES|Operation not permitted|resource busy", re.I
)
_PATH = re.compile(r"[^\s'\"`‘’:,()\[\]]+")


def ready_for_sandbox(request: Request, config: Config, worktree: "Worktree | None") -> Request:
    """Return the request with the further folders that the sandbox lets it write. Raise if no sandbox can start."""
    require_sandbox()
    writable = []
    if worktree:
        writable.append(str(worktree.private_git))
    writable += map(caller.absolute, config.in_sandbox.writable)
    return replace(request, writable=tuple(writable))


class AgentSandbox:
    """The sandbox of one agent process. Call its methods in a thread: all but `refusal_in` and `rated` block."""

    def __init__(self, plan: LaunchPlan, worktree: "Worktree | None", config: Config, data: Path) -> None:
        request = plan.request
        self._config = config
        self._data = data
        self._sandbox: Sandbox | None = None
        main_folder = worktree.path if worktree else request.cwd
        folders = (main_folder, *request.add_dirs)
        self._occupant = Occupant(request.policy, request.cwd, folders, worktree, plan)
        self.denied: DeniedPaths = self._occupant.denied_paths(data)
        self._copies_in_git: list[str] = []
        self._told: set[str] = set()  # The advice that the user has had in this turn.

    def open(self, outside: Executor) -> SandboxExecutor:
        """Build the sandbox, unless that is done already, and return an executor for it."""
        if self._sandbox is None:
            self._sandbox = Sandbox(self._occupant, self._config, self._data, self.denied)
        return SandboxExecutor(outside, self._sandbox.confinement)

    def can_stand_for(self, wanted: "AgentSandbox") -> bool:
        """Say whether this sandbox still protects all that a new one would, so that its process can go on."""
        if self.denied != wanted.denied:
            return False
        return self._sandbox is None or self._sandbox.is_intact()

    def rated(self, rows: list[Enforcement]) -> list[Enforcement]:
        """Lower the rating of each deny whose files git holds a copy of, since the sandbox cannot hide that."""
        return git_paths.with_copies_in_git(rows, self._occupant.policy, self._occupant.cwd, self._copies_in_git)

    def end_turn(self) -> list[str]:
        """Set aside the settings that the agent wrote, and take its commits over. Return warnings for the user."""
        with contextlib.suppress(AgentShellError):  # Then git shows the agent nothing either.
            self._copies_in_git = copies_in_git(self._occupant.cwd, self.denied)
        warnings = []
        if self._sandbox:
            for new_name in self._sandbox.watch.put_right():
                shown = tilde(new_name)
                warnings.append(f"The sandbox lets no agent write settings, so they were set aside as {shown}.")
        try:
            if self._occupant.worktree:
                from ..workspace.worktree import (
                    private_git,  # A session in the user's own files starts faster without it.
                )

                private_git.take_commits_over(self._occupant.worktree)
        except (AgentShellError, OSError) as error:
            warnings.append(f"Its files are kept, but its commits stay within the sandbox. {error}")
        self._told.clear()
        return warnings

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def refusal_in(self, output: str) -> str | None:
        """Look in a tool's output for a refusal by the sandbox, and return a message that says how to allow it.

        The sandbox gives only the system's usual errors. Each advice is given once in a turn.
        """
        for line in filter(_REFUSED.search, output.split("\n")):
            advice = self._advice(line)
            if advice and advice not in self._told:
                self._told.add(advice)
                return f"The sandbox refused this: {one_line(line, 200)}. {advice}"
        return None

    def _advice(self, line: str) -> str | None:
        """Say how to allow what an error line is about. Return None if the sandbox was not its cause."""
        if self._sandbox is None:
            return None
        confinement = self._sandbox.confinement
        occupant = self._occupant
        words = [word for word in _PATH.findall(line[:1000]) if "\0" not in word]
        named = [os.path.normpath(os.path.join(occupant.cwd, word)) for word in words]
        for path in named:
            if any(_is_within(path, denied) for denied in (*self.denied.unreadable, *self.denied.unwritable)):
                return "A deny covers that path, and an exception would allow it."
            if confinement.treatment_of(os.path.realpath(path)) == "hidden" and os.path.exists(path):
                return "It hides credentials and sockets, except those under in_sandbox.readable in the config."
        if "read-only" not in line.lower() and "EROFS" not in line:
            return None
        if not occupant.policy.permits("edit"):
            return f"The workspace is read-only under these rules. {option('access', 'edit')} allows changes."
        if any(".git" in Path(path).parts for path in named):
            return f"Your repository is read-only to it. With {option('worktree')} it can commit."
        return f"{option('add_dirs', 'DIR')} or in_sandbox.writable in the config allows a folder, but no settings."


_started_early: list[tuple[LaunchPlan, AgentSandbox]] = []


def start_early(executor: LocalExecutor, plan: LaunchPlan, config: Config, data: Path) -> None:
    """Start the agent in a sandbox before the engine has loaded, as `LocalExecutor.start_early` does without one.

    The session that plans the same launch takes this sandbox over.
    """
    require_sandbox()
    sandboxing = AgentSandbox(plan, None, config, data)
    argv, env = sandboxing.open(executor).confined(plan.argv, plan.request.env)
    atexit.register(sandboxing.close)
    _started_early.append((plan, sandboxing))
    executor.start_early(argv, plan.request.cwd, env)


def sandboxing_for(plan: LaunchPlan, worktree: "Worktree | None", config: Config, data: Path) -> AgentSandbox:
    """Return the sandbox for a launch. That is the one started early if the launch is the same, or else a new one."""
    if _started_early:
        early_plan, sandboxing = _started_early.pop()
        is_same_request = replace(early_plan.request, writable=()) == replace(plan.request, writable=())
        if is_same_request and early_plan.argv == plan.argv:
            return sandboxing
    return AgentSandbox(plan, worktree, config, data)


def _is_within(path: str, folder: str) -> bool:
    return f"{os.path.realpath(path)}/".startswith(f"{folder}/")


def copies_in_git(cwd: str, denied: DeniedPaths) -> list[str]:
    """List the unreadable paths whose content git holds, and so could still show."""
    root = project_root(cwd)
    if not is_repository(Path(root)):
        return []
    return git_paths.held_by_git(root, denied.unreadable)
