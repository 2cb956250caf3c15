"""This module runs one attempt: an ordinary task with one session, in a sealed worktree, which is then graded."""

import logging
from functools import partial

import anyio
from msgspec.structs import replace

from ....agents import planning
from ....agents.trust.launching import lacks_settings
from ....model.bench import Attempt, Bench, BenchTask
from ....model.commands.live import OpenTask
from ....model.errors import AgentShellError
from ....model.message import Message
from ....model.options import Options
from ....model.result import Result
from ....model.rules import Policy
from ....model.text import one_line
from ....sandbox import choosing
from ....sandbox.commands import policy_for_checks
from ....system.logs import log_path
from ....system.threads import in_thread
from ....workspace.worktree import snapshots
from ... import cleaning
from ...engine import Engine
from ...services import Services
from ...session.session import TITLE_LENGTH
from ...session.session_setup import SessionSetup, setup_from_options
from ...task import Task
from .. import old_settings
from ..finding.checking import HistoryCheck
from ..finding.expectations import expectations_for
from . import endings, hiding
from .grading import Grader

_REASON_LENGTH = 500
_log = logging.getLogger(__name__)


async def run_attempt(engine: Engine, bench: Bench, task: BenchTask, agent: str, options: Options) -> Attempt:
    """Have the agent `name[:model]` try a task, and return how that went. Whatever goes wrong makes the attempt void.

    Cancelling it ends the agent. In any case the worktree is removed, and the transcript and the snapshot stay.
    """
    runner = _AttemptRunner(engine, bench, task, agent, options)
    try:
        return await runner.run()
    except AgentShellError as error:
        reason = str(error)
    except Exception as error:
        _log.exception("An attempt at %s failed in agentshell itself", task.commit)
        reason = f"agentshell failed: {error!r}. See {log_path(engine.services.data)}"
    return replace(runner.so_far, reason=one_line(reason, _REASON_LENGTH))


class _AttemptRunner:
    """This takes one attempt through its steps. `so_far` holds what is known of it, and is void until the end."""

    def __init__(self, engine: Engine, bench: Bench, task: BenchTask, agent: str, options: Options) -> None:
        self.so_far = Attempt(commit=task.commit, agent=agent, outcome="void")
        self._engine = engine
        self._bench = bench
        self._bench_task = task
        self._agent = agent
        # An attempt is always new and stored, and nothing but the task's prompt tells the agent what to do.
        fresh = options.without("resume", "fork", "from_transcript", "ephemeral", "issue", "shared")
        self._options = replace(fresh, base=task.parent)

    async def run(self) -> Attempt:
        bench = self._bench
        command = OpenTask(bench.cwd, self._options, access="edit", isolation="always", check=bench.check)
        task = await in_thread(Task, self._engine.services, command)
        services = task.services  # With `--trust-workspace`, these have the project's settings.

        # All that can fail without the agent comes first, while nothing has been spent.
        setup = await in_thread(self._setup_of_session, task)
        check_policy = await in_thread(_policy_for_grading, services, setup)
        expectations = await expectations_for(services, bench.cwd, bench.check, self._bench_task, check_policy)
        task.seal = await in_thread(hiding.seal_for, services, bench.cwd, bench.check, self._bench_task)
        could_see = await in_thread(hiding.could_see, services, setup.agent, setup.request, task.seal)
        lacked_settings = await in_thread(lacks_settings, setup.agent, setup.request)
        predates_settings = await in_thread(old_settings.predates_settings, setup.agent, bench.cwd, self._bench_task)
        self.so_far = replace(
            self.so_far, could_see=could_see, lacked_settings=lacked_settings, predates_settings=predates_settings
        )
        new_check = partial(HistoryCheck, services, bench.cwd, bench.check, check_policy, task.seal)
        async with new_check() as check:  # The agent's own runs of the check are to be like ours.
            request = replace(setup.request, env=check.variables() | setup.request.env, is_at_old_commit=True)

        result = await self._take_turn(task, replace(setup, request=request))
        outcome = endings.outcome_without_grading(result)
        if outcome:
            return replace(self.so_far, outcome=outcome, reason=one_line(result.reason or "", _REASON_LENGTH))

        snapshot = await in_thread(snapshots.find_by_session, services.data, result.id)
        if snapshot is None:
            raise AgentShellError("The record of the agent's work is gone.")
        grade = await Grader(expectations, snapshot, new_check).grade()
        return replace(
            self.so_far, outcome=grade.outcome, reason=grade.reason, still_failing=grade.failing, broke=grade.broke
        )

    def _setup_of_session(self, task: Task) -> SessionSetup:
        """Return the setup of the attempt's session, whose record names the bench. It blocks."""
        setup = setup_from_options(task.services.catalog, self._agent, self._bench.cwd, self._options, "edit")
        setup = setup.with_policy(task.state.policy).with_title(one_line(self._bench_task.subject, TITLE_LENGTH))
        return replace(setup, record=replace(setup.record, bench=self._bench.id))

    async def _take_turn(self, task: Task, setup: SessionSetup) -> Result:
        """Give the agent the prompt, and return its result once its processes and its worktree are gone."""
        services = task.services
        remove_unused_folders = partial(cleaning.remove_abandoned_attempts, services.store)
        await in_thread(remove_unused_folders)
        await self._engine.add(task)
        try:
            session = await task.add(setup, "solo")
            view = session.view
            session.send(Message(self._bench_task.prompt))
            await services.updates.until(lambda: not view.is_busy or session.closed.is_set())
            if not view.transcript.results:
                raise AgentShellError("The attempt was stopped before the agent began.")
            result = view.transcript.results[-1]
            self._note_turn(result, has_transcript=view.transcript.turns > 0)
            return result
        finally:
            with anyio.CancelScope(shield=True):
                await self._engine.close_task(task.id)
                await in_thread(remove_unused_folders)

    def _note_turn(self, result: Result, *, has_transcript: bool) -> None:
        self.so_far = replace(
            self.so_far,
            session=result.id if has_transcript else None,
            cost=result.cost,
            estimated_cost=result.estimated_cost,
            duration=result.duration,
            is_rate_limited=result.is_rate_limited,
            limit_resets_at=result.limit_resets_at,
            is_signed_out=endings.is_signed_out(result),
        )


def _policy_for_grading(services: Services, setup: SessionSetup) -> Policy:
    """Return the rules of the check's sandbox. Raise if it would run unconfined without consent. It blocks."""
    policy = policy_for_checks([setup.request.policy])
    needs_consent = not setup.agent.adapter.is_scripted  # The demo's agents write only what comes with agentshell.
    choosing.for_command(policy, services.config, services.data, needs_consent=needs_consent)
    policy, _ = planning.with_repository(policy, setup.request.cwd)
    return policy
