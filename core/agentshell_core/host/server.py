"""The host itself: an engine, its board of tasks, and the clients that visit."""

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
from anyio.abc import ByteStream, SocketAttribute, SocketListener, TaskGroup

from ..engine.engine import Engine
from ..execution.executor import Executor, LocalExecutor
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

LINGER_SECONDS = 2.0  # With nothing to do and no client. The next command of a script mostly comes sooner.
_FIRST_CLIENT_SECONDS = 20.0  # A window starts its host before it has loaded itself.
_NOT_FOR_A_HOST = ("client", "conformance", "shell", "host.__main__", "agents.demo.program")
_LOADED_ON_DEMAND = ("bracex", "filelock", "tomli_w", "tomlkit", "tree_sitter", "tree_sitter_bash", "wcmatch.fnmatch")
_log = logging.getLogger(__name__)


class Host:
    """With an `own_config` it lives in its one client's process, and acts for that."""

    def __init__(self, engine: Engine, group: TaskGroup, own_config: Config | None, socket_path: str | None) -> None:
        self.engine, self.own_config = engine, own_config
        self.changed = Wakeup()
        self.board = TaskRegistry(engine, group, self.changed)
        self.welcome = Welcome(
            protocol.PROTOCOL, metadata.version("agentshell-tui"), os.getpid(), socket_path, new_id()
        )
        self._state: Literal["serving", "stopping", "stopped"] = "serving"
        self._visits: set[ClientConnection] = set()
        self._visits_so_far = 0

    async def serve(self, stream: ByteStream, peer: peers.Peer) -> None:
        visit = ClientConnection(self, stream, peer)
        self._visits.add(visit)
        self._visits_so_far += 1
        self.changed.notify()
        try:
            async with stream:
                if self._state == "serving":
                    await visit.serve()
        except Exception:
            if not self.engine.survives_bugs:
                raise
            _log.exception("A client's connection failed in agentshell itself")
        finally:
            self._visits.discard(visit)
            self.changed.notify()

    def retire_for(self, visit: ClientConnection) -> bool:
        """Make way for another version, unless that would cost anybody anything."""
        if self.board.is_idle and self._visits == {visit}:
            self._stop_listening()
            self._state = "stopped"
        return self._state == "stopped"

    async def stop(self, asked_by: ClientConnection | None = None) -> list[TaskSummary]:
        """Returns the tasks that this has interrupted."""
        self._stop_listening()
        for visit in self._visits - {asked_by}:
            visit.end(Goodbye("stopped", "The host was stopped."))
        with anyio.CancelScope(shield=True):
            interrupted = await self.board.put_all_away()
        self._state = "stopped"
        self.changed.notify()
        return interrupted

    def _stop_listening(self) -> None:
        if self._state == "serving" and self.welcome.socket:
            Path(self.welcome.socket).unlink(missing_ok=True)
        self._state = "stopping"

    async def until_unneeded(self) -> None:
        while self._state != "stopped":
            if self._visits or not self.board.is_idle or self._state == "stopping":
                await self.changed.wait()
                continue
            visits_before = self._visits_so_far
            with anyio.move_on_after(LINGER_SECONDS if visits_before else _FIRST_CLIENT_SECONDS) as lingering:
                while self._visits_so_far == visits_before and self._state == "serving":
                    await self.changed.wait()
            if lingering.cancelled_caught and not self._visits:
                return
        with anyio.move_on_after(LINGER_SECONDS):  # For the reply to whoever has stopped it.
            await self.changed.until(lambda: not self._visits)


@asynccontextmanager
async def running_host(
    data: Path, executor: Executor, *, own_config: Config | None = None, socket_path: str | None = None
) -> AsyncIterator[Host]:
    """Leaving it interrupts whatever still runs."""
    async with reachable_engine(own_config or Config(), data, executor) as engine, task_group() as group:
        engine.survives_bugs = own_config is None
        host = Host(engine, group, own_config, socket_path)
        await host.board.start()
        try:
            yield host
        finally:
            await host.stop()
            group.cancel_scope.cancel()


def _load_all_code() -> None:
    """An upgrade replaces the files under a running host, which must then have no more to import."""
    package = import_module(__name__.partition(".")[0])
    left_out = tuple(f"{package.__name__}.{name}" for name in _NOT_FOR_A_HOST)
    ours = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    for name in (*(name for name in ours if not name.startswith(left_out)), *_LOADED_ON_DEMAND):
        import_module(name)
    gc.freeze()


async def _stop_on_signal(host: Host) -> None:
    """Handling them also undoes an `ignore` that the first client passed down, which agents would inherit."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT) as arriving:
        async for _ in arriving:
            await host.stop()


async def _accept(listener: SocketListener, host: Host, group: TaskGroup) -> None:
    while True:
        try:
            stream = await listener.accept()
        except OSError as error:  # Such as too many open files, which passes.
            _log.warning("Cannot accept a client: %s", error)
            await anyio.sleep(1)
        else:
            group.start_soon(host.serve, stream, peers.identify(stream.extra(SocketAttribute.raw_socket)))


async def _run(listening: socket.socket) -> None:
    path = listening.getsockname()
    async with (
        await SocketListener.from_socket(listening) as listener,
        running_host(data_dir(), LocalExecutor(), socket_path=path) as host,
        task_group() as group,
    ):
        _log.info("The host listens at %s", path)
        group.start_soon(_stop_on_signal, host)
        group.start_soon(_accept, listener, host, group)
        group.start_soon(_load_the_rest_soon)
        await host.until_unneeded()
        group.cancel_scope.cancel()
    _log.info("The host ends")


async def _load_the_rest_soon() -> None:
    await anyio.sleep(1)  # The first client comes first.
    await in_thread(_load_all_code)


def main(socket_descriptor: int, lock_descriptor: int) -> None:
    for descriptor in (socket_descriptor, lock_descriptor):
        os.set_inheritable(descriptor, False)
    os.ftruncate(lock_descriptor, 0)
    os.write(lock_descriptor, b"%d\n" % os.getpid())
    with contextlib.suppress(ValueError, OSError):  # Each agent takes several, and macOS starts with 256.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1024)), hard))
    gc.set_threshold(100_000, 20, 100)
    anyio.run(_run, socket.socket(fileno=socket_descriptor))
