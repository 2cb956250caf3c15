"""The real program in a pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time


class Terminal:
    """Runs a command in a terminal of its own, and collects in `output` all that it prints."""

    def __init__(self, command, size=(120, 36), **options):
        self.master, slave = pty.openpty()
        self.resize(*size)
        self.output = bytearray()

        def own_the_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        # Once pytest has loaded readline, children inherit its COLUMNS and LINES, which `os.environ` does not show.
        options.setdefault("env", os.environ)
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=own_the_terminal,
            **options,
        )
        os.close(slave)

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def read(self, seconds):
        """Take what has been printed, and wait at most this long for something."""
        if select.select([self.master], [], [], seconds)[0]:
            try:
                self.output += os.read(self.master, 1 << 20)
            except OSError:  # The program has closed the terminal, so `select` no longer waits.
                time.sleep(seconds)

    def drain(self, seconds):
        """Read for a while, and forget everything so far."""
        deadline = time.perf_counter() + seconds
        seconds_left = seconds
        while seconds_left > 0:
            self.read(seconds_left)
            seconds_left = deadline - time.perf_counter()
        self.output.clear()

    def expect(self, text, seconds=60):
        """Wait until the text has been printed, and return that moment."""
        wanted = text.encode()
        deadline = time.perf_counter() + seconds
        searched = 0
        while self.output.find(wanted, searched) < 0:
            if time.perf_counter() > deadline:
                words = re.sub(r"(\x1b\[[\d;?]*\w|[\s─│╭╮╰╯])+", " ", self.output.decode(errors="replace"))
                raise TimeoutError(f"Waited {seconds} s for {text!r} to show. The last words: {words[-1500:]!r}")
            searched = max(0, len(self.output) - len(wanted))
            self.read(0.05)
        return time.perf_counter()

    def wait(self, seconds=30):
        """Read until the program exits, and return its exit code. Return None if it is still running."""
        deadline = time.perf_counter() + seconds
        while self.process.poll() is None and time.perf_counter() < deadline:
            self.read(0.05)
        self.read(0.05)
        return self.process.poll()

    def hang_up(self):
        """Close the terminal, as closing its window would."""
        with contextlib.suppress(OSError):
            os.close(self.master)
        self.master = os.open(os.devnull, os.O_RDONLY)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        if self.wait(5) is None:
            self.process.kill()
            self.process.wait()
        os.close(self.master)
