"""Who was writing in a checkout when: the calls of agents, applies and undos, in all of agentshell's processes.

A turn looks here before it takes a change for its own. Each spell of writing is a small file in the data folder. Its
writer holds a lock on it, which the kernel frees after a kill, and the file's time is that of the spell's end.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ...model.errors import AgentShellError
from ...system.file_locks import is_locked
from ...system.files import checkout_folder
from ...system.stored_json import JsonFormat

_KEPT_SECONDS = 24 * 3600
_RUNNING = ".running"


class WrittenPaths(Struct):
    """The content of a spell's file. `paths` is None for a command."""

    paths: list[str] | None = None


FORMAT = JsonFormat("activity", "checkouts/*/activity/*", WrittenPaths, upgrades={0: lambda paths: {"paths": paths}})


class Others(NamedTuple):
    """Says when other writers last wrote to each path, and when one of their commands last ran."""

    wrote: dict[str, float]
    ran_a_command: float


class Spell:
    """Tells other turns that a writer is at work, until `end`. `paths` is None for a command, which may write anywhere.

    It is only a hint for others, so a data folder that cannot be written does not stop the writer.
    """

    def __init__(self, data: Path, root: str, writer: str, paths: Iterable[str] | None) -> None:
        self._descriptor: int | None = None
        written = WrittenPaths()
        if paths is not None:
            written.paths = list(paths)
        with contextlib.suppress(OSError):
            self._path = _folder(data, root) / f"{writer}.{os.urandom(6).hex()}{_RUNNING}"
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            self._path.write_text(FORMAT.encode(written))  # In place, since the lock is on this very file.

    def end(self) -> None:
        if self._descriptor is None:
            return
        with contextlib.suppress(OSError):
            now = time.time()
            os.utime(self._path, (now, now))
            self._path.rename(self._path.with_suffix(".ended"))
        os.close(self._descriptor)
        self._descriptor = None


@contextlib.contextmanager
def writing(data: Path, root: str, paths: Iterable[str] | None) -> Iterator[None]:
    """Tell the turns that run in this checkout that agentshell writes these paths, or runs the user's command."""
    spell = Spell(data, root, "agentshell", paths)
    try:
        yield
    finally:
        spell.end()


def of_others(data: Path, root: str, own_writer: str, since: float) -> Others:
    """Return what all other writers have done since that time."""
    wrote: dict[str, float] = {}
    ran_a_command = 0.0
    for ended, paths in _spells(_folder(data, root), own_writer, since):
        if paths is None:
            ran_a_command = max(ran_a_command, ended)
        for path in paths or ():
            wrote[path] = max(wrote.get(path, 0.0), ended)
    return Others(wrote, ran_a_command)


def forget_old(data: Path, root: str) -> None:
    for path in _folder(data, root).glob("*"):
        with contextlib.suppress(OSError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS and not is_locked(path):
                path.unlink()


def _folder(data: Path, root: str) -> Path:
    return checkout_folder(data, root) / "activity"


def _spells(folder: Path, own_writer: str, since: float) -> Iterator[tuple[float, list[str] | None]]:
    """Yield the end and the paths of each spell. One that is running ends now."""
    # The running ones are read first, since one may end meanwhile.
    for pattern in (f"*{_RUNNING}", "*.ended"):
        for path in folder.glob(pattern):
            if path.name.startswith(f"{own_writer}."):
                continue
            with contextlib.suppress(OSError, AgentShellError):
                ended = path.stat().st_mtime
                if path.suffix == _RUNNING and is_locked(path):
                    ended = time.time()
                if ended < since:
                    continue
                written = FORMAT.read(path)
                if written:
                    yield ended, written.paths
