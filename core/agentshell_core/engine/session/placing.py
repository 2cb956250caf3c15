"""This module makes a session's worktree, either for a prompt or ahead of one. All of it blocks."""

import os

from ...agents.trust.project_config import worktree_settings
from ...model.record import new_id
from ...system import places
from ...system.stamps import stamps_under
from ...workspace.git import git
from ...workspace.worktree import allowed_environments, git_redirect, preparing, provisioning, surroundings, worktrees
from ...workspace.worktree.start import Start, read_start
from ..services import Services
from .owner import Placement


def new_worktree_id(session_id: str) -> str:
    return f"{session_id}-{new_id()[:4]}"


def make_placement(services: Services, worktree_id: str, start: Start, home: str, check: str | None) -> Placement:
    """Make a worktree from `start`, for a session that has worked in the user's folder `home` so far."""
    worktree, notes = preparing.create(services.data, worktree_id, start, home, services.config, check)
    home_in_repository = os.path.relpath(os.path.realpath(home), start.root)
    cwd = os.path.normpath(os.path.join(worktree.path, home_in_repository))
    os.makedirs(cwd, exist_ok=True)
    return Placement(worktree, cwd, home, notes)


class SpareWorktree:
    """This is a worktree that is made while the user types. It is a session's only once `hand_over` is called.

    It stays in the state `preparing`, so after a kill the next clean removes it. Until then its lock keeps it.
    """

    def __init__(self, services: Services, session_id: str) -> None:
        self._services = services
        self._id = new_worktree_id(session_id)
        self._lock = services.store.lock(self._id)
        self._made_from: object = None
        self._redirect: git_redirect.GitRedirect | None = None
        self._is_handed_over = False
        self.placement: Placement | None = None
        self.needs_set_up = False

    def make(self, home: str, base: str | None, check: str | None) -> Placement:
        """Make the worktree from the user's files as they are now, or from the commit `base`."""
        self._lock.acquire()
        start = read_start(self._services.data, home, base)
        self._made_from = self._ingredients(start, home, check)
        self.needs_set_up = bool(worktree_settings(self._services.config, start.root).setup)
        placement = make_placement(self._services, self._id, start, home, check)
        if not self.needs_set_up:
            # The CLI boots here now, and must find the repository that it would find in a turn.
            self._redirect = git_redirect.begin(placement.worktree)
        self.placement = placement
        return placement

    def is_same_as_new(self, start: Start, home: str, check: str | None) -> bool:
        """Say whether a worktree that was made now, from `start`, would be the same as this one."""
        return self.placement is not None and self._made_from == self._ingredients(start, home, check)

    def _ingredients(self, start: Start, home: str, check: str | None) -> object:
        """Return all that goes into a new worktree. Its dependencies are copied only once there is a prompt."""
        settings = worktree_settings(self._services.config, start.root)
        copied = provisioning.paths_to_include(start, settings.copy, self._services.roster.project_files())
        stamps = stamps_under(os.path.join(start.root, path) for path in copied)
        allowed = allowed_environments.users_entries()
        return start, home, check, settings, stamps, allowed, surroundings.outline(start.root)

    def hand_over(self) -> None:
        self._is_handed_over = True

    def close(self) -> None:
        """Let go of the worktree, and remove it unless a session has taken it."""
        try:
            if self._redirect:
                self._redirect.end()
            if not self._is_handed_over:
                self._remove()
        finally:
            self._lock.release()

    def _remove(self) -> None:
        data = self._services.data
        own_folder = places.own_folder(data, self._id)
        worktree = worktrees.find(str(own_folder / "checkout"))  # Its making may have failed half-way.
        if worktree is None:
            return
        worktrees.remove(data, own_folder, worktree.root, worktree.path)
        if not worktree.start:  # In a repository with no commit, a worktree has a branch of its own.
            git.run(worktree.root, "update-ref", "-d", f"refs/heads/{worktree.id}")
