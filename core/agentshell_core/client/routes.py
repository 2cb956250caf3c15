"""The ways to a host: this machine's socket, a command such as ssh, or a host inside this process."""

import contextlib
import re
import shlex
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, ByteStream, UNIXSocketStream
from anyio.streams.stapled import StapledByteStream

from ..execution.executor import Executor
from ..host import protocol, starting
from ..host.address import NoPlaceForHost
from ..model.config import Config
from ..model.errors import AgentShellError, UsageError
from ..model.text import one_line
from ..system.threads import task_group
from . import local

__all__ = ["CommandRoute", "InProcessRoute", "LocalRoute", "NoHost", "NoPlaceForHost", "Route", "host_name", "route_to"]
_STDERR_KEPT = 2000


class NoHost(AgentShellError):
    """None is running, and none was to be started."""


class Route(Protocol):
    name: str | None  # As given to --host. None is this machine.
    outlives_us: bool

    def open(self, *, may_start: bool, may_prompt: bool) -> AbstractAsyncContextManager[ByteStream]:
        """A stream on which the next message is `Hello`. With `may_prompt`, ssh can ask on the terminal."""

    def last_words(self) -> str:
        """What is known about why the latest stream ended."""


class InProcessRoute:
    """Its tasks end with it. It is for the demo, and for reading the tasks' records while no host runs."""

    name: str | None = None
    outlives_us = False

    def __init__(self, data: Path, config: Config, executor: Executor = local.executor) -> None:
        self._data, self._config, self._executor = data, config, executor

    @asynccontextmanager
    async def open(self, *, may_start: bool, may_prompt: bool) -> AsyncIterator[ByteStream]:
        near, far = [await UNIXSocketStream.from_socket(end) for end in socket.socketpair()]
        async with task_group() as group, near:
            group.start_soon(self._serve, far)
            yield near

    async def _serve(self, stream: ByteStream) -> None:
        """No cancellation reaches the agents: they are ended in good order once the stream has closed."""
        from ..host.server import running_host

        with anyio.CancelScope(shield=True):
            async with running_host(self._data, self._executor, own_config=self._config) as host:
                await host.serve(stream, "user")

    def last_words(self) -> str:
        return ""


class LocalRoute:
    """With `reads_records`, it does without a host where none runs and none may be started."""

    name: str | None = None
    outlives_us = True

    def __init__(self, data: Path, *, reads_records: bool = False) -> None:
        self._data, self._reads_records = data, reads_records

    @asynccontextmanager
    async def open(self, *, may_start: bool, may_prompt: bool) -> AsyncIterator[ByteStream]:
        connect = partial(starting.connect, self._data, may_start=may_start)
        if connection := await anyio.to_thread.run_sync(connect, abandon_on_cancel=True):
            async with await UNIXSocketStream.from_socket(connection) as stream:
                await stream.send(protocol.lines(protocol.Introduction.of_this_process()))
                yield stream
        elif self._reads_records:
            async with InProcessRoute(self._data, Config()).open(may_start=False, may_prompt=False) as own:
                yield own
        else:
            raise NoHost("No host is running.")

    def last_words(self) -> str:
        return starting.last_words(self._data)


class CommandRoute:
    """The command's stdin and stdout lead to `agentshell host --stdio` somewhere else."""

    outlives_us = True

    def __init__(self, name: str, config: Config) -> None:
        self.name: str | None = host_name(name, config)
        settings = config.hosts.get(self.name)
        if not (settings and settings.command) and not re.fullmatch(r"[\w\[][^\s'\"`$;&|<>()\\]*", self.name):
            raise UsageError(f"{name!r} is no name that ssh takes, and has no command under [hosts] in the config.")
        self._command = (settings and settings.command) or ["ssh", self.name, "agentshell", "host", "--stdio"]
        self._stderr = b""

    @asynccontextmanager
    async def open(self, *, may_start: bool, may_prompt: bool) -> AsyncIterator[ByteStream]:
        self._stderr = b""
        try:
            process = await anyio.open_process(self._command, stderr=subprocess.PIPE, start_new_session=not may_prompt)
        except (OSError, ValueError) as error:
            raise AgentShellError(f"Cannot run {shlex.join(self._command)}: {error}.") from None
        assert process.stdin and process.stdout and process.stderr
        async with process, task_group() as group:
            group.start_soon(self._keep_stderr, process.stderr)
            try:
                yield StapledByteStream(process.stdin, process.stdout)
            finally:
                with anyio.move_on_after(0.5, shield=True), contextlib.suppress(*protocol.STREAM_ERRORS):
                    await process.stdin.aclose()
                    await process.wait()
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                group.cancel_scope.cancel()

    async def _keep_stderr(self, stderr: ByteReceiveStream) -> None:
        async for data in stderr:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]

    def last_words(self) -> str:
        said = one_line(self._stderr.decode(errors="replace"), 300)
        return f"`{shlex.join(self._command)}` said: {said}" if said else ""


def host_name(given: str, config: Config) -> str:
    """The config's names ignore letter case. ssh's own aliases do not."""
    name = given.strip()
    return name.lower() if name.lower() in config.hosts else name


def route_to(name: str | None, config: Config, data: Path) -> Route:
    return LocalRoute(data) if name is None else CommandRoute(name, config)
