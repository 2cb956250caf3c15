"""This module finds and ends everything that a process started. marks.py explains how those are marked.

Run as a script, it ends the trees of an agentshell that was itself killed. So it must import nothing of ours.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable

import psutil

_MAX_RECORD_BYTES = 2**20


def members(
    variable: str, limits: range, leader: int | None = None, followed: Collection[int] = ()
) -> list[psutil.Process]:
    """List the marked processes, those in the sessions that they or `leader` lead, and all their descendants.

    `followed` holds the ids of processes that were seen to descend from the tree. Their whole sessions belong to it.
    """
    session_of = _read_sessions()
    found: set[psutil.Process] = set()
    for process in session_of:
        with contextlib.suppress(psutil.Error, OSError):
            if _is_marked(process, variable, limits):
                found.add(process)

    # Take only the sessions that the tree leads. An editor that was handed its environment lives in the user's session.
    leaders = {leader, *(process.pid for process in found)}
    leaders |= {session for process, session in session_of.items() if process.pid in followed}
    found |= {process for process, session in session_of.items() if session in leaders}
    if not found:
        return []  # This is the usual case, which need not pay for reading every process's parent.

    parent_of = _read_parents(session_of)
    while True:
        pids = {process.pid for process in found}
        new_children = {process for process, parent in parent_of.items() if parent in pids} - found
        if not new_children:
            return list(found)
        found |= new_children


def _read_sessions() -> dict[psutil.Process, int]:
    """Return the session of each process that could belong to a tree.

    Each tree starts in a session of its own, so session 0 is left out. It holds the kernel's threads, which are most of
    the processes on many machines.
    """
    session_of = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            session = os.getsid(pid)
            if session != 0:
                session_of[psutil.Process(pid)] = session
    return session_of


def _read_parents(processes: Iterable[psutil.Process]) -> dict[psutil.Process, int]:
    parent_of = {}
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            parent_of[process] = process.ppid()
    return parent_of


def end(variable: str, limits: range, leader: int | None = None, followed: Collection[int] = ()) -> None:
    """Kill a tree, and look again for what it forked meanwhile. This never awaits, so no cancellation can skip it."""
    killed: set[psutil.Process] = set()
    while True:
        survivors = set(members(variable, limits, leader, followed)) - killed
        if not survivors:
            return
        for process in survivors:
            with contextlib.suppress(psutil.Error):
                process.kill()
        killed |= survivors


def _is_marked(process: psutil.Process, variable: str, limits: range) -> bool:
    if sys.platform == "linux":
        soft_limit, _ = process.rlimit(psutil.RLIMIT_LOCKS)
        if soft_limit in limits:
            return True
    return any(name.startswith(variable) for name in process.environ())


def _end_the_trees_of_a_killed_agentshell(variable: str, start: str, stop: str, record: str | None = None) -> None:
    """Take the script's arguments. On macOS the last is the descriptor of the file that lineage.py writes."""
    followed: set[int] = set()
    if record is not None:
        line, _, _ = os.pread(int(record), _MAX_RECORD_BYTES, 0).partition(b"\n")
        followed = set(map(int, line.split()))
    end(variable, range(int(start), int(stop)), followed=followed)


if __name__ == "__main__":
    _end_the_trees_of_a_killed_agentshell(*sys.argv[1:])
