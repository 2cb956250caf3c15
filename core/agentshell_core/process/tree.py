"""Finding and ending everything that a process started.

Tools leave their process group and outlive their parents, so each tree carries a mark in its environment.
Run as a script, this ends the trees of an agentshell that was itself killed; it imports nothing of ours for that.
"""

import atexit
import contextlib
import itertools
import os
import signal
import subprocess
import sys
from functools import cache

import psutil

_OWNER = f"AGENTSHELL_TREE_{os.urandom(6).hex()}_"
_serial = itertools.count()
_live: set[str] = set()


@cache
def _reaper() -> subprocess.Popen[bytes]:
    """A shell that waits for our end of a pipe to close. A clean exit dismisses it with a line."""
    command = ["/bin/sh", "-c", 'read _ || exec "$@"', "agentshell-reaper", sys.executable, "-P", __file__, _OWNER]
    quiet = subprocess.DEVNULL
    reaper = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )

    @atexit.register
    def dismiss() -> None:
        if _live:
            kill(members(_OWNER))
        reaper.communicate(b"\n")

    return reaper


def new_mark() -> str:
    """The name of an environment variable for a new tree."""
    _reaper()
    _live.add(mark := f"{_OWNER}{next(_serial)}_")
    return mark


def members(mark: str, leader: int | None = None) -> list[psutil.Process]:
    """The marked processes, those in the sessions that they or `leader` lead, and all their descendants."""
    parents, sessions, found = {}, {}, set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[process], sessions[process] = process.ppid(), os.getsid(pid)
            if any(name.startswith(mark) for name in process.environ()):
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


def end(mark: str, leader: int | None = None) -> None:
    """Kill a tree, looking again for what it forked meanwhile. It never awaits, so cancellation cannot skip it."""
    killed: set[psutil.Process] = set()
    while fresh := set(members(mark, leader)) - killed:
        kill(list(fresh))
        killed |= fresh
    _live.discard(mark)


if __name__ == "__main__":
    end(sys.argv[1])
