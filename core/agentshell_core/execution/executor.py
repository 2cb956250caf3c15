"""The executor starts every agent, check, set-up, `!command` and probe. A sandbox is one more executor."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ..model import caller
from . import marks


class Launched(NamedTuple):
    """A process with three pipes, in a session of its own. Whoever receives it must end its marked tree."""

    popen: subprocess.Popen[bytes]
    mark: marks.Mark
    at: float


class Executor(Protocol):
    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        """Raises OSError or ValueError if it cannot. It never awaits, so no cancellation can catch it half-way."""


class LocalExecutor:
    def __init__(self) -> None:
        self._early: tuple[object, Launched] | None = None

    def start_early(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
        """Start a process now that `start` will be asked for, so that it boots while we do.

        It only waits for its input. If nobody asks for it, it ends when we exit.
        """
        with contextlib.suppress(OSError, ValueError):  # `start` will meet the same error, and report it.
            self._early = (list(argv), cwd, dict(env)), self.start(argv, cwd, env)

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        if self._early and self._early[0] == (list(argv), cwd, dict(env)):
            (_, launched), self._early = self._early, None
            return launched
        mark, pipe = marks.new_mark(), subprocess.PIPE
        marked = {**env, "PWD": cwd, mark.variable: "1"}
        popen = subprocess.Popen(
            argv,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            cwd=cwd,
            env=marked,
            umask=caller.umask(),
            start_new_session=True,
        )
        marks.set_limit(popen.pid, mark)
        return Launched(popen, mark, time.time())
