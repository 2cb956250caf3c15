"""This module looks at the host itself and stops it, whatever state it is in. It never starts one."""

import contextlib
from pathlib import Path

from ..execution import marks
from ..host import liveness, starting
from ..host.liveness import HostNotAnswering
from ..host.protocol import HostOfOtherVersion, Welcome
from ..model.commands.host import StopHost
from ..model.errors import UsageError
from ..model.tasks import TaskSummary
from ..store import task_records
from ..system.threads import Wakeup, in_thread, task_group
from .link import HostClient, LinkLost, connect_to_host
from .routes import NoHost, Route


async def describe_host(route: Route) -> Welcome | None:
    """Return what the host says of itself, or None if none is running."""
    try:
        async with connect_to_host(route, may_start=False) as client:
            return client.link.welcome
    except HostOfOtherVersion as other:
        return other.welcome
    except NoHost:
        return None


async def stop_host(route: Route, data: Path) -> list[TaskSummary] | None:
    """Stop the host, and return the tasks that this interrupts, or None if no host is running.

    This machine's host is ended by a signal if it is frozen, or speaks another protocol.
    """
    try:
        async with connect_to_host(route, may_start=False) as client:
            if route.name is not None:
                return await client.call(StopHost())
            at_work = [task for task in client.view.summaries.values() if task.is_at_work]
            interrupted = await _ask_to_stop(client)
    except NoHost:
        return None
    except (HostNotAnswering, HostOfOtherVersion):
        if route.name is not None:
            raise
        return await in_thread(_end_by_signal, data)

    if interrupted is None:
        await in_thread(_end_by_signal, data)
        return at_work
    await in_thread(_wait_until_ended, data)
    return interrupted


async def _ask_to_stop(client: HostClient) -> list[TaskSummary] | None:
    """Return the host's reply to `StopHost`, or None if it freezes or takes too long."""
    interrupted = None
    async with task_group() as group:

        async def give_up_in_time() -> None:
            await Wakeup().until(lambda: False, liveness.LONGEST_SILENCE)
            group.cancel_scope.cancel()

        group.start_soon(give_up_in_time)
        with contextlib.suppress(LinkLost):
            interrupted = await client.call(StopHost())
        group.cancel_scope.cancel()
    return interrupted


def _wait_until_ended(data: Path) -> None:
    """Wait for a host that has agreed to stop. A window may start the next one at once, and that one is left alone."""
    try:
        successor = starting.connect(data, may_start=False)
    except HostNotAnswering:
        _end_by_signal(data)
        return
    if successor:
        successor.close()


def _end_by_signal(data: Path) -> list[TaskSummary]:
    """End this machine's host without its help, and return the tasks that its records show at work."""
    if marks.is_inside_a_tree():
        raise UsageError(starting.FROM_AN_AGENT)
    at_work = [record.summary for record in task_records.load_all(data) if record.summary.is_at_work]
    liveness.end_by_signal(data)
    return at_work
