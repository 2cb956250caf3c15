"""How a command reaches the engine: through a client, until it is done or a signal arrives."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import anyio.abc

from agentshell_core.client import local
from agentshell_core.client.client import Client, connect, task_group
from agentshell_core.model.commands import Command, Reply
from agentshell_core.model.config import Config

from .output import Signalled

T = TypeVar("T")


def with_client(work: Callable[[Client], Awaitable[T]], config: Config | None = None) -> T:
    """A signal cancels the work, and raises `Signalled` once that has cleaned up. A second one ends us at once."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        signals.append(signal.SIGHUP)
    received: list[int] = []

    async def cancel_on_signal(scope: anyio.CancelScope, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(*signals) as arriving:
            task_status.started()
            received.append(await anext(arriving))
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        scope.cancel()

    async def run() -> T:
        async with connect(config or local.load_config()) as client, task_group() as watching:
            working = anyio.CancelScope()
            await watching.start(cancel_on_signal, working)
            try:
                with working:
                    return await work(client)
            finally:
                watching.cancel_scope.cancel()
        raise Signalled(received[0])

    return anyio.run(run)


def call(command: Command[Reply], config: Config | None = None) -> Reply:
    return with_client(lambda client: client.call(command), config)
