"""Whose environment and directory the engine works with.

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
    """Its variables can hold secrets, so it stays in memory and out of the log."""

    variables: Mapping[str, str] = field(repr=False)
    cwd: str
    umask: int
    config_path: str


_current: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def acting_for(caller: Caller | None) -> Iterator[None]:
    """Tasks and threads that are started within this inherit it. None stands for this process itself."""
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
    first, slash, rest = os.fspath(path).partition("/")
    if first == "~" and (home := variables().get("HOME")):
        return home.rstrip("/") + slash + rest or "/"
    return os.path.expanduser(path)


def absolute(path: StrPath) -> str:
    caller = current()
    return os.path.abspath(os.path.join(caller.cwd if caller else "", expand_user(path)))


def search_path(environment: Mapping[str, str]) -> str:
    """The environment's PATH, with entries such as `./bin` made absolute."""
    caller, folders = current(), environment.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(os.path.join(caller.cwd if caller else "", folder) for folder in folders)
