"""This module compares the agents' settings in a task's files with those that the user's checkout has today."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ...agents import planning
from ...agents.adapter import Agent
from ...agents.trust.launching import files_loaded_by, find_files, require_trust_in_old_settings
from ...model.bench import Bench, BenchTask
from ...system.file_locks import file_lock
from ...system.files import project_root
from ...workspace.git import git, trees
from ...workspace.worktree.worktrees import delete_folder
from ..services import Services
from .finding.old_trees import OldTrees


def require_trusted(services: Services, bench: Bench, task: BenchTask) -> None:
    """Raise UsageError if an agent cannot have a task for want of trust, so that no rival is paid for it. It blocks."""
    if bench.options.trust_workspace:
        return
    agents = []
    for spec in bench.agents:
        agent, _ = planning.new_request(services.config, spec, bench.cwd, bench.options, "edit")
        if files_loaded_by(agent):
            agents.append(agent)
    if not agents:
        return

    root = project_root(bench.cwd)
    subfolder = os.path.relpath(os.path.realpath(bench.cwd), root)
    with _empty_folder(services.data) as old_root:
        _check_out(OldTrees(services.data, root), task.parent, old_root)
        old_folder = os.path.normpath(os.path.join(old_root, subfolder))
        for agent in agents:
            require_trust_in_old_settings(agent, old_folder, bench.cwd)


@contextlib.contextmanager
def _empty_folder(data: Path) -> Iterator[str]:
    """Give a folder for an old commit's files, within the block. Those hold answers, so no agent may see it.

    It is always the same folder, so whatever a kill has left in it goes at the next use.
    """
    folder = data / "old-settings"
    with file_lock(data / "old-settings.lock"):
        delete_folder(folder)
        folder.mkdir()
        try:
            yield str(folder)
        finally:
            delete_folder(folder)


def _check_out(old_trees: OldTrees, commit: str, folder: str) -> None:
    """Make an empty folder a repository's root, with the files of a commit."""
    tree = old_trees.of(commit)
    git.git(folder, "init", "--quiet", "--template=")
    with trees.scratch_index() as index:
        env = index | {"GIT_WORK_TREE": folder}
        git.git(old_trees.objects, "read-tree", "--no-sparse-checkout", "--reset", "-u", tree, env=env)


def predates_settings(agent: Agent, cwd: str, task: BenchTask) -> bool:
    """Say whether a task's files lack a tracked file of settings that the agent has today. It blocks."""
    paths = {found.file.path for found in find_files(agent, cwd)}
    if not paths:
        return False
    root = project_root(cwd)
    tracked_today = paths.intersection(trees.entries(root, "HEAD"))
    return not tracked_today.issubset(trees.entries(root, task.parent))
