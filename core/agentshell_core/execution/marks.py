"""Marking the processes that we start, so that they and all that they start can be found and ended.

Tools leave their process group and outlive their parents, so each tree carries a mark in its environment. A process
can clear that, so on Linux the mark is also a resource limit, which every child inherits.
"""

import atexit
import contextlib
import itertools
import os
import resource
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from ..model import caller

_RLIMIT_LOCKS = 10  # The limit on file locks, which Linux has not enforced since 2.4.
_MAX_TREES = 2**22


class Mark(NamedTuple):
    """`variable` starts the name of an environment variable, and `limits` are the values of the resource limit."""

    variable: str
    limits: range


_VARIABLE = "AGENTSHELL_TREE_"
_NUMBERS = range(2**39, 2**39 + 2**32)
_OF_ANY_AGENTSHELL = range(_NUMBERS.start * _MAX_TREES, _NUMBERS.stop * _MAX_TREES)
_OWN_NUMBER = _NUMBERS[int.from_bytes(os.urandom(4))]
_ALL_OURS = Mark(f"{_VARIABLE}{_OWN_NUMBER:x}_", range(_OWN_NUMBER * _MAX_TREES, (_OWN_NUMBER + 1) * _MAX_TREES))
_TREE_SCRIPT = os.path.join(os.path.dirname(__file__), "tree.py")
_serial = itertools.count()
_live: set[Mark] = set()


@cache
def _reaper() -> subprocess.Popen[bytes]:
    """A shell that ends our trees if our end of a pipe closes. A clean exit dismisses it with a line."""
    command = ["/bin/sh", "-c", 'read _ || exec "$@"', "agentshell-reaper", sys.executable, "-P", _TREE_SCRIPT]
    command += [_ALL_OURS.variable, str(_ALL_OURS.limits.start), str(_ALL_OURS.limits.stop)]
    quiet = subprocess.DEVNULL
    reaper = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )

    @atexit.register
    def dismiss() -> None:
        if _live:
            end_tree(_ALL_OURS)
        reaper.communicate(b"\n")

    return reaper


def new_mark() -> Mark:
    _reaper()
    serial = next(_serial) % _MAX_TREES
    _live.add(mark := Mark(f"{_ALL_OURS.variable}{serial}_", _ALL_OURS.limits[serial : serial + 1]))
    return mark


def set_limit(pid: int, mark: Mark) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):  # It has exited already, or the hard limit is lower.
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark.limits.start, resource.RLIM_INFINITY))


def is_inside_a_tree(pid: int = 0, variables: Iterable[str] | None = None) -> bool:
    """Whether a process, by default this one, carries the mark of any agentshell."""
    if any(name.startswith(_VARIABLE) for name in (caller.variables() if variables is None else variables)):
        return True
    return sys.platform == "linux" and resource.prlimit(pid, _RLIMIT_LOCKS)[0] in _OF_ANY_AGENTSHELL


def end_tree(mark: Mark, leader: int | None = None) -> None:
    from . import tree  # Not before a CLI has started: psutil is slow to import.

    tree.end(*mark, leader)
    _live.discard(mark)
