"""This module runs the programs that wait for a network: git's transports, `gh` and `glab`."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import anyio

from ..model import caller
from ..model.errors import AgentShellError
from ..model.secrets import Masker
from ..model.text import inert, uncoloured
from ..workspace.git.git import REDIRECTING_VARIABLES

# With the last two, `gh` would colour its JSON and lay it out for a terminal.
_UNWANTED_VARIABLES = (*REDIRECTING_VARIABLES, "GH_FORCE_TTY", "CLICOLOR_FORCE")
_LONGEST_QUOTE = 1000


class Ended(NamedTuple):
    """This holds what a program has left."""

    exit_code: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        """Return the end of its errors, fit to be shown."""
        said = uncoloured(self.stderr.decode(errors="replace")).replace("\r", "\n")
        lines = [line.strip() for line in said.splitlines() if line.strip()]
        return inert(Masker()("\n".join(lines))[-_LONGEST_QUOTE:]) or f"It exited with code {self.exit_code}."


async def run(
    command: Sequence[str],
    cwd: str,
    *,
    seconds: float | None,
    stdin: bytes = b"",
    env: Mapping[str, str] = {},
    on_terminal: bool = False,
) -> Ended:
    """Run a program as the caller, for `seconds` at most. With `on_terminal`, it can ask the user for a password."""
    environment = {name: value for name, value in caller.variables().items() if name not in _UNWANTED_VARIABLES}
    # These are files and no pipes, since a shared ssh connection outlives git and would keep a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        given.write(stdin)
        given.seek(0)
        try:
            process = await anyio.open_process(
                command,
                stdin=given,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd,
                env=environment | dict(env),
                umask=caller.umask(),
                start_new_session=not on_terminal,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise AgentShellError(f"Cannot run {command[0]}: {error}.") from None
        async with process:
            try:
                with anyio.fail_after(seconds):
                    exit_code = await process.wait()
            except TimeoutError:
                raise AgentShellError(f"{command[0]} got no answer within {seconds:g} s.") from None
            finally:
                if process.returncode is None:
                    _terminate(process.pid, with_its_group=not on_terminal)
        stdout.seek(0)
        stderr.seek(0)
        return Ended(exit_code, stdout.read(), stderr.read())


def _terminate(pid: int, *, with_its_group: bool) -> None:
    with contextlib.suppress(ProcessLookupError):
        if with_its_group:
            os.killpg(pid, signal.SIGTERM)
        else:
            os.kill(pid, signal.SIGTERM)
