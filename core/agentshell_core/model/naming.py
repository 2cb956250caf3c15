"""How messages spell an option: as a flag for the commands, and as an argument for the library."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Naming = Literal["flags", "arguments"]
_current: ContextVar[Naming] = ContextVar("naming", default="flags")

_FLAGS = {"add_dirs": "--add-dir", "exceptions": "--except", "session_id": "--resume"}
_SWITCHES = (
    "best_effort",
    "fork",
    "from_transcript",
    "ephemeral",
    "worktree",
    "trust_workspace",
    "shared",
    "keep_files",
    "plan",
    "fail_on_refusal",
    "sandbox",
)


@contextmanager
def spelt_as(naming: Naming) -> Iterator[None]:
    """Tasks and threads that are started within this inherit it."""
    earlier = _current.set(naming)
    try:
        yield
    finally:
        _current.reset(earlier)


def flag(argument: str) -> str:
    return _FLAGS.get(argument, f"--{argument.replace('_', '-')}")


def option(argument: str, value: str = "") -> str:
    """Such as `--best-effort` or `best_effort=True`, whichever the caller would write."""
    if _current.get() == "flags":
        return f"{flag(argument)} {shlex.quote(value)}" if value else flag(argument)
    if argument in _SWITCHES:
        return f"{argument}=True"
    return f"{argument}={value!r}" if value else argument


def switched_off(argument: str) -> str:
    return f"--no-{flag(argument).removeprefix('--')}" if _current.get() == "flags" else f"{argument}=False"
