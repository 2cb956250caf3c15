"""Measuring what agentshell holds on disk."""

import os
import time
from pathlib import Path

from ..model.health import DiskUse
from ..system import places
from ..workspace.git import object_store
from ..workspace.worktree import worktrees

_SECONDS_ALLOWED = 3  # Hundreds of worktrees have millions of files, and `doctor` should not wait for them all.
_BLOCK_BYTES = 512


def measure(data: Path) -> DiskUse:
    """Return the space that each part of the data folder takes."""
    deadline = time.monotonic() + _SECONDS_ALLOWED
    for_work = {object_store.FOLDER, "snapshots", "turns", "applied"}
    parts = [part for place in places.data_and_annex(data) for part in place.glob("*")]
    snapshots_bytes = _bytes_in([part for part in parts if part.name in for_work], deadline)
    other_bytes = _bytes_in([part for part in parts if part.name not in {*for_work, places.WORKTREES}], deadline)
    worktrees_bytes = _bytes_in(places.own_folders(data), deadline)
    return DiskUse(
        worktrees=len(worktrees.with_checkouts(data)),
        worktrees_bytes=worktrees_bytes,
        snapshots=len(list(data.glob("snapshots/*.json"))),
        snapshots_bytes=snapshots_bytes,
        other_bytes=other_bytes,
        is_complete=time.monotonic() < deadline,
    )


def _bytes_in(paths: list[Path], deadline: float) -> int:
    total = 0
    waiting = [str(path) for path in paths]
    while waiting and time.monotonic() < deadline:
        path = waiting.pop()
        try:
            total += os.lstat(path).st_blocks * _BLOCK_BYTES
            if not os.path.islink(path) and os.path.isdir(path):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
        except OSError:
            continue  # It has just been removed, or cannot be read.
    return total
