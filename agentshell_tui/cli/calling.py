"""This module connects a command to an engine, and runs its work until that is done or a signal arrives."""

import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import anyio
import anyio.abc

from agentshell_core.client import local
from agentshell_core.client.client import Client, connect, task_group
from agentshell_core.model.commands import Command, Reply
from agentshell_core.model.config import Config
from agentshell_core.model.errors import CannotConfine, ComparisonBusy

from . import output
from .output import Signalled

if TYPE_CHECKING:  # A command that keeps to its own process need not load these.
    from agentshell_core.client.link import HostClient

T = TypeVar("T")
SECONDS_FOR_A_BUSY_COMPARISON = 120


async def _until_signal(work: Callable[[], Awaitable[T]]) -> T:
    """Run the work. A signal cancels it, and raises `Signalled` once it has cleaned up. A second ends us at once."""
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

    async with task_group() as watching:
        working = anyio.CancelScope()
        await watching.start(cancel_on_signal, working)
        try:
            with working:
                return await work()
        finally:
            watching.cancel_scope.cancel()
    raise Signalled(received[0])


def run_until_signal(work: Callable[[], Awaitable[T]]) -> T:
    """Run the work in an event loop of its own, until it is done or a signal arrives."""
    return anyio.run(_until_signal, work)


async def _ask_consent(error: CannotConfine) -> bool:
    """Ask on the terminal whether checks may run unconfined. With no terminal, or with --json, the answer is no."""
    if output.mode != "plain" or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    output.note(str(error))
    sys.stderr.write(f"{error.QUESTION} [y/N] ")
    sys.stderr.flush()
    await anyio.wait_readable(sys.stdin.fileno())  # A plain read would keep Ctrl+C from ending the command.
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def with_client(work: Callable[[Client], Awaitable[T]], config: Config | None = None) -> T:
    """Run the work with an engine in this process. That outlasts a signal, so the work can still close its task."""

    async def run() -> T:
        async with connect(config or local.load_config()) as client:
            client.ask_consent = _ask_consent
            return await _until_signal(lambda: work(client))

    return anyio.run(run)


def host_client(name: str | None, *, may_start: bool = True) -> "AbstractAsyncContextManager[HostClient]":
    """Connect to the host that --host names, or else to this machine's, which is started only with `may_start`."""
    # A command that keeps to its own process starts faster without these.
    from agentshell_core.client.link import connect_to_host
    from agentshell_core.client.routes import CommandRoute, LocalRoute

    if name is None:
        return connect_to_host(LocalRoute(local.data_dir(), reads_records=True), may_start=may_start)
    return connect_to_host(CommandRoute(name, local.load_config()))


def with_host(name: str | None, work: "Callable[[HostClient], Awaitable[T]]", *, may_start: bool = True) -> T:
    """Run the work with a client of a host, as `host_client` chooses it."""

    async def connect_and_work() -> T:
        async with host_client(name, may_start=may_start) as client:
            client.ask_consent = _ask_consent
            return await work(client)

    return run_until_signal(connect_and_work)


def call(command: Command[Reply], config: Config | None = None, *, host: str | None = None) -> Reply:
    """Carry one command out and return its reply. That happens in this process, unless a host is named."""
    if host is None:
        return with_client(partial(_call_patiently, command), config)
    return with_host(host, partial(_call_patiently, command))


async def _call_patiently(command: Command[Reply], client: Client) -> Reply:
    """Send a command until its comparison is free. Tell the user who is in the way, and give up after a limit."""
    deadline = local.seconds_awake() + SECONDS_FOR_A_BUSY_COMPARISON
    last_told = ""
    while True:
        try:
            return await client.call(command)
        except ComparisonBusy as busy:
            seconds_left = deadline - local.seconds_awake()
            if seconds_left <= 0:
                raise ComparisonBusy(f"{busy} Gave up after {SECONDS_FOR_A_BUSY_COMPARISON} s.") from None
            if str(busy) != last_told:
                last_told = str(busy)
                output.note(f"{busy} Waiting for up to {seconds_left:.0f} s.")
