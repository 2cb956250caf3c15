"""Finding and ending everything that a process started.

Run as a script, this ends the trees of an agentshell that was itself killed; it imports nothing of ours for that.
"""

import contextlib
import os
import signal
import sys

import psutil


def _is_marked(process: psutil.Process, mark: str, limits: range) -> bool:
    if sys.platform == "linux" and process.rlimit(psutil.RLIMIT_LOCKS)[0] in limits:
        return True
    return any(name.startswith(mark) for name in process.environ())


def members(mark: str, limits: range, leader: int | None = None) -> list[psutil.Process]:
    """The marked processes, those in the sessions that they or `leader` lead, and all their descendants."""
    parents, sessions, found = {}, {}, set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[process], sessions[process] = process.ppid(), os.getsid(pid)
            if _is_marked(process, mark, limits):
                found.add(process)
    # Only sessions that the tree leads: an editor that was handed its environment lives in the user's.
    leaders = {leader, *(process.pid for process in found)}
    found |= {process for process, session in sessions.items() if session in leaders}
    while True:
        pids = {process.pid for process in found}
        children = {process for process, parent in parents.items() if parent in pids} - found
        if not children:
            return list(found)
        found |= children


def kill(processes: list[psutil.Process], how: signal.Signals = signal.SIGKILL) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(how)


def end(mark: str, limits: range, leader: int | None = None) -> None:
    """Kill a tree, looking again for what it forked meanwhile. It never awaits, so cancellation cannot skip it."""
    killed: set[psutil.Process] = set()
    while fresh := set(members(mark, limits, leader)) - killed:
        kill(list(fresh))
        killed |= fresh


if __name__ == "__main__":
    end(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3])))
