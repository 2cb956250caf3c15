"""Starting programs in the system's sandbox."""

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
    """Its program, once that has been seen to start."""
    program: str | None = shutil.which(_SYSTEM.PROGRAM, path=caller.search_path(caller.variables()))
    if program is None:
        raise UsageError(
            f"Nothing was run: the sandbox needs {_SYSTEM.PROGRAM}, which is not on PATH. {_SYSTEM.INSTALL}"
        )
    if program not in _known_to_work:
        trial = [program, *_SYSTEM.arguments(Confinement()), "/bin/sh", "-c", ":"]
        try:
            done = subprocess.run(
                trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, env=caller.variables()
            )
            problem = one_line(done.stderr.decode(errors="replace"), 300) or "it failed" if done.returncode else None
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if problem:
            raise UsageError(f"Nothing was run: the sandbox cannot start ({problem}). {_SYSTEM.SWITCH_ON}")
        _known_to_work.add(program)
    return os.path.abspath(program)


class SandboxExecutor:
    def __init__(self, outside: Executor, confinement: Confinement) -> None:
        self._outside, self._confinement, self._program = outside, confinement, require_sandbox()
        self._arguments: list[str] = _SYSTEM.arguments(confinement)

    def confined(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        return [self._program, *self._arguments, *argv], {**env, **self._confinement.variables}

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        confined_argv, confined_env = self.confined(argv, env)
        return self._outside.start(confined_argv, cwd, confined_env)
