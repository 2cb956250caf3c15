"""This module is the host itself: an engine, its list of tasks, and the connections of its clients."""

import contextlib
import gc
import logging
import os
import pkgutil
import resource
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module, metadata
from pathlib import Path
from typing import Literal

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener, SocketStream, TaskGroup

from ..engine.engine import Engine
from ..execution.executor import Executor, LocalExecutor
from ..model.bench_runs import summary_of
from ..model.config import Config
from ..model.record import new_id
from ..model.tasks import TaskSummary
from ..system.files import data_dir
from ..system.threads import Wakeup, in_thread, task_group
from . import peers, protocol
from .client_connection import ClientConnection
from .forwarding import reachable_engine
from .protocol import Goodbye, Welcome
from .registry import TaskRegistry

LINGER_SECONDS = 2.0  # A host with no work and no client waits this long. A script's next command mostly comes sooner.
_FIRST_CLIENT_SECONDS = 20.0  # A window starts its host before it has loaded itself.
_OPEN_FILES_WANTED = 1024  # Each agent takes several, and macOS starts with 256.
_NOT_FOR_A_HOST = ("client", "conformance", "shell", "host.__main__", "agents.demo.program")
_LOADED_ON_DEMAND = ("bracex", "tomli_w", "tomlkit", "tree_sitter", "tree_sitter_bash", "wcmatch.fnmatch")
_log = logging.getLogger(__name__)


class Host:
    """Serves one engine to any number of clients.

    With an `own_config` it lives in its one client's process, and acts for that.
    """

    def __init__(self, engine: Engine, group: TaskGroup, own_config: Config | None, socket_path: str | None) -> None:
        self.engine = engine
        self.own_config = own_config
        self.changed = Wakeup()
        self.registry = TaskRegistry(engine, group, self.changed)
        self.welcome = Welcome(
            protocol=protocol.PROTOCOL,
            version=metadata.version("agentshell-tui"),
            pid=os.getpid(),
            socket=socket_path,
            instance=new_id(),
        )
        self._benches = engine.services.benches
        self._state: Literal["serving", "stopping", "stopped"] = "serving"
        self._connections: set[ClientConnection] = set()
        self._connections_so_far = 0

    async def serve(self, stream: ByteStream, peer: peers.Peer) -> None:
        """Serve one client, and close its stream afterwards."""
        connection = ClientConnection(self, stream, peer)
        self._connections.add(connection)
        self._connections_so_far += 1
        self.changed.notify()
        try:
            async with stream:
                if self._state == "serving":
                    await connection.serve()
        finally:
            self._connections.discard(connection)
            self.changed.notify()

    def retire_for(self, connection: ClientConnection) -> bool:
        """Make way for a client of another version, unless there is work or another client. Say whether it has."""
        if self.registry.is_idle and not self._benches.runners and self._connections == {connection}:
            self._stop_listening()
            self._state = "stopped"
        return self._state == "stopped"

    async def stop(self, asked_by: ClientConnection | None = None) -> list[TaskSummary]:
        """End all tasks, benches and other connections, and return the work that this has interrupted."""
        self._stop_listening()
        for connection in self._connections - {asked_by}:
            connection.end(Goodbye("stopped", "The host was stopped."))
        with anyio.CancelScope(shield=True):
            benches = await self._benches.interrupt_all()
            interrupted = await self.registry.put_all_away()
            interrupted += map(summary_of, benches)
        self._state = "stopped"
        self.changed.notify()
        return interrupted

    def _stop_listening(self) -> None:
        if self._state == "serving" and self.welcome.socket:
            Path(self.welcome.socket).unlink(missing_ok=True)
        self._state = "stopping"

    async def until_unneeded(self) -> None:
        """Wait until the host has been stopped, or has had neither work nor a client for a while."""
        while self._state != "stopped":
            if self._connections or not self.registry.is_idle or self._state == "stopping":
                await self.changed.wait()
            elif self._benches.runners:
                await self._benches.changed.wait()
            elif not await self._linger():
                return
        # Whoever has stopped the host still waits for the reply.
        await self.changed.until(lambda: not self._connections, LINGER_SECONDS)

    async def _linger(self) -> bool:
        """Wait a little for a client or a signal, and say whether one has come."""
        connections_before = self._connections_so_far

        def something_has_come() -> bool:
            return self._connections_so_far != connections_before or self._state != "serving"

        seconds = LINGER_SECONDS if connections_before else _FIRST_CLIENT_SECONDS
        await self.changed.until(something_has_come, seconds)
        return something_has_come()


