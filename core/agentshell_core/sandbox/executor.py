"""This module starts programs in the system's sandbox."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence

from ..execution.executor import Executor, Launched
from ..model import caller
from ..model.errors import UsageError
from ..model.text import one_line
from . import bubblewrap, seatbelt
from .confinement import Confinement

_SYSTEM = seatbelt if sys.platform == "darwin" else bubblewrap
_known_to_work: set[str] = set()


def require_sandbox() -> str:
    """Return the path of the system's sandbox program. Raise UsageError if it is missing or cannot start."""
    program: str | None = shutil.which(_SYSTEM.PROGRAM, path=caller.search_path(caller.variables()))
    if program is None:
        raise UsageError(
            f"Nothing was run: the sandbox needs {_SYSTEM.PROGRAM}, which is not on PATH. {_SYSTEM.INSTALL}"
        )
    if program not in _known_to_work:
        problem = _try_to_start(program)
        if problem:
            raise UsageError(f"Nothing was run: the sandbox cannot start ({problem}). {_SYSTEM.SWITCH_ON}")
        _known_to_work.add(program)
    return os.path.abspath(program)


def _try_to_start(program: str) -> str | None:
    """Run an empty command in a sandbox, and return what went wrong, if anything did."""
    argv = [program, *_SYSTEM.arguments(Confinement()), "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, env=caller.variables())
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return one_line(done.stderr.decode(errors="replace"), 300) or "it failed"


class SandboxExecutor:
    """This executor wraps each command in the sandbox program, and has the executor `outside` start that."""

    def __init__(self, outside: Executor, confinement: Confinement) -> None:
        self._outside = outside
        self._confinement = confinement
        self._program = require_sandbox()
        self._arguments: list[str] = _SYSTEM.arguments(confinement)

    def confined(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the environment that run this command inside the sandbox."""
        confined_argv = [self._program, *self._arguments, *argv]
        confined_env = {**env, **self._confinement.variables}
        return confined_argv, confined_env

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        confined_argv, confined_env = self.confined(argv, env)
        return self._outside.start(confined_argv, cwd, confined_env)
