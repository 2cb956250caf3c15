"""Spells an option for a message: as a flag for the commands, and as an argument for the library."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from .options import OPTION_TABLE

Naming = Literal["flags", "arguments"]
_current: ContextVar[Naming] = ContextVar("naming", default="flags")


@contextmanager
def spelt_as(naming: Naming) -> Iterator[None]:
    """Spell options in this way within the block. Tasks and threads that are started in it inherit that."""
    earlier = _current.set(naming)
    try:
        yield
    finally:
        _current.reset(earlier)


def flag(name: str) -> str:
    """Return the flag of an option, or of a command's own argument with this name."""
    row = OPTION_TABLE.get(name)
    if row:
        return row.flag
    return f"--{name.replace('_', '-')}"


def option(name: str, value: str = "") -> str:
    """Return an option as the caller would write it, such as `--best-effort` or `best_effort=True`."""
    if _current.get() == "flags":
        if value:
            return f"{flag(name)} {shlex.quote(value)}"
        return flag(name)
    row = OPTION_TABLE.get(name)
    keyword = row.keyword if row and row.keyword else name
    if row and row.parser.python_type == "bool":
        return switched_on(keyword)
    return f"{keyword}={value!r}" if value else keyword


def switched_on(name: str) -> str:
    """Return a switch as the caller would write it, such as `--keep-files` or `keep_files=True`."""
    return flag(name) if _current.get() == "flags" else f"{name}=True"


def switched_off(argument: str) -> str:
    """Return a switch that is off as the caller would write it: with `--no-` before it, or `=False` after it."""
    if _current.get() == "flags":
        return f"--no-{flag(argument).removeprefix('--')}"
    return f"{argument}=False"
