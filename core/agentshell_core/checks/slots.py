"""Checks of one repository take turns, also across processes, since they may share a port or a database."""

import hashlib
import os
from pathlib import Path

import anyio

from ..system.file_locks import FileLock

CANDIDATE_VARIABLE = "AGENTSHELL_CANDIDATE"
_POLL_SECONDS = 0.02


class CheckSlot:
    """One holder's claim on any of a repository's `count` slots."""

    def __init__(self, data: Path, root: str, count: int) -> None:
        folder = data / "checks" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self._locks = [FileLock(folder / f"{number}.lock") for number in range(count)]

    def try_acquire(self) -> bool:
        """Take a slot unless we have one, and say whether we have one now."""
        if any(lock.is_mine for lock in self._locks):
            return True
        return any(lock.try_acquire() for lock in self._locks)

    async def acquire(self) -> None:
        while not self.try_acquire():
            await anyio.sleep(_POLL_SECONDS)

    def release(self) -> None:
        for lock in self._locks:
            lock.release()
