"""This module serves the pipes of one running process, and makes sure that it never outlives us."""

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
_WAIT_AFTER_SIGTERM = 0.5
_WAIT_AFTER_SIGKILL = 2
OnOutput = Callable[[bytes], Awaitable[None]]


class HeadAndTail:
    """This buffer keeps the head and the tail of a stream, and marks what fell between."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def feed(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = len(self._tail) - self._half
        if excess > 0:
            self._dropped += excess
            del self._tail[:excess]

    def __str__(self) -> str:
        gap = b""
        if self._dropped:
            gap = f"\n[… {self._dropped} bytes left out …]\n".encode()
        return (self._head + gap + self._tail).decode(errors="replace")


class Process:
    """A running process with its three pipes. Nothing is read or written until some task runs `serve`.

    `changed` is notified when the process exits, and when one of its outputs ends.
    """

    def __init__(self, launched: Launched, changed: Wakeup | None = None) -> None:
        self._popen = launched.popen
        self._mark = launched.mark
        self._launched_at = launched.at
        self._changed = changed or Wakeup()
        self._unwritten = bytearray()
        self._has_input = Wakeup()
        self._closes_stdin = False  # Its input is closed once all has been written.
        self._is_killed = False
        self._open_outputs = 2
        self._serving_pipes = anyio.CancelScope()
        self._exited_at: float | None = None
        self.exit_code: int | None = None

    async def serve(self, on_stdout: OnOutput, on_stderr: OnOutput) -> None:
        """Write the input and deliver the output, until the process has been killed and has exited.

        Cancelling this kills the process.
        """
        stdin = self._popen.stdin
        stdout = self._popen.stdout
        stderr = self._popen.stderr
        assert stdin and stdout and stderr
        async with task_group() as waiting:
            waiting.start_soon(self._wait_for_exit)
            try:
                with self._serving_pipes:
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
            data = os.read(pipe.fileno(), _READ_SIZE)
            if not data:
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
                    written = os.write(pipe.fileno(), self._unwritten)
                    del self._unwritten[:written]
                except BlockingIOError:
                    await anyio.wait_writable(pipe)
        pipe.close()

    def write(self, data: bytes) -> None:
        """Queue data for the process's input. This never blocks."""
        if not self._closes_stdin:
            self._unwritten += data
            self._has_input.notify()

    def close_stdin(self) -> None:
        """Close the process's input, once all that is queued has been written."""
        self._closes_stdin = True
        self._has_input.notify()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for the exit and the last output, and say whether it has exited."""
        await self._changed.until(lambda: self.exit_code is not None, timeout)
        if self.exit_code is None:
            return False
        await self._changed.until(lambda: not self._open_outputs, _LAST_OUTPUT_WAIT)
        return True

    @property
    def _leader(self) -> int | None:
        """Return its pid, unless it exited so long ago that another process may have that pid by now."""
        if self._exited_at is not None and time.monotonic() - self._exited_at >= _PID_REUSE_SECONDS:
            return None
        return self._popen.pid

    def kill_born_after(self, moment: float) -> None:
        """Kill the descendants that started after a moment, such as a turn's commands. Older servers are spared."""
        try:
            # Birth times count from a boot time that is only roughly known.
            clock_skew = psutil.Process(self._popen.pid).create_time() - self._launched_at
        except psutil.Error:
            return
        followed = marks.followed_pids(self._mark)
        for process in tree.members(self._mark.variable, self._mark.limits, self._leader, followed):
            with contextlib.suppress(psutil.Error):
                born_at = process.create_time() - clock_skew
                if process.pid != self._popen.pid and born_at >= moment:
                    process.kill()

    async def close(self, grace: float) -> None:
        """Close its input and give it `grace` seconds to finish its files. Then send SIGTERM, and then kill it."""
        try:
            self.close_stdin()
            if not self._is_killed and not await self.wait(grace):
                with contextlib.suppress(OSError):
                    os.killpg(self._popen.pid, signal.SIGTERM)
                await self.wait(_WAIT_AFTER_SIGTERM)
        finally:
            self.kill()
        await self.wait(_WAIT_AFTER_SIGKILL)

    def kill(self) -> None:
        """Kill the process and all that it started. This never awaits, so no cancellation can skip it."""
        if not self._is_killed:
            self._is_killed = True
            marks.end_tree(self._mark, self._leader)
            self._serving_pipes.cancel()
