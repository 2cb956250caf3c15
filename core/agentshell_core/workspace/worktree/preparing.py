"""The steps that make a worktree a working copy of the project, for an agent and for a check alike."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...agents.registry import Roster
from ...agents.trust.project_config import worktree_settings
from ...execution.command import run_shell
from ...execution.executor import Executor
from ...model import caller
from ...model.completed import Completed
from ...model.config import Config
from ...model.errors import AgentShellError
from ...system.threads import even_if_cancelled, in_thread
from ..git import checkouts, object_store, project_identity, trees
from . import allowed_environments, manifest, own_output, provisioning, staging_guard, surroundings, worktrees
from .ignored import Kind, list_ignored
from .snapshots import Snapshot
from .start import Start, start_from_tree
from .worktrees import Worktree, WorktreeState, delete_folder

# Entering this gives the executor for the set-up command, which may be a sandbox that lasts until the exit.
SetUpExecutor = contextlib.AbstractAsyncContextManager[Executor]


class SetUpFailed(AgentShellError):
    """Reports that the set-up command ran, and did not succeed."""


def create(
    data: Path, name: str, start: Start, cwd: str, config: Config, check: str | None, state: WorktreeState = "preparing"
) -> tuple[Worktree, list[str]]:
    """Make a worktree with the files that an agent needs at once, and return it with notes for the user.

    Its dependencies are planned, and are copied later.
    """
    worktree = worktrees.new_record(data, name, start, cwd, commands_for(start.root, config, check))
    worktree.state = state
    try:
        worktree.save()
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(Roster(config).all)  # `supply` needs every adapter, so they load while git works.
            worktrees.add_checkout(data, worktree, start.commit)
            worktree.base, worktree.sparse_tree = worktrees.write_start(worktree, start)
        worktree.before_setup = worktree.base
        notes = supply(worktree, start, config, check)
    except OSError as error:
        raise AgentShellError(f"Cannot make the worktree {worktree.path}: {error}.") from None
    worktree.save()
    return worktree, start.notes + notes


def commands_for(root: str, config: Config, check: str | None) -> list[str]:
    """List the commands that we will run in a worktree of `root`."""
    return [command for command in (check, worktree_settings(config, root).setup) if command]


def supply(worktree: Worktree, start: Start, config: Config, check: str | None) -> list[str]:
    """Give a fresh checkout its settings and listed files, plan its dependencies, and record its manifest."""
    worktree.check = check
    listed = worktree_settings(config, worktree.root).copy
    roster = Roster(config)
    # An agent's settings need trust where they are, so a worktree gets none from above.
    surroundings.link(worktree.root, worktree.path, worktree.neighbours, left_out=roster.settings_files())
    beside_checkout = Path(worktree.path).with_name(worktree.private_git.name)
    if not (beside_checkout == worktree.private_git or beside_checkout.is_symlink()):
        beside_checkout.symlink_to(worktree.private_git)  # Users fetch from WORKTREE/../.private-git.
    notes = provisioning.include_files(worktree, start, listed, roster.project_files())
    worktree.trusted_by_mise = allowed_environments.record(worktree.root, worktree.path, worktree.included)
    provisioning.plan_dependencies(worktree, start, check)
    manifest.record(worktree, worktree.included)
    if worktree.state != "temporary":
        dependencies = [path for path in worktree.relative_dependencies() if not path.startswith("../")]
        staging_guard.add(worktree.own_folder, worktree.root, [*start.untracked, *worktree.included, *dependencies])
        unwatched = checkouts.unwatched_paths(worktree.root)
        staging_guard.hide_tracked(worktree.path, [*start.untracked, *worktree.included, *unwatched])
    return notes


def create_for_check(
    data: Path, name: str, snapshot: Snapshot, tree: str, dependencies_from: str | None, config: Config, command: str
) -> Worktree:
    """Make a throw-away worktree that holds `tree`, in which the check `command` can run.

    Its dependencies are planned but not yet copied. They are the user's, or those of the worktree `dependencies_from`.
    """
    root = snapshot.root
    project_identity.require_present(root)
    start = start_from_tree(root, snapshot.objects, snapshot.start, tree, has_submodules=bool(snapshot.submodules))
    copy, _ = create(data, name, start._replace(seal=snapshot.seal), root, config, command, "temporary")
    if dependencies_from:
        with contextlib.suppress(AgentShellError):  # Without that worktree, the user's dependencies have to do.
            provisioning.use_dependencies_of(copy, worktrees.load(dependencies_from))
    return copy


async def set_up(executor: SetUpExecutor, worktree: Worktree, config: Config) -> None:
    """Run the user's set-up command, if there is one. What it leaves is part of the base, and no agent's change."""
    if not worktree_settings(config, worktree.root).setup:
        return
    failure = await _run_set_up(executor, worktree, config)
    await in_thread(_add_to_base, worktree)
    if failure:
        raise failure


async def _run_set_up(executor: SetUpExecutor, worktree: Worktree, config: Config) -> AgentShellError | None:
    """Run the set-up command, and return its failure, which the executor's sandbox may have explained."""
    command = worktree_settings(config, worktree.root).setup or ""
    variables = worktree.variables(caller.variables())
    timeout = config.limits.command_seconds
    try:
        async with executor as entered:
            done = await run_shell(entered, command, worktree.path, timeout=timeout, env=variables)
            _require_success(worktree, done)
    except AgentShellError as failure:
        return failure
    return None


