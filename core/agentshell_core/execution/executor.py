"""An executor starts every agent, check, set-up, `!command` and probe. A sandbox is one more executor."""

import contextlib
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ..model import caller
from . import marks


class Launched(NamedTuple):
    """A process that has just started, with three pipes and a session of its own.

    Whoever receives it must end its marked tree.
    """

    popen: subprocess.Popen[bytes]
    mark: marks.Mark
    at: float  # When it started, by the wall clock.


class Executor(Protocol):
    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        """Start a process, or raise OSError or ValueError.

        This never awaits, so no cancellation can catch it half-way.
        """


class _EarlyStart(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    launched: Launched


class LocalExecutor:
    """This executor starts processes directly, with no sandbox."""

    def __init__(self) -> None:
        self._early: _EarlyStart | None = None

    def start_early(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
        """Start a process now that `start` will be asked for, so that it boots while we do.

        It only waits for its input. If nobody asks for it, it ends when we exit.
        """
        with contextlib.suppress(OSError, ValueError):  # `start` will meet the same error, and report it.
            launched = self.start(argv, cwd, env)
            self._early = _EarlyStart(list(argv), cwd, dict(env), launched)

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        early = self._early
        if early and early.argv == list(argv) and early.cwd == cwd and early.env == dict(env):
            self._early = None
            return early.launched

        mark = marks.new_mark()
        popen = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=cwd,
            env={**env, "PWD": cwd, mark.variable: "1"},
            umask=caller.umask(),
            start_new_session=True,
        )
        marks.note_leader(popen.pid, mark)
        return Launched(popen, mark, time.time())
