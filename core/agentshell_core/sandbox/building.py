"""This module builds the sandbox of an agent, a check or a set-up. Building blocks, so do it in a thread."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..agents import locating, planning
from ..agents.adapter import LaunchPlan
from ..agents.home_files import HomeFiles
from ..agents.registry import Roster
from ..execution.executor import Executor
from ..model import caller
from ..model.config import Config
from ..model.errors import AgentShellError, UsageError
from ..model.rules import Policy, SandboxMethod
from ..policy import paths, secret_files
from ..system import places
from ..system.files import config_path, is_repository, project_root
from ..system.threads import even_if_cancelled
from ..workspace.git import git_paths, trees
from . import denied_paths, hidden_sockets, proxy_settings
from .advice import Adviser
from .caches.project_caches import ProjectCaches, variables_for_cli
from .confinement import Confinement, is_within
from .denied_paths import DeniedPaths
from .executor import SandboxExecutor
from .placeholders import Placeholders
from .watch import SettingsWatch

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ..workspace.worktree.worktrees import Worktree

_OUR_SETTINGS = ("policies.toml", "grants.toml", "themes")
# Within an agent's settings folder, these hold prompts that a task may well be about. In a worktree they can be edited.
_FOLDERS_OF_PROMPTS = ("agents", "commands", "prompts", "skills")
# A CLI writes into these folders of its home as it starts, so a change there is no news.
_FILLED_BY_CLIS = ("bin", "packages", "pkg", "plugins", "skills")
# Claude Code ignores TMPDIR on macOS, and reads the last of these.
_TEMPORARY_FOLDER_VARIABLES = ("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR")


class Occupant(NamedTuple):
    """The occupant is the agent or the command that a sandbox is built for."""

    policy: Policy  # Its `confined_by` names the method.
    cwd: str
    folders: tuple[str, ...]  # These are its workspace: the main folder, and then the added ones.
    worktree: "Worktree | None"
    plan: LaunchPlan | None = None  # Only an agent has this.
    scratch: str | None = None  # Only a check has this folder, for its report and its temporary files.

    def denied_paths(self, data: Path) -> DeniedPaths:
        """Search the disk for what the policy's denies cover."""
        return denied_paths.find(
            self.policy, self.cwd, add_dirs=self.folders[1:], skipped=str(places.working_folder(data))
        )


class _GitPaths(NamedTuple):
    git_folders: list[str | Path]  # These belong to the repositories and their submodules.
    named_by_config: list[str]


