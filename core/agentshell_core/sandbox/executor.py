"""This module starts programs in a sandbox, whichever method builds it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ..execution.executor import Executor, Launched
from ..model.errors import UsageError
from ..model.rules import SandboxMethod
from . import bubblewrap, landlock, seatbelt
from .confinement import Confinement


class Backend(Protocol):
    """This is what the module of each method offers. The two texts tell the user what to do."""

    IF_MISSING: str
    IF_FAILING: str

    def program(self) -> str | None: ...
    def arguments(self, confinement: Confinement) -> list[str]: ...


BACKENDS: dict[SandboxMethod, Backend] = {"bubblewrap": bubblewrap, "landlock": landlock, "seatbelt": seatbelt}


def command_prefix(method: SandboxMethod, confinement: Confinement) -> list[str]:
    """Return the words that confine whatever command follows them."""
    backend = BACKENDS[method]
    program = backend.program()
    if program is None:
        raise UsageError(f"Nothing was run: the sandbox needs {method}, which is missing. {backend.IF_MISSING}")
    return [program, *backend.arguments(confinement)]


class SandboxExecutor:
    """This executor wraps each command in the sandbox program, and has the executor `outside` start that."""

    def __init__(self, outside: Executor, method: SandboxMethod, confinement: Confinement) -> None:
        self._outside = outside
        self._confinement = confinement
        self._prefix = command_prefix(method, confinement)

    def confined(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the environment that run this command inside the sandbox."""
        confined_argv = [*self._prefix, *argv]
        confined_env = {**env, **self._confinement.variables}
        for name in self._confinement.withheld_variables:
            confined_env.pop(name, None)
        return confined_argv, confined_env

    def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Launched:
        confined_argv, confined_env = self.confined(argv, env)
        return self._outside.start(confined_argv, cwd, confined_env)
