"""This module works out how a session's agent would be launched, and how firmly it would hold to each rule."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...agents import planning, rating
from ...agents.adapter import Agent, LaunchPlan
from ...model.errors import AgentShellError
from ...model.request import Request
from ...model.result import Enforcement
from ...model.rules import Policy, Rule
from ..services import Services

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...workspace.worktree.worktrees import Worktree


class LaunchPlanner:
    """This plans the launches of one session's agent. `grants` returns what the user has allowed it so far."""

    def __init__(self, services: Services, agent: Agent, grants: Callable[[], tuple[Rule, ...]]) -> None:
        self.agent = agent
        self._services = services
        self._grants = grants
        self._ratings: list[Enforcement] = []
        self._ratings_made_for: tuple[Policy, str, str | None, bool] | None = None

    def plan(self, request: Request, home: str | None, worktree: "Worktree | None") -> LaunchPlan:
        """Return the launch for a request, or raise the reason why it would be refused.

        In a worktree, `home` is the user's own folder.
        """
        request = self._as_launched(request, worktree)
        worktree_variables = worktree.variables if worktree else None
        return planning.plan(self.agent, request, home, worktree_variables, self._grants())

    def ratings(
        self, request: Request, home: str, find_worktree: "Callable[[], Worktree | None]", has_worktree: bool
    ) -> list[Enforcement]:
        """Rate each rule. That reads files, so it is done again only when what it depends on has changed."""
        depends_on = (request.policy, request.cwd, request.check, has_worktree)
        if self._ratings_made_for != depends_on:
            with contextlib.suppress(AgentShellError):  # The next turn is refused, with the cause.
                policy, _ = planning.with_repository(request.policy, home)
                request = replace(request, policy=policy)
                request = self._as_launched(request, find_worktree())
            self._ratings = list(rating.enforcement(self.agent, request, self._grants()))
            self._ratings_made_for = depends_on
        return self._ratings

    def forget_ratings(self) -> None:
        """Have the rules rated anew, since the saved ones or the grants have changed."""
        self._ratings_made_for = None

    def _as_launched(self, request: Request, worktree: "Worktree | None") -> Request:
        """Return the request with its sandbox settled, or raise if the user wants one and none can start."""
        if not (request.policy.sandbox or worktree):
            return request
        from ...sandbox.agent_sandbox import ready_for_sandbox  # A run without a sandbox starts faster without it.

        return ready_for_sandbox(request, self.agent, worktree, self._services.config, self._services.data)
