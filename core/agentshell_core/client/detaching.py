"""Leaving work to a host, and coming back for it: what `--detach`, `wait` and `apply --host` do."""

import contextlib
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from msgspec.structs import replace

from ..model.commands.host import FindTask, ReadOutcome
from ..model.commands.live import AddSession, CloseTask, OpenTask, Send
from ..model.commands.work import ApplyPacked, NoteTaken, PackWork
from ..model.errors import AgentShellError, UsageError
from ..model.message import Message
from ..model.naming import option
from ..model.options import Options
from ..model.tasks import AT_WORK, TaskOrSession, TaskOutcome
from ..model.work import DeliveryReport
from .client import Client
from .comparing import ComparisonRequest, add_candidates, comparison_task
from .conversation import solo_task
from .link import LinkLost


@asynccontextmanager
async def _task_to_leave(client: Client, command: OpenTask) -> AsyncIterator[str]:
    """It is closed again if it cannot be started."""
    if command.options.ephemeral:
        raise UsageError(f"A host keeps the result until you ask for it, so it cannot honour {option('ephemeral')}.")
    task = await client.call(command)
    try:
        yield task
    except UsageError:
        await client.call(CloseTask(task))
        raise


async def start_run(
    client: Client, agent: str | None, cwd: str | None, options: Options, message: Message, *, waits_at_ask: bool
) -> str:
    """The task's id."""
    command = replace(solo_task(cwd, options), detached="run", waits_at_ask=waits_at_ask)
    async with _task_to_leave(client, command) as task:
        session = await client.call(AddSession(task, agent, "solo"))
        await client.call(Send.of([session], message, all_or_none=True))
    return task


async def start_comparison(client: Client, request: ComparisonRequest, message: Message, *, waits_at_ask: bool) -> str:
    """The task's id, which is also the comparison's."""
    command = replace(comparison_task(request), detached="compare", waits_at_ask=waits_at_ask)
    async with _task_to_leave(client, command) as task:
        sessions = await add_candidates(client, client.view.tasks[task], request)
        await client.call(Send.of(sessions, message, all_or_none=True))
    return task


def _is_at_work(client: Client, target: TaskOrSession) -> bool:
    summary = client.view.summaries.get(target.task)
    if summary and target.session:
        return any(each.id == target.session and each.state in AT_WORK for each in summary.sessions)
    return summary is not None and summary.is_at_work


async def wait_for(client: Client, reference: str, timeout: float | None = None) -> TaskOutcome:
    """It outlasts a dropped connection, and the host itself."""
    deadline = math.inf if timeout is None else anyio.current_time() + timeout
    target = await client.call(FindTask(reference))

    def is_over() -> bool:
        return client.view.link_problem is None and not _is_at_work(client, target)

    while True:
        with anyio.CancelScope(deadline=deadline):
            await client.until(is_over)
        if not is_over():
            raise AgentShellError(f"Timed out: {reference} is not done after {timeout:g} s. See: agentshell ps")
        with contextlib.suppress(LinkLost):
            outcome = await client.call(ReadOutcome(target.session or target.task))
            if outcome.state not in AT_WORK:
                return outcome


async def apply_from(
    remote: Client, reference: str, here: Client, cwd: str, commit_message: str | None = None
) -> DeliveryReport:
    """Bring work that was done on another machine into the clone at `cwd`."""
    work = await remote.call(PackWork(reference))
    kept = await here.call(ApplyPacked(work, cwd, commit_message))
    try:
        await remote.call(NoteTaken(work.session, work.tree))
    except AgentShellError as error:
        return replace(kept, warnings=[*kept.warnings, f"The other machine does not know that it was applied. {error}"])
    return kept
