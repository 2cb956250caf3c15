"""Running a command to its end: checks, set-up, `!command` and probes."""

import os
import shlex
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from .child import Child, Ends

OUTPUT_LIMIT = 64 * 1024
_SHELL_OWNED = ("PWD", "OLDPWD", "SHLVL", "_")


class Completed(Struct, frozen=True):
    """`exit_code` is None if it timed out or could not start; `error` then says which."""

    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    duration: float = 0
    error: str | None = None

    @property
    def output(self) -> str:
        return "\n".join(part.rstrip("\n") for part in (self.stdout, self.stderr, self.error) if part)


async def run_program(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], timeout: float | None, limit: int = OUTPUT_LIMIT
) -> Completed:
    """Whatever it leaves running is ended with it."""
    stdout, stderr, started = Ends(limit), Ends(limit), time.monotonic()
    child = Child(stdout.feed, stderr.feed)
    try:
        await child.start(argv, cwd, env)
    except (OSError, ValueError) as error:
        return Completed(None, error=f"Could not start {argv[0]}: {error}")
    try:
        child.close_stdin()
        finished = await child.wait(timeout)
    finally:
        child.kill()
    duration = time.monotonic() - started
    if finished:
        return Completed(child.exit_code, str(stdout), str(stderr), duration)
    await child.wait(2)
    return Completed(None, str(stdout), str(stderr), duration, f"Timed out after {timeout:g} s.")


def user_shell() -> str:
    return os.environ.get("SHELL") or "/bin/sh"


async def run_shell(
    command: str, cwd: str, *, timeout: float | None = None, env: Mapping[str, str] = {}, clean: bool = False
) -> Completed:
    """Run a command in the user's shell. A `clean` one gets only `env` and a default PATH."""
    inherited = {"PATH": os.defpath} if clean else os.environ
    return await run_program([user_shell(), "-c", f" {command}"], cwd, {**inherited, **env}, timeout)


class StickyShell:
    """Runs commands that share their exported variables. Each starts in the directory that it is given."""

    def __init__(self) -> None:
        self._env = dict(os.environ)

    async def run(
        self, command: str, folders: Mapping[str, Callable[[Mapping[str, str]], dict[str, str]]], timeout: float
    ) -> AsyncIterator[tuple[str, Completed]]:
        """Once in each folder, each time from the same variables, but for those that the folder's function changes."""
        env = self._env
        for folder, changes_for in folders.items():
            changes = changes_for(env)
            yield folder, await self._run(command, folder, env | changes, timeout)
            for name in changes.keys() & self._env.keys():  # They belong to that folder, and must not stick.
                if self._env[name] == changes[name]:
                    self._env = {key: value for key, value in self._env.items() if key != name}
                    self._env |= {name: env[name]} if name in env else {}

    async def _run(self, command: str, cwd: str, env: Mapping[str, str], timeout: float) -> Completed:
        with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
            dump = Path(folder, "env")
            save = shlex.quote(f"/usr/bin/env -0 > {shlex.quote(str(dump))}")
            done = await run_shell(f"trap {save} EXIT\n{command}", cwd, timeout=timeout, env=env, clean=True)
            pairs = os.fsdecode(dump.read_bytes()).split("\0") if dump.exists() else []
        exported = {name: value for name, _, value in (pair.partition("=") for pair in pairs) if name}
        if exported:
            self._env = {k: v for k, v in exported.items() if k not in _SHELL_OWNED and "AGENTSHELL_TREE" not in k}
        return done
