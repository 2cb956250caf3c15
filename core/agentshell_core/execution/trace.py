"""`--trace`: every raw line of one process, both ways, as JSON Lines."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import Literal, TextIO


class Trace:
    """It records nothing until it is opened with a path."""

    def __init__(self, agent: str, warn: Callable[[str], None]) -> None:
        self._agent, self._warn = agent, warn
        self._file: TextIO | None = None

    def open(self, path: str | None) -> None:
        if path:
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "a", 1)

    def record(self, direction: Literal["sent", "received", "stderr"], line: bytes) -> None:
        if self._file:
            entry = {"at": time.time(), "agent": self._agent, direction: line.decode(errors="replace")}
            try:
                self._file.write(json.dumps(entry) + "\n")
            except OSError as error:
                self.close()
                self._warn(f"The trace stops here: {error.strerror}.")

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with contextlib.suppress(OSError):
                file.close()
