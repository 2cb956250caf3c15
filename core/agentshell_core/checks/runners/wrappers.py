"""Puts a small shell script in front of a program on `PATH`, to change its options where no variable can."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from .base import CheckRun

# The script first takes its own folder off PATH, so that the program's name leads to the real one from then on.
_PREAMBLE = """\
#!/bin/sh
wrappers={folder}
PATH=:$PATH:
while [ "${{PATH#*:"$wrappers":}}" != "$PATH" ]; do
  PATH=${{PATH%%:"$wrappers":*}}:${{PATH#*:"$wrappers":}}
done
PATH=${{PATH#:}}
PATH=${{PATH%:}}
program={program}
"""


def wrapper_folder(run: CheckRun, program: str) -> Path:
    """Return the folder that holds this program's wrapper, and nothing else that can be run."""
    return run.scratch / "wrappers" / program


def wrap(run: CheckRun, environment: Mapping[str, str], programs: list[str], script: str) -> dict[str, str]:
    """Make `script` run in place of those programs that are installed, and return the variables that this takes.

    The script calls the real one as `"$program"`.
    """
    path = environment.get("PATH", "")
    folders = []
    for program in programs:
        if shutil.which(program, path=path) is None:
            continue
        folder = wrapper_folder(run, program)
        folder.mkdir(parents=True, exist_ok=True)
        preamble = _PREAMBLE.format(folder=shlex.quote(str(folder)), program=shlex.quote(program))
        (folder / program).write_bytes(os.fsencode(preamble + script))
        (folder / program).chmod(0o755)
        folders.append(str(folder))
    if not folders:
        return {}
    return {"PATH": os.pathsep.join([*folders, path])}


def was_used(run: CheckRun, program: str) -> bool:
    """Return whether the program's wrapper has run `: >"$wrappers/used"`, as it does when it starts tests."""
    return (wrapper_folder(run, program) / "used").exists()