@asynccontextmanager
async def running_host(
    data: Path, executor: Executor, *, own_config: Config | None = None, socket_path: str | None = None
) -> AsyncIterator[Host]:
    """Run a host within this block. Leaving it interrupts whatever is still at work."""
    async with reachable_engine(own_config or Config(), data, executor) as engine, task_group() as group:
        engine.survives_bugs = own_config is None
        host = Host(engine, group, own_config, socket_path)
        await host.registry.start()
        try:
            yield host
        finally:
            await host.stop()
            group.cancel_scope.cancel()


async def accept_clients(listener: SocketListener, host: Host, group: TaskGroup) -> None:
    """Serve each client that connects, in a task of this group."""
    while True:
        try:
            stream = await listener.accept()
        except OSError as error:  # Such errors pass, like that of too many open files.
            _log.warning("Cannot accept a client: %s", error)
            await anyio.sleep(1)
        else:
            group.start_soon(_serve_in_isolation, host, stream)


async def _serve_in_isolation(host: Host, stream: SocketStream) -> None:
    """Serve one client. No failure gets out of here, since it would end the host and everybody's tasks."""
    try:
        async with stream:
            peer = peers.identify(stream.extra(SocketAttribute.raw_socket))
            await host.serve(stream, peer)
    except Exception:
        _log.exception("A client's connection failed in agentshell itself")


async def _stop_on_signal(host: Host) -> None:
    """Stop the host in good order when a signal asks for that.

    Handling the signals also undoes an `ignore` that the first client passed down, which agents would inherit.
    """
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT) as arriving:
        async for _ in arriving:
            await host.stop()


async def _load_all_code_soon() -> None:
    await anyio.sleep(1)  # The first client comes first.
    await in_thread(_load_all_code)


def _load_all_code() -> None:
    """Import all that a host may ever need, because an upgrade replaces the files under a running host."""
    package = import_module(__name__.partition(".")[0])
    left_out = tuple(f"{package.__name__}.{name}" for name in _NOT_FOR_A_HOST)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(left_out):
            import_module(module.name)
    for name in _LOADED_ON_DEMAND:
        import_module(name)
    gc.freeze()


async def _run(listening: socket.socket) -> None:
    path = listening.getsockname()
    async with (
        await SocketListener.from_socket(listening) as listener,
        running_host(data_dir(), LocalExecutor(), socket_path=path) as host,
        task_group() as group,
    ):
        _log.info("The host listens at %s", path)
        group.start_soon(_stop_on_signal, host)
        group.start_soon(accept_clients, listener, host, group)
        group.start_soon(_load_all_code_soon)
        await host.until_unneeded()
        group.cancel_scope.cancel()
    _log.info("The host ends")


def _raise_limit_on_open_files() -> None:
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(soft, min(hard, _OPEN_FILES_WANTED))
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main(socket_descriptor: int, lock_descriptor: int) -> None:
    """Run the host's process, on the listening socket and with the lock that its first client has handed over."""
    os.set_inheritable(socket_descriptor, False)
    os.set_inheritable(lock_descriptor, False)
    _raise_limit_on_open_files()
    gc.set_threshold(100_000, 20, 100)  # Transcripts make many objects that live on, and tracing them often is wasted.
    anyio.run(_run, socket.socket(fileno=socket_descriptor))
