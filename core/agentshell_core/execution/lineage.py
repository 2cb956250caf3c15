"""This module follows the descendants of our processes on macOS, where a mark cannot always be read.

macOS shows nobody the environment of Apple's own programs, such as `zsh` and `sleep`. Once such a program's parent has
exited, nothing says who started it. So we note each process while its parent still lives. The kernel reports every
fork, but does not name the child, which is why each report is followed by a look at the processes that are new.

A parent that starts a session, forks and exits before we have looked goes unseen. Its orphan is then found only if
its environment can be read.
"""

import contextlib
import os
import select
import sys
import threading
from typing import Protocol

import psutil

_MAX_EVENTS = 256


class Reports(Protocol):
    """The kernel's reports of forks and exits."""

    def subscribe(self, pid: int) -> None:
        """Ask for the reports of one process. Raise OSError if it has exited."""

    def wait(self) -> set[int]:
        """Block until a process has forked or exited, and return the ids of those that have exited."""


if sys.platform == "darwin":

    class KernelReports:
        """The reports as kqueue gives them."""

        def __init__(self) -> None:
            self._queue = select.kqueue()

        def subscribe(self, pid: int) -> None:
            flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
            notes = select.KQ_NOTE_FORK | select.KQ_NOTE_EXIT
            self._queue.control([select.kevent(pid, select.KQ_FILTER_PROC, flags, notes)], 0)

        def wait(self) -> set[int]:
            events = self._queue.control(None, _MAX_EVENTS)
            return {event.ident for event in events if event.fflags & select.KQ_NOTE_EXIT}


class Lineage:
    """A lineage knows the living processes of each tree. A tree is named by the variable of its mark.

    The first line of the file `record` lists all their ids, for whoever has to end them after we are killed.
    """

    def __init__(self, reports: Reports, record: int) -> None:
        self._reports = reports
        self._record = record
        self._lock = threading.Lock()
        self._tree_of: dict[int, str] = {}
        self._looked_at = set(psutil.pids())
        threading.Thread(target=self._follow_reports, name="lineage", daemon=True).start()

    def add(self, pid: int, tree: str) -> None:
        """Follow the process with which a tree begins."""
        with self._lock:
            exited = self._adopt(pid, tree)
            self._catch_up(exited)

    def pids(self, variable: str) -> set[int]:
        """Return the ids of the living processes in the trees whose variable starts with this."""
        with self._lock:
            return {pid for pid, tree in self._tree_of.items() if tree.startswith(variable)}

    def _follow_reports(self) -> None:
        while True:
            exited = self._reports.wait()
            with self._lock:
                self._catch_up(exited)

    def _adopt(self, pid: int, tree: str) -> set[int]:
        """Add a process to a tree. Return a set with its id if it has exited already, and else an empty one."""
        self._tree_of[pid] = tree
        try:
            self._reports.subscribe(pid)
        except OSError:
            return {pid}
        return set()

    def _catch_up(self, exited: set[int]) -> None:
        """Adopt the new descendants, and only then forget the exited, since their sessions give their orphans away."""
        # A process may fork before we have subscribed to it, so we look until nothing is new.
        while descendants := self._new_descendants():
            for pid, tree in descendants.items():
                exited |= self._adopt(pid, tree)
        for pid in exited:
            self._tree_of.pop(pid, None)
        line = " ".join(map(str, self._tree_of)) + "\n"
        with contextlib.suppress(OSError):  # The disk is full.
            os.pwrite(self._record, line.encode(), 0)

    def _new_descendants(self) -> dict[int, str]:
        """Return the tree of each new process whose parent, or the founder of whose session, belongs to one."""
        pids = set(psutil.pids())
        new_pids = pids - self._looked_at - self._tree_of.keys()
        self._looked_at = pids
        found: dict[int, str] = {}
        for pid in sorted(new_pids):  # This puts a parent before its child.
            for relative in _parent_and_founder(pid):
                tree = self._tree_of.get(relative) or found.get(relative)
                if tree:
                    found[pid] = tree
        return found


def _parent_and_founder(pid: int) -> list[int]:
    """Return the ids of a process's parent and of the process that began its session, as far as they can be read."""
    relatives = []
    with contextlib.suppress(psutil.Error, OSError):
        relatives.append(psutil.Process(pid).ppid())
        relatives.append(os.getsid(pid))
    return relatives
