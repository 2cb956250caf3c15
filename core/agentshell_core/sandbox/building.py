"""Building the sandbox of an agent, a check or a set-up. All of it blocks."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..agents import locating, planning
from ..agents.adapter import LaunchPlan
from ..agents.home_files import HomeFiles
from ..agents.registry import Roster
from ..execution.executor import Executor
from ..model import caller
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.rules import Policy
from ..policy import paths
from ..system.files import config_path, is_repository, project_root
from ..system.threads import even_if_cancelled
from ..workspace import git_paths
from . import denied_paths, secrets
from .confinement import Confinement
from .denied_paths import DeniedPaths
from .executor import SandboxExecutor
from .placeholders import Placeholders
from .watch import SettingsWatch

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ..workspace.worktrees import Worktree

_OUR_SETTINGS = ("policies.toml", "grants.toml", "themes")


class Occupant(NamedTuple):
    """Whom a sandbox is for. `folders` are its workspace, and `plan` is an agent's."""

    policy: Policy
    cwd: str
    folders: tuple[str, ...]
    worktree: "Worktree | None"
    plan: LaunchPlan | None = None
    scratch: str | None = None  # A check's folder for its report and its temporary files.

    def denied_paths(self, data: Path) -> DeniedPaths:
        return denied_paths.find(self.policy, self.cwd, self.folders[1:], str(data))


def _links_on_path(env: Mapping[str, str]) -> Iterator[str]:
    """Where the programs that are links lead."""
    for folder in set(map(os.path.realpath, caller.search_path(env).split(os.pathsep))):
        with contextlib.suppress(OSError):
            yield from [os.readlink(entry.path) for entry in os.scandir(folder) if entry.is_symlink()]


