"""This module implements `--trace`, which writes every raw line to and from one process as JSON Lines."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import Literal, TextIO


class Trace:
    """A trace records nothing until it is opened with a path."""

    def __init__(self, agent: str, warn: Callable[[str], None]) -> None:
        self._agent = agent
        self._warn = warn
        self._file: TextIO | None = None

    def open(self, path: str | None) -> None:
        if path:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            self._file = os.fdopen(descriptor, "a", buffering=1)

    def record(self, direction: Literal["sent", "received", "stderr"], line: bytes) -> None:
        """Append one line. If that fails, warn and stop tracing, so that the turn can go on."""
        if self._file is None:
            return
        entry = {"at": time.time(), "agent": self._agent, direction: line.decode(errors="replace")}
        try:
            self._file.write(json.dumps(entry) + "\n")
        except OSError as error:
            self.close()
            self._warn(f"The trace stops here: {error.strerror}.")

    def close(self) -> None:
        if self._file is None:
            return
        with contextlib.suppress(OSError):
            self._file.close()
        self._file = None
