"""The steps that make a worktree a working copy of the project, for an agent and for a check alike."""

from pathlib import Path

from ..agents.registry import Roster
from ..execution.command import run_shell
from ..execution.executor import Executor
from ..model import caller
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.rules import Policy
from ..system.threads import in_thread
from . import manifest, supplies, worktrees
from .confining import executor_for_commands
from .ignored import Kind, list_ignored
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
