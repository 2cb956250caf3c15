"""One child process with its pipes, which never outlives us."""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import psutil

from . import tree


class Ends:
    """Keeps the head and the tail of a stream, and marks what fell between."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def feed(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._half) > 0:
            self._dropped += excess
            del self._tail[:excess]

    def __str__(self) -> str:
        gap = f"\n[… {self._dropped} bytes left out …]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class Child(asyncio.SubprocessProtocol):
    def __init__(self, on_stdout: Callable[[bytes], None], on_stderr: Callable[[bytes], None]) -> None:
        self._readers = {1: on_stdout, 2: on_stderr}
        self._transport: asyncio.SubprocessTransport | None = None
        self._mark = tree.new_mark()
        self._open = {1, 2}
        self._drained = asyncio.Event()
        self._exited = asyncio.Event()
        self._exited_at: float | None = None
        self._clock_skew = 0.0
        self._ended = False
        self.exit_code: int | None = None
        self.on_exit: Callable[[], None] = lambda: None

    async def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
        pipe, env = subprocess.PIPE, {**env, "PWD": cwd, self._mark: "1"}
        starting = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                lambda: self, *argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
            )
        )
        try:
            await asyncio.shield(starting)
        except BaseException:
            try:
                await asyncio.wait([starting])  # asyncio leaks the pipes of a start that is cancelled half-way.
            finally:
                self.kill()
            raise

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        with contextlib.suppress(psutil.Error):  # Birth times count from a boot time that is only roughly known.
            self._clock_skew = psutil.Process(self._transport.get_pid()).create_time() - time.time()
        if self._ended:
            transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._readers[fd](data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open:
            self._drained.set()

    def process_exited(self) -> None:
        self.exit_code = self._transport.get_returncode() if self._transport else None
        self._exited_at = time.monotonic()
        self._exited.set()
        self.on_exit()

    @property
    def _leader(self) -> int | None:
        """Its pid, unless it exited so long ago that another process may have that by now."""
        fresh = self._exited_at is None or time.monotonic() - self._exited_at < 5
        return self._transport.get_pid() if self._transport and fresh else None

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        return cast(asyncio.WriteTransport, pipe) if pipe and not pipe.is_closing() else None

    def write(self, data: bytes) -> None:
        if stdin := self._stdin():
            stdin.write(data)

    def close_stdin(self) -> None:
        if stdin := self._stdin():
            stdin.close()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for the exit and the last output. A grandchild that holds the pipes open costs only a moment."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._exited.wait()
            async with asyncio.timeout(0.3):
                await self._drained.wait()
        return self._exited.is_set()

    def kill_born_after(self, moment: float) -> None:
        """End the commands that a turn started, and spare the process and its servers."""
        leader = self._leader
        for process in tree.members(self._mark, leader):
            with contextlib.suppress(psutil.Error):
                if process.pid != leader and process.create_time() - self._clock_skew >= moment:
                    process.kill()

    async def close(self, grace: float) -> None:
        """Let it finish its files, then insist."""
        try:
            self.close_stdin()
            if self._transport and not self._ended and not await self.wait(grace):
                with contextlib.suppress(OSError):
                    os.killpg(self._transport.get_pid(), signal.SIGTERM)
                await self.wait(0.5)
        finally:
            self.kill()
        await self.wait(2 if self._transport else 0)

    def kill(self) -> None:
        if self._ended:
            return
        self._ended = True
        tree.end(self._mark, self._leader)
        if self._transport:
            for fd in (0, 1, 2):
                pipe = self._transport.get_pipe_transport(fd)
                if isinstance(pipe, asyncio.WriteTransport) and pipe.get_write_buffer_size():
                    pipe.abort()
                elif pipe:
                    pipe.close()
            # Closing the transport of a process that has not been reaped would race asyncio's own wait for it.
            self.on_exit = self._transport.close
            if self._exited.is_set():
                self._transport.close()
