"""This module marks the processes that we start, so that they and all that they start can be found and ended.

A process with all its descendants is called a tree. Tools leave their process group and outlive their parents, so
each tree carries a mark in its environment. A process can clear that, so on Linux the mark is also the value of a
resource limit, which every child inherits. macOS has no such limit and hides some environments, so there lineage.py
also follows each tree as it grows.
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
from typing import TYPE_CHECKING, NamedTuple

from ..model import caller

if TYPE_CHECKING:
    from .lineage import Lineage

_RLIMIT_LOCKS = 10  # This is the limit on file locks, which Linux has not enforced since 2.4.
_MAX_TREES = 2**22


class Mark(NamedTuple):
    """A mark identifies one tree, or a group of trees."""

    variable: str  # A marked process has an environment variable whose name starts with this.
    limits: range  # Or its resource limit has one of these values.


_VARIABLE = "AGENTSHELL_TREE_"
# Each agentshell process draws one of these numbers, and with it a range of `_MAX_TREES` values for the limit.
_NUMBERS = range(2**39, 2**39 + 2**32)
_OF_ANY_AGENTSHELL = range(_NUMBERS.start * _MAX_TREES, _NUMBERS.stop * _MAX_TREES)
_OWN_NUMBER = _NUMBERS[int.from_bytes(os.urandom(4))]
_ALL_OURS = Mark(f"{_VARIABLE}{_OWN_NUMBER:x}_", range(_OWN_NUMBER * _MAX_TREES, (_OWN_NUMBER + 1) * _MAX_TREES))
_TREE_SCRIPT = os.path.join(os.path.dirname(__file__), "tree.py")
_serial = itertools.count()
_live: set[Mark] = set()  # These are the trees that have not been ended yet.
_leaders: dict[Mark, int] = {}  # These are the ids of the processes with which those trees began.


@cache
def _record_of_lineage() -> int | None:
    """Return the descriptor of a nameless file that tells the reaper our processes. Only macOS needs one."""
    if sys.platform != "darwin":
        return None
    import tempfile  # Importing it would delay the start of the agent's CLI on Linux too.

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@cache
def _lineage() -> "Lineage | None":
    """Start, once, to follow our trees as they grow. Only macOS needs that."""
    if sys.platform != "darwin":
        return None
    from . import lineage

    record = _record_of_lineage()
    assert record is not None
    return lineage.Lineage(lineage.KernelReports(), record)


def followed_pids(mark: Mark) -> set[int]:
    """Return the ids of the processes that were seen to descend from a tree, whether or not their mark can be read."""
    lineage = _lineage()
    if lineage is None:
        return set()
    return lineage.pids(mark.variable)


@cache
def _reaper() -> subprocess.Popen[bytes]:
    """Start, once, a shell that ends all our trees if we are killed.

    It waits on a pipe from us, which closes when we die. A clean exit dismisses it with a line instead.
    """
    end_our_trees = [sys.executable, "-P", _TREE_SCRIPT]
    end_our_trees += [_ALL_OURS.variable, str(_ALL_OURS.limits.start), str(_ALL_OURS.limits.stop)]
    record = _record_of_lineage()
    handed_over = [] if record is None else [record]
    end_our_trees += map(str, handed_over)
    reaper = subprocess.Popen(
        ["/bin/sh", "-c", 'read _ || exec "$@"', "agentshell-reaper", *end_our_trees],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        pass_fds=handed_over,
        start_new_session=True,
    )

    @atexit.register
    def dismiss() -> None:
        if _live:
            end_tree(_ALL_OURS)
        reaper.communicate(b"\n")

    return reaper


def new_mark() -> Mark:
    """Return the mark for a new tree."""
    _reaper()
    serial = next(_serial) % _MAX_TREES
    mark = Mark(f"{_ALL_OURS.variable}{serial}_", _ALL_OURS.limits[serial : serial + 1])
    _live.add(mark)
    return mark


def note_leader(pid: int, mark: Mark) -> None:
    """Note the process with which a tree begins, and put the mark into its resource limit where the system has one."""
    _leaders[mark] = pid
    lineage = _lineage()
    if lineage is not None:
        lineage.add(pid, mark.variable)
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):  # It has exited already, or the hard limit is lower.
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark.limits.start, resource.RLIM_INFINITY))


def leaders() -> set[int]:
    """Return the ids of the processes with which our own living trees began."""
    return set(_leaders.values())


def is_inside_a_tree(pid: int = 0, variables: Iterable[str] | None = None) -> bool:
    """Say whether a process, by default this one, carries the mark of any agentshell."""
    if variables is None:
        variables = caller.variables()
    if any(name.startswith(_VARIABLE) for name in variables):
        return True
    if pid and pid in followed_pids(_ALL_OURS):
        return True
    if sys.platform != "linux":
        return False
    soft_limit, _ = resource.prlimit(pid, _RLIMIT_LOCKS)
    return soft_limit in _OF_ANY_AGENTSHELL


def end_tree(mark: Mark, leader: int | None = None) -> None:
    """Kill the marked processes, and those in the session of the process `leader`."""
    from . import tree  # It imports psutil, which is slow enough to delay the start of the agent's CLI.

    tree.end(mark.variable, mark.limits, leader, followed_pids(mark))
    _live.discard(mark)
    _leaders.pop(mark, None)
