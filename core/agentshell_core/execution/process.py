"""One running process with its pipes, which never outlives us."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Awaitable, Callable
from typing import IO

import anyio
import anyio.to_thread
import psutil

from ..system.threads import Wakeup, task_group
from . import marks, tree
from .executor import Launched

_READ_SIZE = 256 * 1024
_LAST_OUTPUT_WAIT = 0.3  # A grandchild that holds the pipes open must cost only a moment.
_PID_REUSE_SECONDS = 5
OnOutput = Callable[[bytes], Awaitable[None]]


class HeadAndTail:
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

    async def take(self, data: bytes) -> None:
        self.feed(data)

    def __str__(self) -> str:
        gap = f"\n[… {self._dropped} bytes left out …]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class Process:
    """Nothing is read or written until some task runs `serve`. `changed` is notified of the exit."""

    def __init__(self, launched: Launched, changed: Wakeup | None = None) -> None:
        self._popen, self._mark, self._launched_at = launched
        self._changed = changed or Wakeup()
        self._unwritten = bytearray()
        self._has_input = Wakeup()
        self._closes_stdin = self._is_killed = False
        self._open_outputs = 2
        self._pipes = anyio.CancelScope()
        self._exited_at: float | None = None
        self.exit_code: int | None = None

    async def serve(self, on_stdout: OnOutput, on_stderr: OnOutput) -> None:
        """Returns once the process has been killed and has exited. Cancelling this kills it."""
        stdin, stdout, stderr = self._popen.stdin, self._popen.stdout, self._popen.stderr
        assert stdin and stdout and stderr
        async with task_group() as waiting:
            waiting.start_soon(self._wait_for_exit)
            try:
                with self._pipes:
                    async with task_group() as pipes:
                        pipes.start_soon(self._write_input, stdin)
                        pipes.start_soon(self._read_output, stdout, on_stdout)
                        pipes.start_soon(self._read_output, stderr, on_stderr)
                        await anyio.sleep_forever()
            finally:
                self.kill()
                for pipe in (stdin, stdout, stderr):
                    pipe.close()
                self._open_outputs = 0
                self._changed.notify()

    async def _wait_for_exit(self) -> None:
        try:
            no_limit = anyio.CapacityLimiter(math.inf)  # These threads sleep, and must not use up the working ones.
            self.exit_code = await anyio.to_thread.run_sync(self._popen.wait, abandon_on_cancel=True, limiter=no_limit)
        except anyio.get_cancelled_exc_class():
            self.kill()
            self.exit_code = self._popen.wait()  # It has just been killed, so this is brief.
            raise
        finally:
            self._exited_at = time.monotonic()
            self._changed.notify()

    async def _read_output(self, pipe: IO[bytes], deliver: OnOutput) -> None:
        while True:
            await anyio.wait_readable(pipe)
            if not (data := os.read(pipe.fileno(), _READ_SIZE)):
                break
            await deliver(data)
        self._open_outputs -= 1
        self._changed.notify()

    async def _write_input(self, pipe: IO[bytes]) -> None:
        os.set_blocking(pipe.fileno(), False)
        with contextlib.suppress(BrokenPipeError):
            while self._unwritten or not self._closes_stdin:
                await self._has_input.until(lambda: self._unwritten or self._closes_stdin)
                try:
                    del self._unwritten[: os.write(pipe.fileno(), self._unwritten)]
                except BlockingIOError:
                    await anyio.wait_writable(pipe)
        pipe.close()

    def write(self, data: bytes) -> None:
        if not self._closes_stdin:
            self._unwritten += data
            self._has_input.notify()

    def close_stdin(self) -> None:
        self._closes_stdin = True
        self._has_input.notify()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for the exit and the last output, and say whether it has exited."""
        with anyio.move_on_after(timeout):
            await self._changed.until(lambda: self.exit_code is not None)
        if self.exit_code is not None:
            with anyio.move_on_after(_LAST_OUTPUT_WAIT):
                await self._changed.until(lambda: not self._open_outputs)
        return self.exit_code is not None

    @property
    def _leader(self) -> int | None:
        """Its pid, unless it exited so long ago that another process may have that by now."""
        is_fresh = self._exited_at is None or time.monotonic() - self._exited_at < _PID_REUSE_SECONDS
        return self._popen.pid if is_fresh else None

    def kill_born_after(self, moment: float) -> None:
        """End the commands that a turn started, and spare the process and its servers."""
        with contextlib.suppress(psutil.Error):
            # Birth times count from a boot time that is only roughly known.
            clock_skew = psutil.Process(self._popen.pid).create_time() - self._launched_at
            for process in tree.members(*self._mark, self._leader):
                with contextlib.suppress(psutil.Error):
                    if process.pid != self._popen.pid and process.create_time() - clock_skew >= moment:
                        process.kill()

    async def close(self, grace: float) -> None:
        """Let it finish its files, then insist."""
        try:
            self.close_stdin()
            if not self._is_killed and not await self.wait(grace):
                with contextlib.suppress(OSError):
                    os.killpg(self._popen.pid, signal.SIGTERM)
                await self.wait(0.5)
        finally:
            self.kill()
        await self.wait(2)

    def kill(self) -> None:
        """It never awaits, so no cancellation can skip it."""
        if not self._is_killed:
            self._is_killed = True
            marks.end_tree(self._mark, self._leader)
            self._pipes.cancel()
