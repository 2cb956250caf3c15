"""A session's process of its agent. It is kept between turns, and replaced when the launch would differ."""

from typing import TYPE_CHECKING

from anyio.abc import TaskGroup
from msgspec.structs import replace

from ...agents.adapter import LaunchPlan
from ...execution.clock import AgentClock
from ...execution.supervisor import Hooks, Supervisor
from ...model.message import Message
from ...model.request import Request
from ...system.threads import even_if_cancelled, in_thread
from ..services import Services
from .turn_account import TurnAccount

if TYPE_CHECKING:  # A session without a sandbox need not load one.
    from ...sandbox.agent_sandbox import AgentSandbox
    from ...workspace.worktree.worktrees import Worktree


def _what_a_launch_fixes(request: Request) -> Request:
    return replace(request, resume=None, fork=False, fork_at=None, timeout=None, idle_timeout=None)


class AgentProcess:
    def __init__(self, services: Services, group: TaskGroup, hooks: Hooks) -> None:
        self._services, self._group, self._hooks = services, group, hooks
        self.supervisor: Supervisor | None = None
        self.launched_with: Request | None = None
        self.sandboxing: AgentSandbox | None = None
        self._has_the_prompt = False
        self._unsent_steers: list[Message] = []  # They came before the process had the prompt, or it never took them.

    def can_take(self, plan: LaunchPlan) -> bool:
        """The process that is left from the last turn can be brought to this launch."""
        earlier, wanted = self.launched_with, _what_a_launch_fixes(plan.request)
        if not (self.supervisor and self.supervisor.usable and earlier):
            return False
        if "live-model" in plan.agent.adapter.abilities:  # No CLI can be told to go back to its default.
            earlier = replace(earlier, model=wanted.model or earlier.model, effort=wanted.effort or earlier.effort)
        return earlier == wanted

    async def end_if_unfit(self, turn: TurnAccount, worktree: "Worktree | None") -> None:
        """A sandbox is unfit too once the files that it must protect are not those that it was built for."""
        is_fit = self.can_take(turn.plan)
        if turn.plan.request.policy.sandbox:
            from ...sandbox.agent_sandbox import sandboxing_for

            config, data = self._services.config, self._services.data
            turn.sandboxing = await in_thread(sandboxing_for, turn.plan, worktree, config, data)
            if is_fit and self.sandboxing:
                is_fit = await in_thread(self.sandboxing.can_stand_for, turn.sandboxing)
        if is_fit:
            turn.sandboxing = self.sandboxing
        else:
            await self.end()

    async def talk(self, turn: TurnAccount, prompt: str) -> None:
        """Give it the prompt, starting it if there is none, and wait for the verdict."""
        supervisor, request = self.supervisor or await self._start(turn), turn.plan.request
        self.supervisor, self.launched_with = supervisor, _what_a_launch_fixes(request)
        turn.clock = AgentClock(request.timeout, request.idle_timeout, self._services.config.limits.idle_seconds)
        self._has_the_prompt = True
        try:
            message = Message(prompt, turn.message.images)
            turn.ending = await supervisor.turn(message, turn.clock, request, self.take_unsent_steers())
        finally:
            self._has_the_prompt, self._unsent_steers = False, supervisor.untaken_steers
            turn.stop_clock()
        turn.unread_lines, turn.version, turn.mark = supervisor.unread, supervisor.version, supervisor.mark
        turn.has_shaken_hands = supervisor.has_shaken_hands

    async def _start(self, turn: TurnAccount) -> Supervisor:
        executor, hooks, self.sandboxing = self._services.executor, self._hooks, turn.sandboxing
        if turn.sandboxing:
            executor = await even_if_cancelled(turn.sandboxing.open, executor)
            hooks = hooks._replace(on_end=turn.sandboxing.close)
        return Supervisor(turn.plan, executor, self._group, self._services.config.limits, hooks)

    async def end(self) -> None:
        supervisor, self.supervisor = self.supervisor, None
        if supervisor:
            await supervisor.close()

    def steer(self, message: Message) -> bool:
        """False if the agent's turn is over."""
        if self.supervisor and self._has_the_prompt:
            return self.supervisor.steer(message)
        self._unsent_steers.append(message)
        return True

    @property
    def untaken_steers(self) -> list[Message]:
        return self.supervisor.untaken_steers if self.supervisor and self._has_the_prompt else self._unsent_steers

    def take_unsent_steers(self) -> list[Message]:
        unsent, self._unsent_steers = self._unsent_steers, []
        return unsent
