"""The steps that make a worktree a working copy of the project, for an agent and for a check alike."""

import contextlib
from pathlib import Path

from ..agents.registry import Roster
from ..execution.command import run_shell
from ..execution.executor import Executor
from ..model import caller
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.rules import Policy
from ..system.threads import in_thread
from . import git, manifest, project_identity, submodules, supplies, worktrees
from .confining import executor_for_commands
from .ignored import Kind, list_ignored
from .snapshots import Snapshot
from .start import Start
from .worktrees import State, Worktree


def create(
    data: Path, name: str, start: Start, cwd: str, config: Config, check: str | None, state: State = "preparing"
) -> tuple[Worktree, list[str]]:
    """The checkout with the files that an agent needs at once, and notes for the user. Dependencies come later."""
    worktree = worktrees.check_out(data, name, start, cwd, state)
    try:
        notes = supplies.include_files(worktree, start, config.worktree.copy, Roster(config).project_files())
        supplies.plan_dependencies(worktree, start, check)
        manifest.record(worktree, worktree.included)
    except OSError as error:
        raise AgentShellError(f"Cannot make the worktree {worktree.path}: {error}.") from None
    worktree.save()
    return worktree, start.notes + notes


def create_for_check(
    data: Path, name: str, snapshot: Snapshot, tree: str, dependencies_from: str | None, config: Config, command: str
) -> Worktree:
    """Make a throw-away worktree that holds `tree`, in which the check `command` can run.

    Its dependencies are planned but not yet copied. They are the user's, or those of the worktree `dependencies_from`.
    """
    root = snapshot.root
    project_identity.require_present(root)
    modules = submodules.checked_out(root) if snapshot.submodules else []
    commit = git.resolve(root, snapshot.start or "HEAD") or git.resolve(root, "HEAD") or ""
    start = Start(root, snapshot.objects, commit, tree, modules, list_ignored(root, modules), [])
    copy, _ = create(data, name, start, root, config, command, "temporary")
    if dependencies_from:
        with contextlib.suppress(AgentShellError):  # Without that worktree, the user's dependencies have to do.
            source = worktrees.load(dependencies_from)
            if source.has_dependencies:
                supplies.use_dependencies_of(copy, source, list_ignored(source.path, source.submodules))
    return copy


async def set_up(executor: Executor, worktree: Worktree, config: Config, policy: Policy | None) -> None:
    """Run the user's set-up command, if there is one. What it leaves is part of the base, and no agent's change."""
    if not (command := config.worktree.setup):
        return
    variables = worktree.variables(caller.variables())
    async with executor_for_commands(executor, policy, worktree, config) as confined:
        done = await run_shell(confined, command, worktree.path, timeout=config.limits.command_seconds, env=variables)
    await in_thread(_add_to_base, worktree)
    if done.exit_code != 0:
        raise AgentShellError(f"The set-up command failed in {worktree.path}: {done.output[-1000:] or done.exit_code}")


def _add_to_base(worktree: Worktree) -> None:
    worktree.base = manifest.read(worktree, naming_the_rest=False).tree
    made = [path for path, kind in list_ignored(worktree.path, worktree.submodules).items() if kind is Kind.OTHER]
    manifest.record(worktree, [*worktree.included, *made])
    worktree.save()
