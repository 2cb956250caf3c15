"""This module keeps a session's agent process between turns, and replaces it when the launch would differ.

The process can also be started early, while the user types. The turn that takes it treats it as a new one.
"""

from typing import TYPE_CHECKING, NamedTuple

from anyio.abc import TaskGroup
from msgspec.structs import replace

from ...agents.adapter import LaunchPlan
from ...agents.turn import Ending
from ...execution.clock import AgentClock
from ...execution.supervisor import Hooks, Supervisor
from ...model.events import Answered
from ...model.message import Message
from ...model.request import Request
from ...system.threads import even_if_cancelled, in_thread
from ..services import Services

if TYPE_CHECKING:  # A session without a sandbox need not load one.
    from ...sandbox.agent_sandbox import AgentSandbox
    from ...workspace.worktree.worktrees import Worktree

# An unused CLI has nothing to save, but may have lock files to remove. A prompt can be waiting for it to go.
_SECONDS_TO_TIDY_UP = 0.25


class CliReport(NamedTuple):
    """A report holds what the CLI has shown of itself in a turn, apart from the turn's events."""

    version: str = ""
    has_shaken_hands: bool = False
    mark: str | None = None  # This is the CLI's own name for the turn's place in the conversation.
    unread_lines: tuple[str, ...] = ()


def _fixed_at_launch(request: Request) -> Request:
    """Return the request without the fields that may differ between two turns of one process."""
    return replace(request, resume=None, fork=False, fork_at=None, timeout=None, idle_timeout=None)


def is_same_launch(one: LaunchPlan, other: LaunchPlan) -> bool:
    """Say whether two plans start the same process, for the same conversation."""
    return one.argv == other.argv and one.request == other.request


class AgentProcess:
    """This is the agent's process, if the session has one, with the sandbox around it. Its pipes run in `group`."""

    def __init__(self, services: Services, group: TaskGroup, hooks: Hooks) -> None:
        self._services = services
        self._group = group
        self._hooks = hooks
        self._supervisor: Supervisor | None = None
        self.launched_with: Request | None = None
        self.sandbox: AgentSandbox | None = None

    @property
    def is_started(self) -> bool:
        """Say whether a process was started for a turn and has not been ended since. It may have exited by itself."""
        return self._supervisor is not None and not self._supervisor.is_early

    @property
    def is_between_turns(self) -> bool:
        """Say whether a process is left from the last turn, and can take another."""
        return self._supervisor is not None and self.is_started and self._supervisor.usable

    def was_started_early_for(self, plan: LaunchPlan) -> bool:
        """Say whether a process waits for its first prompt, and was launched exactly as this plan would launch it."""
        supervisor = self._supervisor
        if supervisor is None or not supervisor.awaits_first_prompt:
            return False
        return is_same_launch(supervisor.plan, plan)

    def can_take(self, plan: LaunchPlan) -> bool:
        """Say whether the process that is left from the last turn can serve a turn with this plan."""
        if not self.is_between_turns or self.launched_with is None:
            return False
        running = self.launched_with
        wanted = _fixed_at_launch(plan.request)
        if "live-model" in plan.agent.adapter.abilities:
            # Such a CLI can change to another model or effort, but none can be told to go back to its default.
            running = replace(running, model=wanted.model or running.model, effort=wanted.effort or running.effort)
        return running == wanted

    async def end_if_unfit(self, plan: LaunchPlan, worktree: "Worktree | None") -> "AgentSandbox | None":
        """End the process if it cannot serve this plan. Return the sandbox in which the turn will run, if any.

        A sandbox is unfit too once the files that it must protect are not those that it was built for.
        """
        is_fit = self.can_take(plan) or self.was_started_early_for(plan)
        services = self._services
        if worktree:
            from ...sandbox.agent_sandbox import prepare_caches  # A run in the user's files starts faster without it.

            await in_thread(prepare_caches, plan, worktree, services.config, services.data)
        wanted_sandbox = None
        if plan.request.policy.sandbox:
            from ...sandbox.agent_sandbox import sandboxing_for  # A run without a sandbox starts faster without it.

            wanted_sandbox = await in_thread(sandboxing_for, plan, worktree, services.config, services.data)
            if is_fit and self.sandbox:
                is_fit = await in_thread(self.sandbox.can_stand_for, wanted_sandbox)
        if is_fit and (self.can_take(plan) or self.was_started_early_for(plan)):  # It may have exited meanwhile.
            return self.sandbox
        await self.end()
        return wanted_sandbox

    async def get_ready(self, plan: LaunchPlan, sandbox: "AgentSandbox | None", *, is_early: bool = False) -> None:
        """Prepare a new process in this sandbox, unless one is left from the last turn or was started early."""
        if self._supervisor is None:
            self.sandbox = sandbox
            executor = self._services.executor
            hooks = self._hooks
            if sandbox:
                executor = await even_if_cancelled(sandbox.open, executor)
                hooks = hooks._replace(on_end=sandbox.close)
            limits = self._services.config.limits
            self._supervisor = Supervisor(plan, executor, self._group, limits, hooks, is_early=is_early)
        self.launched_with = _fixed_at_launch(plan.request)

    def start_early(self) -> None:
        """Start the process that `get_ready` has prepared, ahead of its first turn."""
        assert self._supervisor is not None, "get_ready comes first"
        self._supervisor.start_early()

    async def end_if_early(self) -> None:
        """End the process if it was started early and no turn has taken it."""
        supervisor = self._supervisor
        if supervisor and supervisor.is_early:
            self._supervisor = None
            self.sandbox = None
            await supervisor.close(grace=_SECONDS_TO_TIDY_UP)

    async def talk(
        self, message: Message, clock: AgentClock, request: Request, steers: list[Message]
    ) -> tuple[Ending, CliReport]:
        """Give the agent a prompt and the steers that have come so far, and wait until its turn has ended."""
        supervisor = self._supervisor
        assert supervisor is not None, "get_ready comes first"
        ending = await supervisor.turn(message, clock, request, steers)
        if self.sandbox and not supervisor.has_shaken_hands and self.sandbox.has_failed_to_start(ending.reason or ""):
            ending = ending._replace(needs_restart=True)
        report = CliReport(supervisor.version, supervisor.has_shaken_hands, supervisor.mark, tuple(supervisor.unread))
        return ending, report

    def steer(self, message: Message) -> bool:
        """Pass a message into the agent's turn. Return False if that turn is over."""
        return self._supervisor is not None and self._supervisor.steer(message)

    def answer(self, answer: Answered) -> None:
        """Pass the user's answer to a request on to the agent."""
        if self._supervisor:
            self._supervisor.answer(answer)

    async def reconsider(self) -> None:
        """Have the calls that wait for the user judged again."""
        if self._supervisor:
            await self._supervisor.reconsider()

    def interrupt(self, ending: Ending) -> None:
        """Have the agent's turn interrupted, so that it ends in this way."""
        if self._supervisor:
            self._supervisor.stop(ending)

    def kill(self) -> None:
        """Kill the process that holds the conversation. The next turn finds it unfit, and starts another."""
        if self._supervisor and self.is_started:
            self._supervisor.kill()

    async def end(self) -> None:
        """Let the process exit, and kill it if it does not."""
        supervisor = self._supervisor
        self._supervisor = None
        if supervisor:
            await supervisor.close()