class Sandbox:
    """Close it once its processes have ended."""

    def __init__(self, occupant: Occupant, config: Config, data: Path, denied: DeniedPaths) -> None:
        self.confinement, self.denied = Confinement(), denied
        self.confinement.has_network = occupant.scratch is None or config.in_sandbox.check_network
        self._occupant, self._config, self._data = occupant, config, data
        self._env: Mapping[str, str] = occupant.plan.request.env if occupant.plan else caller.variables()
        self.watch = SettingsWatch(self.confinement)
        self._temporary: str | None = None
        self._absent_secrets: list[str] = []
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._placeholders = Placeholders(data / "placeholders.lock")
        try:
            self._open_the_workspace()
            self._hide_temporary_folders()
            with ThreadPoolExecutor(1) as helper:  # git answers while we load the other agents' adapters.
                asking_git = helper.submit(
                    copy_context().run, self._ask_git, list(filter(self._is_writable, occupant.folders))
                )
                self._protect_settings()
                self._hide_secrets()
                self._protect_git(*asking_git.result())
            self._apply_denies()
            self._protected = self._state_of_protected_paths()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise AgentShellError(f"Nothing was run: the sandbox cannot be prepared. {error}") from None
            raise

    def _open_the_workspace(self) -> None:
        occupant, add = self._occupant, self.confinement.add
        add("hidden", self._data)
        is_writable = occupant.plan is None or occupant.policy.permits("edit")
        add("writable" if is_writable else "read-only", *occupant.folders)
        if worktree := occupant.worktree:
            add("read-only", worktree.own_folder)
            if is_writable and worktree.virtual_environment:
                add("writable", worktree.virtual_environment)
        for folder in map(caller.absolute, self._config.in_sandbox.writable):
            if not os.path.lexists(folder):
                os.makedirs(folder)
            add("writable", folder)
        add("writable", *filter(None, [occupant.scratch]))
        if plan := occupant.plan:
            planning.write_files(plan)
            add("read-only", *{path.parent for path in plan.files})
            self._open_own_home(plan.agent.adapter.home_files(self._env))

    def _open_own_home(self, files: HomeFiles) -> None:
        add = self.confinement.add
        for folder in (*files.writable, *files.private):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        add("writable", *files.writable)
        add("private", *files.private)
        for folder in files.settings_folders:  # One that is empty may be the CLI's to fill, as it starts.
            folder.mkdir(parents=True, exist_ok=True)
            add("read-only" if any(folder.iterdir()) else "private", folder)
        for file in files.settings_files:
            blank = files.blanks.get(file.name)
            if self._is_writable(file) or (
                blank is not None and self.confinement.treatment_of(str(file)) == "read-only"
            ):
                self._placeholders.hold(file, blank or ("{}" if file.suffix == ".json" else ""))
            add("read-only", file)
        for link in filter(os.path.islink, (*files.settings_files, *files.settings_folders)):
            self.watch.add(str(link))

    def _is_writable(self, path: str | Path) -> bool:
        return self.confinement.treatment_of(os.path.realpath(path)) == "writable"

    def _hide_temporary_folders(self) -> None:
        """Their sockets go with them. What the program or its project lives in stays in sight."""
        occupant, confinement, env = self._occupant, self.confinement, self._env
        if sys.platform != "linux":
            self._temporary = occupant.scratch or tempfile.mkdtemp(prefix="agentshell-")
            confinement.add("writable", self._temporary)
            confinement.variables |= {} if occupant.scratch else {"TMPDIR": self._temporary}
            return
        needed = [*paths.checkouts(project_root(occupant.cwd)), *occupant.folders, __file__, sys.executable]
        needed += [part for value in env.values() for part in value.split(":") if part.startswith("/")]
        needed += [word for word in (occupant.plan.argv if occupant.plan else ()) if word.startswith("/")]
        needed += map(caller.absolute, self._config.in_sandbox.readable)
        private = ["/tmp", f"/run/user/{os.getuid()}"]
        needed += (target for target in _links_on_path(env) if target.startswith(tuple(private)))
        for folder in filter(os.path.isdir, private):
            if folder not in confinement.places:
                confinement.add("private", folder)
            for path in {spelling for each in set(needed) for spelling in (each, os.path.realpath(each))}:
                is_plain = path.startswith(f"{folder}/") and (os.path.isdir(path) or os.path.isfile(path))
                top = os.path.join(folder, path.removeprefix(f"{folder}/").partition("/")[0])
                if is_plain and confinement.treatment_of(top) == "private":
                    confinement.add("read-only", top)
        confinement.variables |= {} if occupant.scratch else dict.fromkeys(("TMPDIR", "TMP", "TEMP"), "/tmp")

    def _ask_git(self, folders: list[str]) -> tuple[list[str | Path], list[str]]:
        """The repositories' own folders, and the paths that their configs name."""
        own: list[str | Path] = []
        named: list[str] = []
        for root in (root for root in map(project_root, folders) if is_repository(Path(root))):
            own += [*git_paths.git_folders(root), *git_paths.of_submodules(root)]
            named += git_paths.named_by_config(root, with_hooks=self._occupant.plan is not None)
        return own, named

    def _protect_git(self, git_folders: list[str | Path], named_by_config: list[str]) -> None:
        occupant, add = self._occupant, self.confinement.add
        for folder in filter(self._is_writable, occupant.folders):
            self._placeholders.hold(Path(folder, ".git"), None)  # Or its next repository would be the agent's.
            add("read-only", Path(folder, ".git"))
        add("read-only", *git_folders)
        self._keep_as_it_is(named_by_config)
        if worktree := occupant.worktree:
            self._give_it_a_repository(worktree)

    def _give_it_a_repository(self, worktree: "Worktree") -> None:
        confinement, (own, shared) = self.confinement, git_paths.git_folders(worktree.path)
        confinement.add("read-only", Path(worktree.path, ".git"))
        if not self._is_writable(self._occupant.cwd):
            return
        if sys.platform == "linux":
            from ..workspace import private_git

            pointer = private_git.prepare(worktree)
            confinement.add("writable", worktree.private_git)
            confinement.stand_ins[os.path.realpath(Path(worktree.path, ".git"))] = str(pointer)
        else:
            confinement.places[str(own)] = "writable"
            confinement.places |= {str(own / name): "read-only" for name in ("commondir", "gitdir", "config.worktree")}
            confinement.append_only += [str(shared / "objects" / f"{number:02x}") for number in range(256)]

    def _protect_settings(self) -> None:
        """Ours, any agent's in the project, and the folders in which our own commands are looked for."""
        occupant, ours = self._occupant, config_path()
        self._keep_as_it_is([ours, *(ours.with_name(name) for name in _OUR_SETTINGS)])
        self.confinement.add("hidden", ours)  # A profile can hold a key.
        names = Roster(self._config).settings_files() if occupant.plan and occupant.policy.permits("edit") else []
        folders = dict.fromkeys([*occupant.folders, occupant.cwd])
        self._keep_as_it_is(os.path.join(folder, name) for folder in folders for name in names)
        self._keep_as_it_is(caller.search_path(caller.variables()).split(os.pathsep))

    def _keep_as_it_is(self, protected: Iterable[str | Path]) -> None:
        for path in map(os.path.abspath, protected):
            if path in self._occupant.folders or path == self._occupant.cwd:
                continue
            if os.path.exists(path) and self._is_writable(path):
                self.confinement.add("read-only", path)
            self.watch.add(path)

    def _hide_secrets(self) -> None:
        occupant, plan = self._occupant, self._occupant.plan
        own = {os.path.realpath(path) for path in plan.agent.adapter.home_files(self._env).sign_ins} if plan else set()
        agents = Roster(self._config).all().values()
        sign_ins = [
            str(path) for each in agents for path in each.adapter.home_files(locating.environment(each)).sign_ins
        ]
        allowed = [os.path.realpath(caller.absolute(path)) for path in self._config.in_sandbox.readable]
        patterns = [rule.pattern for rule in occupant.policy.allow if rule.kind == "read" and rule.pattern]
        for name in (*secrets.credentials(self._env), *sign_ins, *secrets.sockets(self._env)):
            path = os.path.realpath(name)
            is_allowed = any(f"{path}/".startswith(f"{each}/") for each in allowed)
            is_allowed = is_allowed or any(paths.allows(pattern, path, occupant.cwd) for pattern in patterns)
            if not (is_allowed or path in own or self.confinement.treatment_of(path) in ("private", "hidden")):
                self.confinement.add("hidden", path)
                if not os.path.exists(path):
                    self._absent_secrets.append(path)
        for path in allowed:
            if self.confinement.treatment_of(path) == "hidden" and not path.startswith(str(self._data)):
                self.confinement.add("read-only", path)

    def _apply_denies(self) -> None:
        """A deny also beats what lies within its folder."""
        confinement = self.confinement
        for path in self.denied.unwritable:
            if confinement.treatment_of(path) == "writable":
                confinement.add("read-only", path)
            confinement.add("read-only", *(each for each in self._places_in(path) if self._is_writable(each)))
        for path in self.denied.unreadable:
            if confinement.treatment_of(path) != "private":
                confinement.add("hidden", path, *self._places_in(path))

    def _places_in(self, folder: str) -> list[str]:
        return [path for path in self.confinement.places if path.startswith(f"{folder}/")]

    def is_intact(self) -> bool:
        """A mount goes with its file. A path that is new, or was replaced as editors save, has no protection."""
        has_new_secret = any(map(os.path.exists, self._absent_secrets))
        return not has_new_secret and self._state_of_protected_paths() == self._protected

    def _state_of_protected_paths(self) -> dict[str, tuple[int, int]]:
        """Inodes are used again, so the time of change counts too, except in folders that change all the time."""
        confinement, data, states = self.confinement, os.path.realpath(self._data), {}
        for path, treatment in confinement.places.items():
            lies_in_the_open = confinement.treatment_of(os.path.dirname(path)) == "writable"
            if treatment == "hidden" or (treatment != "writable" and lies_in_the_open):
                is_busy = os.path.basename(path) == ".git" or path == data
                with contextlib.suppress(OSError):
                    status = os.lstat(path)
                    states[path] = status.st_ino, 0 if is_busy else status.st_ctime_ns
        return states

    def close(self) -> None:
        self.watch.end()
        self._placeholders.release()
        if self._temporary and not self._occupant.scratch:
            shutil.rmtree(self._temporary, ignore_errors=True)


@contextlib.asynccontextmanager
async def confined(outside: Executor, occupant: Occupant, config: Config, data: Path) -> AsyncIterator[Executor]:
    sandbox = await even_if_cancelled(lambda: Sandbox(occupant, config, data, occupant.denied_paths(data)))
    try:
        yield SandboxExecutor(outside, sandbox.confinement)
    finally:
        sandbox.close()


def executor_for_commands(
    outside: Executor, policy: Policy | None, worktree: "Worktree", config: Config, scratch: str | None = None
) -> contextlib.AbstractAsyncContextManager[Executor]:
    """For a set-up, or with `scratch` for a check. They write all over their worktree, whatever the access level."""
    if policy is None or not policy.sandbox:
        return contextlib.nullcontext(outside)
    deny, required = (tuple(rule for rule in rules if rule.pattern) for rules in (policy.deny, policy.required))
    with_patterns = replace(policy, deny=deny, required=required)
    occupant = Occupant(with_patterns, worktree.path, (worktree.path,), worktree, None, scratch)
    return confined(outside, occupant, config, worktree.own_folder.parents[1])
