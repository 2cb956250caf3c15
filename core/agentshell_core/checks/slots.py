"""Checks of one repository take turns, also across processes, since they may share a port or a database."""

import hashlib
import os
from pathlib import Path

import anyio
from filelock import FileLock, Timeout

CANDIDATE_VARIABLE = "AGENTSHELL_CANDIDATE"
_POLL_SECONDS = 0.02


class CheckSlot:
    """One holder's claim on any of a repository's `count` slots."""

    def __init__(self, data: Path, root: str, count: int) -> None:
        folder = data / "checks" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self._locks = [FileLock(folder / f"{number}.lock", thread_local=False) for number in range(count)]

    @property
    def is_held(self) -> bool:
        return any(lock.is_locked for lock in self._locks)

    def try_acquire(self) -> bool:
        for lock in self._locks:
            try:
                if not self.is_held:
                    lock.acquire(blocking=False)
            except Timeout:
                continue
        return self.is_held

    async def acquire(self) -> None:
        while not self.try_acquire():
            await anyio.sleep(_POLL_SECONDS)

    def release(self) -> None:
        for lock in self._locks:
            lock.release(force=True)
