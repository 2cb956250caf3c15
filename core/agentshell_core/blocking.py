"""Blocking work, off the event loop."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


async def finish_in_thread(
    function: Callable[[*Arguments], T], *arguments: *Arguments, on_cancel: Callable[[], None] = lambda: None
) -> T:
    """A cancellation takes effect once the thread has ended, so that clean-up never races it."""
    work = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        on_cancel()
        while not work.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([work])
        work.exception()  # Read, or asyncio would print it.
        raise
