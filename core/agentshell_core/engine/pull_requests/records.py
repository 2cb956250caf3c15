"""This module finds the record of what was pushed for an id, and guards it while it changes."""

import contextlib
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from ...model.errors import AgentShellError
from ...store import pull_requests
from ...store.pull_requests import PushRecord
from ...system.threads import in_thread
from ...workspace.worktree import worktrees
from ..references import Referent

_SECONDS_FOR_THE_LOCK = 60
_SECONDS_BETWEEN_ATTEMPTS = 0.1


def record_of(data: Path, referent: Referent) -> PushRecord | None:
    """Return the record of a task's pushes. Its candidates share one, and so one pull request. It blocks."""
    ids = []
    folders = []
    if referent.comparison:
        ids.append(referent.comparison.id)
        # A lone session may have been pushed before it joined a comparison.
        folders += [each.result.workspace.worktree for each in referent.comparison.candidates.values()]
    if referent.record:
        folders.append(referent.record.worktree)
    if referent.unstored:
        folders.append(referent.unstored.path)
    ids += [worktrees.id_of(folder) for folder in folders if folder]
    for record_id in ids:
        record = pull_requests.read(data, record_id)
        if record:
            return record
    return None


@contextlib.asynccontextmanager
async def changing(data: Path, record_id: str) -> AsyncIterator[PushRecord | None]:
    """Give a record as it is stored, while no other command of any process changes it."""
    lock = pull_requests.lock_of(data, record_id)
    deadline = anyio.current_time() + _SECONDS_FOR_THE_LOCK
    while not lock.try_acquire():
        if anyio.current_time() > deadline:
            raise AgentShellError("Another command is at work on this pull request. Try again later.")
        await anyio.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    try:
        yield await in_thread(pull_requests.read, data, record_id)
    finally:
        lock.release()


def digest_of(body: str) -> str:
    """Return a digest of a description. A forge may change its line endings and the space around it."""
    return hashlib.sha256(" ".join(body.split()).encode(errors="replace")).hexdigest()[:16]