class Sandbox:
    """A sandbox is a confinement, with the placeholders and the watch that complete it.

    Close it once its processes have ended.
    """

    def __init__(self, occupant: Occupant, config: Config, data: Path, denied: DeniedPaths) -> None:
        assert occupant.policy.confined_by, "choosing.py settles the method before a sandbox is built"
        is_check = occupant.scratch is not None
        self.confinement = Confinement(has_network=not is_check or config.in_sandbox.check_network)
        self.denied = denied
        self.watch = SettingsWatch()
        is_agent = occupant.plan is not None
        self._may_edit = not is_agent or occupant.policy.permits("edit")
        self.adviser = Adviser(self.confinement, denied, occupant.cwd, is_agent, self._may_edit)
        self._method: SandboxMethod = occupant.policy.confined_by
        self._occupant = occupant
        self._config = config
        self._data = data
        self._env: Mapping[str, str] = occupant.plan.request.env if occupant.plan else caller.variables()
        self._absent_secrets: list[str] = []
        self._placeholders = Placeholders(data)
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self._placeholders.release)
        try:
            places.make_working_folder(data)
            self._build()
            self._states_at_start = self._states_of_protected_paths()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise AgentShellError(f"Nothing was run: the sandbox cannot be prepared. {error}") from None
            raise

    def executor(self, outside: Executor) -> SandboxExecutor:
        """Return an executor that has `outside` start each program within this sandbox."""
        return SandboxExecutor(outside, self._method, self.confinement)

    def is_intact(self) -> bool:
        """Say whether all that was protected at the start still is.

        A mount goes with its file. So a path that is new, or that an editor has replaced on saving, has no protection.
        """
        has_new_secret = any(map(os.path.exists, self._absent_secrets))
        return not has_new_secret and self._states_of_protected_paths() == self._states_at_start

    def close(self) -> None:
        self._cleanup.close()

    def _build(self) -> None:
        if self._method == "landlock" and not self.confinement.has_network:
            raise UsageError("in_sandbox.check_network = false needs bubblewrap, which does not work on this machine.")
        self._open_the_workspace()
        if self._method == "bubblewrap":
            self._hide_temporary_folders()
        else:
            self._give_a_temporary_folder()
        writable_folders = [folder for folder in self._occupant.folders if self._is_writable(folder)]
        with ThreadPoolExecutor(1) as pool:  # git answers while we load the other agents' adapters.
            asking_git = pool.submit(copy_context().run, self._ask_git, writable_folders)
            self._protect_settings()
            self._hide_secrets()
            self._protect_git(asking_git.result())
        if self._may_edit:
            self._give_caches()
        self._apply_denies()
        worktree = self._occupant.worktree
        if worktree and worktree.seal:
            self._hide_later_code(worktree.seal.hidden)
            self._show_needed_programs(worktree.dependencies.values(), worktree.seal.installed_copies)
            self._hide_conversations()

    def _is_writable(self, path: str | Path) -> bool:
        return self.confinement.treatment_of(os.path.realpath(path)) == "writable"

    def _lies_in_a_writable_folder(self, path: str) -> bool:
        """Say whether any folder above a path is writable, even if a nearer one, such as `.git`, is not."""
        return any(map(self._is_writable, Path(os.path.realpath(path)).parents))

    # What the occupant may write.

    def _open_the_workspace(self) -> None:
        occupant = self._occupant
        confinement = self.confinement
        confinement.add("hidden", *places.data_and_annex(self._data))
        confinement.add("writable" if self._may_edit else "read-only", *occupant.folders)
        if occupant.worktree:
            confinement.add("read-only", occupant.worktree.own_folder)
            if self._may_edit:
                confinement.add("writable", *occupant.worktree.writable_outside())
        for folder in map(caller.absolute, self._config.in_sandbox.writable):
            if not os.path.lexists(folder):
                os.makedirs(folder)
            confinement.add("writable", folder)
        if occupant.scratch:
            confinement.add("writable", occupant.scratch)
        if occupant.plan:
            planning.write_files(occupant.plan)
            confinement.add("read-only", *{path.parent for path in occupant.plan.files})
            self._open_own_home(occupant.plan.agent.adapter.home_files(self._env))
            if self._method == "seatbelt":
                self._open_the_keychain()

    def _open_the_keychain(self) -> None:
        """Let a CLI on macOS read and renew its sign-in. A renewal that cannot be saved would sign the user out."""
        self.confinement.has_keychain = True
        self.confinement.add("writable", self._keychains())

    def _keychains(self) -> str:
        return os.path.realpath(Path(self._env.get("HOME", "/nonexistent"), "Library/Keychains"))

    def _give_caches(self) -> None:
        """Let package managers and compilers write to caches that start with what the user's own hold."""
        occupant = self._occupant
        if occupant.worktree:
            caches = ProjectCaches.of_worktree(occupant.worktree, self._config, self._data)
        else:
            caches = ProjectCaches(project_root(occupant.cwd), "agents", self._config, self._data)
        caches.ensure()
        if occupant.worktree:
            caches.adopt_node_modules(occupant.worktree.path)
        variables = caches.variables()
        if not occupant.scratch:  # A check builds within its worktree, where each run starts from the base's build.
            variables |= caches.build_variables(project_root(occupant.cwd))
        if occupant.plan:
            variables = variables_for_cli(variables, occupant.plan.agent.adapter.home_files(self._env))
        if self.confinement.treatment_of(os.path.realpath(caller.expand_user("~/.npmrc"))) == "hidden":
            variables["npm_config_userconfig"] = str(caches.npm_settings)
        self.confinement.add("writable", caches.folder)
        self.confinement.variables.update(variables)

    def _open_own_home(self, files: HomeFiles) -> None:
        """Let the CLI write its own folders in the user's home, but not its settings there."""
        confinement = self.confinement
        for folder in (*files.writable, *files.private):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        confinement.add("writable", *files.writable)
        self._make_private(*files.private)

        for folder in files.settings_folders:
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                confinement.add("read-only", folder)
            elif self._method == "bubblewrap" or not self._is_writable(folder):
                self._make_private(folder)  # The CLI may need to fill it as it starts.
            else:
                confinement.add("read-only", folder)
        for file in files.settings_files:
            self._protect_settings_file(file, blank=files.blanks.get(file.name))
        for path in (*files.settings_files, *files.settings_folders):
            is_unprotected = os.path.islink(path) or (self._method == "landlock" and path.name not in _FILLED_BY_CLIS)
            if is_unprotected and self._is_writable(path.parent):
                self.watch.add(str(path))

    def _make_private(self, *folders: Path) -> None:
        """Give the occupant empty folders in place of these. Only bubblewrap can, so the others open the real ones."""
        if self._method == "bubblewrap":
            self.confinement.add("private", *folders)
        else:
            self.confinement.add("writable", *folders)

    def _protect_settings_file(self, file: Path, blank: str | None) -> None:
        """Make a CLI's settings file read-only. `blank` is what the CLI needs to find in it if it is missing."""
        is_needed_by_cli = blank is not None and self.confinement.treatment_of(str(file)) == "read-only"
        can_be_protected = self._is_writable(file) and self._method != "landlock"
        if can_be_protected or is_needed_by_cli:
            empty_settings = "{}" if file.suffix == ".json" else ""
            self._placeholders.hold(file, blank or empty_settings)
        self.confinement.add("read-only", file)

    # Temporary folders.

    def _give_a_temporary_folder(self) -> None:
        """Make a writable temporary folder, since only bubblewrap can give the occupant a /tmp of its own."""
        variables = self.confinement.variables
        folder = self._occupant.scratch  # A check has one already, and its variables name a folder in it.
        if folder is None:
            folder = self._placeholders.make_temporary_folder()
            self.confinement.add("writable", folder)
            variables.update(dict.fromkeys(_TEMPORARY_FOLDER_VARIABLES, folder))
        variables["TMPPREFIX"] = os.path.join(folder, "zsh")  # zsh keeps its here-documents there.
        java_options = self._env.get("JAVA_TOOL_OPTIONS", "")  # Java ignores TMPDIR.
        variables["JAVA_TOOL_OPTIONS"] = f'"-Djava.io.tmpdir={folder}" {java_options}'.strip()

    def _hide_temporary_folders(self) -> None:
        """Replace the shared temporary folders by empty ones, which hides the sockets in them too.

        Whatever holds the occupant's programs or its project stays in sight.
        """
        confinement = self.confinement
        temporary_folders = ("/tmp", f"/run/user/{os.getuid()}")
        needed = self._paths_in_use()
        needed += [target for target in _targets_of_linked_programs(self._env) if target.startswith(temporary_folders)]
        spellings = {*needed, *map(os.path.realpath, set(needed))}
        for folder in filter(os.path.isdir, temporary_folders):
            if folder not in confinement.places:
                confinement.add("private", folder)
            for path in spellings:
                self._keep_in_sight(path, folder)
        if not self._occupant.scratch:
            confinement.variables.update(dict.fromkeys(_TEMPORARY_FOLDER_VARIABLES, "/tmp"))

    def _paths_in_use(self) -> list[str]:
        """List the project's folders, our own program, and each path that the environment or the arguments name."""
        occupant = self._occupant
        in_use = [*paths.checkouts(project_root(occupant.cwd)), *occupant.folders, __file__, sys.executable]
        for value in self._env.values():
            in_use += [part for part in value.split(":") if part.startswith("/")]
        if occupant.plan:
            in_use += [word for word in occupant.plan.argv if word.startswith("/")]
        if occupant.worktree:
            in_use += occupant.worktree.neighbours
        in_use += map(caller.absolute, self._config.in_sandbox.readable)
        return in_use

    def _keep_in_sight(self, path: str, temporary_folder: str) -> None:
        """Show, read-only, the entry of the temporary folder that holds this path. A socket is never shown."""
        prefix = f"{temporary_folder}/"
        if not path.startswith(prefix) or not (os.path.isdir(path) or os.path.isfile(path)):
            return
        top_name = path.removeprefix(prefix).partition("/")[0]
        top = os.path.join(temporary_folder, top_name)
        if self.confinement.treatment_of(top) == "private":
            self.confinement.add("read-only", top)

    # git.

    def _ask_git(self, folders: list[str]) -> _GitPaths:
        found = _GitPaths([], [])
        is_agent = self._occupant.plan is not None
        for root in map(project_root, folders):
            if is_repository(Path(root)):
                found.git_folders.extend([*git_paths.git_folders(root), *git_paths.of_submodules(root)])
                found.named_by_config.extend(git_paths.named_by_config(root, with_hooks=is_agent))
        return found

    def _protect_git(self, found: _GitPaths) -> None:
        occupant = self._occupant
        for folder in filter(self._is_writable, occupant.folders):
            # In a folder that is no repository yet, the agent could otherwise make one with hooks of its own.
            if self._method != "landlock":
                self._placeholders.hold(Path(folder, ".git"), None)
            self.confinement.add("read-only", Path(folder, ".git"))
        self.confinement.add("read-only", *found.git_folders)
        self._keep_unchanged(path for path in found.named_by_config if not self._is_copy_of_hooks(path))
        if self._method == "landlock" and not occupant.worktree:
            self._watch_git(found.git_folders)
        if occupant.worktree and self._is_writable(occupant.cwd):
            self._let_it_commit(occupant.worktree)

    def _is_copy_of_hooks(self, path: str) -> bool:
        """Say whether a folder of hooks was generated, as husky's is. Each `npm install` has to write that again."""
        worktree = self._occupant.worktree
        if worktree is None or not is_within(path, worktree.path):
            return False
        folder = os.path.relpath(path, worktree.path)
        return folder.endswith(".husky/_") and any(is_within(given, folder) for given in worktree.included)

    def _watch_git(self, git_folders: list[str | Path]) -> None:
        """Watch what makes git run programs, since Landlock leaves a repository within the workspace writable."""
        for folder in git_folders:
            self.watch.add(os.path.join(folder, "config"))
            self.watch.add(os.path.join(folder, "hooks"))

    def _let_it_commit(self, worktree: "Worktree") -> None:
        """Give a worktree a repository of its own, since the user's is read-only to it."""
        from ..workspace.worktree import private_git  # A session in the user's own files starts faster without it.

        is_agent = self._occupant.plan is not None
        if is_agent or self._method != "bubblewrap":
            pointer = private_git.ensure(worktree)  # The redirect of the `.git` file brings it up to date.
        else:
            pointer = private_git.prepare(worktree)
        if self._method == "bubblewrap":
            self.confinement.stand_ins[os.path.realpath(Path(worktree.path, ".git"))] = str(pointer)
        self.confinement.add("writable", worktree.private_git)

    # Settings, secrets and denies.

    def _protect_settings(self) -> None:
        """Protect our settings, any agent's settings in the project, and the folders on our own PATH."""
        occupant = self._occupant
        our_config = config_path()
        self._keep_unchanged([our_config, *(our_config.with_name(name) for name in _OUR_SETTINGS)])
        self.confinement.add("hidden", our_config)  # A profile can hold a key.
        if occupant.plan and occupant.policy.permits("edit"):
            self._keep_unchanged(self._settings_in_project())
        self._keep_unchanged(caller.search_path(caller.variables()).split(os.pathsep))

    def _settings_in_project(self) -> list[str]:
        """List the paths in the workspace at which any agent's CLI looks for settings."""
        occupant = self._occupant
        names = Roster(self._config).settings_files()
        found = []
        for folder in dict.fromkeys([*occupant.folders, occupant.cwd]):
            found += [os.path.join(folder, name) for name in names]
        if not occupant.worktree:
            return found
        protected = []
        for path in found:
            if os.path.isdir(path) and not os.path.islink(path):
                self.watch.add(path)
                protected += [os.path.join(path, name) for name in os.listdir(path) if name not in _FOLDERS_OF_PROMPTS]
            else:
                protected.append(path)
        return protected

    def _keep_unchanged(self, protected: Iterable[str | Path]) -> None:
        """Make each path read-only, or watch it where the sandbox cannot do that. The workspace itself is spared."""
        for path in map(os.path.abspath, protected):
            if path in self._occupant.folders or path == self._occupant.cwd:
                continue
            is_out_of_reach = os.path.exists(path) and not os.path.islink(path) and self._method != "landlock"
            if self._is_writable(os.path.dirname(path)) and not is_out_of_reach:
                self.watch.add(path)
            if os.path.exists(path) and self._is_writable(path):
                self.confinement.add("read-only", path)

    def _hide_secrets(self) -> None:
        """Hide credentials, sockets and the other agents' sign-ins, except those that the user has allowed."""
        confinement = self.confinement
        own_sign_ins = self._own_sign_ins()
        readable = [os.path.realpath(caller.absolute(path)) for path in self._config.in_sandbox.readable]
        secret_paths = [*secret_files.credentials(self._env), *self._all_sign_ins()]
        sockets = hidden_sockets.sockets(self._env)
        if self._method == "bubblewrap":  # The other methods refuse every socket that is not listed.
            secret_paths += sockets
        elif self._method == "seatbelt":  # It opens those in a writable folder, so that programs can use their own.
            secret_paths += filter(self._lies_in_a_writable_folder, sockets)
        confinement.sockets += [*map(os.path.realpath, hidden_sockets.NAME_SERVICES), *readable]
        for path in map(os.path.realpath, sockets):
            if self._user_allows_reading(path, readable):
                confinement.sockets.append(path)
        for path in map(os.path.realpath, secret_paths):
            is_out_of_sight = confinement.treatment_of(path) in ("private", "hidden")
            if is_out_of_sight or path in own_sign_ins or self._user_allows_reading(path, readable):
                continue
            confinement.add("hidden", path)
            if not os.path.exists(path):
                self._absent_secrets.append(path)

        # A readable path may lie within a hidden folder. Our data stays hidden all the same.
        our_folders = tuple(map(str, places.data_and_annex(self._data)))
        for path in (*readable, *proxy_settings.certificate_bundles(self._env)):
            if confinement.treatment_of(path) == "hidden" and not path.startswith(our_folders):
                confinement.add("read-only", path)

    def _own_sign_ins(self) -> set[str]:
        plan = self._occupant.plan
        if plan is None:
            return set()
        sign_ins = plan.agent.adapter.home_files(self._env).sign_ins
        return {self._keychains(), *map(os.path.realpath, sign_ins)}

    def _all_sign_ins(self) -> list[str]:
        sign_ins: list[str] = []
        for agent in Roster(self._config).all().values():
            files = agent.adapter.home_files(locating.environment(agent))
            sign_ins += map(str, files.sign_ins)
        return sign_ins

    def _user_allows_reading(self, path: str, readable: list[str]) -> bool:
        if any(is_within(path, folder) for folder in readable):
            return True
        patterns = [rule.pattern for rule in self._occupant.policy.allow if rule.kind == "read" and rule.pattern]
        return any(paths.allows(pattern, path, self._occupant.cwd) for pattern in patterns)

    def _apply_denies(self) -> None:
        """Protect and hide what the denies cover. A deny of a folder also beats the places that lie within it."""
        confinement = self.confinement
        for path in self.denied.unwritable:
            if confinement.treatment_of(path) == "writable":
                confinement.add("read-only", path)
            writable_inside = [place for place in self._places_in(path) if self._is_writable(place)]
            confinement.add("read-only", *writable_inside)
        for path in self.denied.unreadable:
            if confinement.treatment_of(path) != "private":
                confinement.add("hidden", path, *self._places_in(path))

    # A sealed worktree.

    def _hide_later_code(self, hidden: Iterable[str]) -> None:
        """Hide these paths, also where the user has opened a part of one. Our own folders may lie within one."""
        our_folders = [os.path.realpath(folder) for folder in places.data_and_annex(self._data)]
        for path in hidden:
            ours_inside = [folder for folder in our_folders if is_within(folder, path)]
            inside = [place for place in self._places_in(path) if not trees.is_under(place, ours_inside)]
            if inside or self.confinement.treatment_of(path) != "private":
                self.confinement.add("hidden", path, *inside)

    def _show_needed_programs(self, dependencies: Iterable[str], installed_copies: Iterable[str]) -> None:
        """Show those of the user's dependencies that hold the agent's CLI or our hooks, without the project's code."""
        plan = self._occupant.plan
        if plan is None:
            return
        programs = [plan.argv[0], sys.executable, __file__]
        for folder in map(os.path.realpath, dependencies):
            holds_a_program = any(is_within(os.path.realpath(os.path.dirname(path)), folder) for path in programs)
            if holds_a_program and self.confinement.treatment_of(folder) == "hidden":
                self.confinement.places[folder] = "read-only"
                self.confinement.add("hidden", *(path for path in installed_copies if is_within(path, folder)))

    def _hide_conversations(self) -> None:
        """Hide what the CLIs have stored of other sessions. Only bubblewrap can do that for the occupant's own CLI."""
        own = HomeFiles()
        if self._occupant.plan:
            own = self._occupant.plan.agent.adapter.home_files(self._env)
        own_paths = set(own.conversations)
        for agent in Roster(self._config).all().values():
            conversations = agent.adapter.home_files(locating.environment(agent)).conversations
            self._hide_unless_out_of_sight(path for path in conversations if path not in own_paths)
        if self._method != "bubblewrap":
            return
        for path in own_paths:
            if not path.exists():  # An attempt that runs beside this one would make it.
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._hide_unless_out_of_sight(path for path in own_paths if path.is_file())
        self.confinement.add("private", *(path for path in own_paths if path.is_dir()))
        self.confinement.variables.update(own.without_conversations)

    def _hide_unless_out_of_sight(self, paths_to_hide: Iterable[Path]) -> None:
        for path in map(os.path.realpath, paths_to_hide):
            if self.confinement.treatment_of(path) not in ("private", "hidden"):
                self.confinement.add("hidden", path)

    def _places_in(self, folder: str) -> list[str]:
        return [path for path in self.confinement.places if path.startswith(f"{folder}/")]

    def _states_of_protected_paths(self) -> dict[str, tuple[int, int]]:
        """Return the inode and the time of change of each path that only its own mount protects.

        Inodes are used again, which is why the time counts too. It is left out for folders that change all the time.
        """
        confinement = self.confinement
        our_folders = [os.path.realpath(folder) for folder in places.data_and_annex(self._data)]
        states = {}
        for path, treatment in confinement.places.items():
            is_in_writable_folder = confinement.treatment_of(os.path.dirname(path)) == "writable"
            relies_on_its_mount = treatment == "hidden" or (treatment != "writable" and is_in_writable_folder)
            if not relies_on_its_mount:
                continue
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                is_busy = os.path.basename(path) == ".git" or path in our_folders
                changed_at = 0 if is_busy else status.st_ctime_ns
                states[path] = (status.st_ino, changed_at)
        if self._occupant.worktree:  # Each turn points this file at the private repository, and back.
            states.pop(os.path.realpath(Path(self._occupant.worktree.path, ".git")), None)
        if self._method == "landlock":
            # The home folder holds secrets, so Landlock opens it entry by entry. A new or replaced entry is unreadable.
            with contextlib.suppress(OSError):
                for entry in os.scandir(self._env.get("HOME", "/nonexistent")):
                    states[entry.path] = (entry.inode(), 0)
        return states


def _targets_of_linked_programs(env: Mapping[str, str]) -> Iterator[str]:
    """Yield the target of each program on PATH that is a symlink."""
    for folder in set(map(os.path.realpath, caller.search_path(env).split(os.pathsep))):
        with contextlib.suppress(OSError):
            yield from [os.readlink(entry.path) for entry in os.scandir(folder) if entry.is_symlink()]


@contextlib.asynccontextmanager
async def open_sandbox(occupant: Occupant, config: Config, data: Path) -> AsyncIterator[Sandbox]:
    """Build a sandbox in a thread, give it to the block, and close it afterwards."""
    sandbox = await even_if_cancelled(lambda: Sandbox(occupant, config, data, occupant.denied_paths(data)))
    try:
        yield sandbox
    finally:
        await even_if_cancelled(sandbox.close)
