"""Says whose environment and directory the engine works with.

In a command's own process they are the process's. A host serves many clients, so there they are those of the client
that started the task. The core therefore asks this module, and never `os.environ`; ruff holds that.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

StrPath = str | os.PathLike[str]
KEEP_UMASK = -1  # As `subprocess` spells it.


@dataclass(frozen=True)
class Caller:
    """Describes a client's process. Its variables can hold secrets, so it stays in memory and out of the log."""

    variables: Mapping[str, str] = field(repr=False)
    cwd: str
    umask: int
    config_path: str


_current: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def acting_for(caller: Caller | None) -> Iterator[None]:
    """Act for this caller within the block. Tasks and threads started in it inherit that. None is this process."""
    earlier = _current.set(caller)
    try:
        yield
    finally:
        _current.reset(earlier)


def current() -> Caller | None:
    return _current.get()


def variables() -> Mapping[str, str]:
    caller = current()
    return caller.variables if caller else os.environ


def umask() -> int:
    caller = current()
    return caller.umask if caller else KEEP_UMASK


def expand_user(path: StrPath) -> str:
    """Replace a leading `~` with the caller's home folder."""
    first, slash, rest = os.fspath(path).partition("/")
    if first == "~":
        home = variables().get("HOME")
        if home:
            expanded = home.rstrip("/") + slash + rest
            return expanded or "/"
    return os.path.expanduser(path)


def _base_folder() -> str:
    """Return what to join relative paths to. For this process itself that is empty, which leaves them as they are."""
    caller = current()
    return caller.cwd if caller else ""


def absolute(path: StrPath) -> str:
    """Return the absolute path that the caller means by this one."""
    return os.path.abspath(os.path.join(_base_folder(), expand_user(path)))


def search_path(environment: Mapping[str, str]) -> str:
    """Return the environment's PATH, with entries such as `./bin` joined to the caller's directory."""
    base = _base_folder()
    folders = environment.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(os.path.join(base, folder) for folder in folders)
