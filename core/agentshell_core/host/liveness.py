"""This module tells a frozen host from a busy one, and ends a frozen one. It works on this machine only."""

import contextlib
import os
import time
from pathlib import Path

import psutil

from ..model.errors import AgentShellError
from ..system import awake
from ..system.file_locks import is_locked
from ..system.lock_holders import SUSPENDED
from . import address

# A host may be silent for this many seconds, by the state of its process. One that is computing or waiting for the disk
# gets long, since a machine under load makes any process slow.
_SILENCE_WHILE_SUSPENDED = 3
_SILENCE_WHILE_ASLEEP = 6
LONGEST_SILENCE = 30
_WORKING = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
_SECONDS_TO_END_IN_ORDER = 15.0
_SECONDS_TO_NOTICE_A_SIGNAL = 3.0
_POLL_SECONDS = 0.02


class HostNotAnswering(AgentShellError):
    """Reports a host that is there, but frozen."""

    def __init__(self, pid: int | None) -> None:
        process = ""
        if pid is not None:
            process = f" (process {pid})"
        super().__init__(f"The host{process} does not answer. End it with: agentshell host stop")


def _status_of(pid: int | None) -> str | None:
    if pid is None:
        return None
    try:
        return psutil.Process(pid).status()
    except psutil.Error:
        return None


def is_suspended(pid: int | None) -> bool:
    """Say whether a signal or a debugger has stopped this process."""
    return _status_of(pid) in SUSPENDED


def is_silent_too_long(pid: int | None, silent_seconds: float) -> bool:
    """Say whether a process that has owed us an answer for so long counts as frozen."""
    if silent_seconds < _SILENCE_WHILE_SUSPENDED:
        return False
    status = _status_of(pid)
    if status in SUSPENDED:
        return True
    if status in _WORKING:
        return silent_seconds >= LONGEST_SILENCE
    return silent_seconds >= _SILENCE_WHILE_ASLEEP


def end_by_signal(data: Path) -> None:
    """End the host of a data folder without talking to it, and return once it has gone. This blocks.

    It first gets the chance to store its tasks. Its agents end with it either way.
    """
    process = _host_process(data)
    if process is None:
        _require_ended(data)
        return
    with contextlib.suppress(psutil.NoSuchProcess):
        process.terminate()
        process.resume()
        # A host that acts on the signal removes its socket first of all, and may then need time to end its agents.
        if _wait_until_ended(data, _SECONDS_TO_NOTICE_A_SIGNAL):
            return
        is_ending = not address.socket_path(data).exists()
        if is_ending and _wait_until_ended(data, _SECONDS_TO_END_IN_ORDER):
            return
        process.kill()
    _require_ended(data)


def _host_process(data: Path) -> psutil.Process | None:
    """Return the process that the lock names, unless that pid now belongs to something other than this host."""
    pid = address.host_pid(data)
    if pid is None or not is_locked(address.lock_path(data)):
        return None
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        its_data = process.environ().get("AGENTSHELL_DATA", "")
        if __package__ in process.cmdline() and os.path.realpath(its_data) == os.path.realpath(data):
            return process
    return None


def _wait_until_ended(data: Path, seconds: float) -> bool:
    """Wait for the host to free its lock, and say whether it has."""
    pid = address.host_pid(data)
    deadline = awake.now() + seconds
    while is_locked(address.lock_path(data)):
        if address.host_pid(data) != pid:  # A window has started the next host already.
            return True
        if awake.now() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _require_ended(data: Path) -> None:
    if not _wait_until_ended(data, _SECONDS_TO_NOTICE_A_SIGNAL):
        lock = address.lock_path(data)
        raise AgentShellError(f"The host cannot be ended: some process still holds {lock}. It may wait for a disk.")