def _require_success(worktree: Worktree, done: Completed) -> None:
    if done.exit_code != 0:
        raise SetUpFailed(f"The set-up command failed in {worktree.path}: {done.output[-1000:] or done.exit_code}")


def _add_to_base(worktree: Worktree) -> None:
    with object_store.writing(worktree.objects):
        worktree.base = manifest.read(worktree, naming_the_rest=False).tree
        object_store.keep(worktree.objects, worktree.id, worktree.base)
    kinds = list_ignored(worktree.path, worktree.submodules)
    dependencies = [path for path, kind in kinds.items() if kind is Kind.DEPENDENCY]
    made = [path for path, kind in kinds.items() if kind is not Kind.DEPENDENCY]
    manifest.record(worktree, [*worktree.included, *made], dependencies)
    if worktree.state != "temporary":
        staging_guard.add(worktree.own_folder, worktree.root, kinds)
    provisioning.mark_supplied(worktree)


async def set_up_again(executor: SetUpExecutor, worktree: Worktree, config: Config) -> None:
    """Run the set-up command in a rebuilt worktree, for the ignored files that it makes.

    The worktree holds work by now, so whatever the command does to that work is taken back.
    """
    try:
        tree = await in_thread(_copy_work_aside, worktree)
        try:
            failure = await _run_set_up(executor, worktree, config)
        finally:
            await even_if_cancelled(_put_work_back, worktree, tree)
    except OSError as error:
        raise AgentShellError(f"Cannot set the worktree {worktree.path} up: {error}.") from None
    if failure:
        raise failure


def _aside(worktree: Worktree) -> Path:
    return worktree.own_folder / ".before-set-up"


def _own_output(worktree: Worktree, tree: str) -> own_output.OwnOutput:
    return own_output.find(worktree, trees.entries(worktree.objects, tree), manifest.load(worktree).given)


def _copy_work_aside(worktree: Worktree) -> str:
    """Copy the worktree's own ignored files aside, and return the tree of the others."""
    with object_store.writing(worktree.objects):
        tree = manifest.read(worktree, naming_the_rest=False).tree
        object_store.keep(worktree.objects, worktree.id, tree)
    if not _aside(worktree).exists():  # Otherwise a set-up was killed, and that copy is the true one.
        draft = worktree.own_folder / ".incoming"
        delete_folder(draft)
        draft.mkdir()
        output = _own_output(worktree, tree)
        own_output.carry(worktree.path, draft, output.files + output.in_dependencies, as_links=False)
        draft.rename(_aside(worktree))
    return tree


def _put_work_back(worktree: Worktree, tree: str) -> None:
    worktrees.lay_out(worktree, manifest.read(worktree, naming_the_rest=False).tree, tree)
    own_files = own_output.files_in(_aside(worktree))
    manifest.extend(worktree, given=set(_own_output(worktree, tree).files).difference(own_files))
    provisioning.mark_supplied(worktree)
    own_output.carry(_aside(worktree), worktree.path, own_files)
    delete_folder(_aside(worktree))
