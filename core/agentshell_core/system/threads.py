"""This module runs blocking work off the event loop, and has the few helpers for tasks that every layer needs."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar, TypeVarTuple

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from . import awake

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a function in a thread. A cancellation waits for the thread to end, so that clean-up never races it."""
    return await anyio.to_thread.run_sync(function, *arguments)


async def even_if_cancelled(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a function in a thread, even if this task has been cancelled. Clean-up needs that."""
    with anyio.CancelScope(shield=True):
        return await in_thread(function, *arguments)
    raise AssertionError("Nobody cancels a scope that only this function knows.")


async def until_stopped(function: Callable[[threading.Event], T]) -> T:
    """Run long work in a thread, and give it an event that asks it to stop.

    A cancellation sets the event, and then waits for the thread to end.
    """
    stop = threading.Event()

    async def stop_when_cancelled() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            stop.set()

    async with task_group() as group:
        group.start_soon(stop_when_cancelled)
        result = await in_thread(function, stop)
        group.cancel_scope.cancel()
    return result


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Open a task group that raises a lone error as itself, so that callers can catch it by its class."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        error = errors.exceptions[0]
        raise error from error.__cause__


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Cancel the block and raise TimeoutError after this long. Time during which we are suspended does not count."""

    async def cancel_when_due(scope: anyio.CancelScope) -> None:
        deadline = awake.now() + seconds
        while awake.now() < deadline:
            await anyio.sleep(deadline - awake.now())
        scope.cancel()

    async with task_group() as group:
        group.start_soon(cancel_when_due, group.cancel_scope)
        yield
        group.cancel_scope.cancel()
        return
    raise TimeoutError


class Wakeup:
    """A wakeup lets tasks sleep until something may have changed. It forgets a `notify` that nobody waits for."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        """Wake every task that is waiting."""
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self, timeout: float | None = None) -> None:
        """Sleep until the next `notify`, or for `timeout` seconds at most."""
        if self._event is None:
            self._event = anyio.Event()
        with anyio.move_on_after(timeout):
            await self._event.wait()

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Sleep until the condition holds. It is tested now, and after each `notify`.

        Give up after `timeout` seconds, not counting the time during which this process is suspended.
        """
        if timeout is None:
            while not condition():
                await self.wait()
            return

        deadline = awake.now() + timeout
        while not condition():
            seconds_left = deadline - awake.now()
            if seconds_left <= 0:
                return
            await self.wait(seconds_left)
