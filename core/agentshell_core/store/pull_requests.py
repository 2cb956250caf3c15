"""This module stores what was pushed for a task, and what is known of its pull request. Each has one JSON file.

The files are apart from the comparisons, because a lone `run --worktree` has no comparison, and because a push must
not hold a comparison's lock while it waits for the network. They hold no text of the task or of its reviewers.
"""

import contextlib
from pathlib import Path

from msgspec import Struct

from ..model.errors import AgentShellError
from ..model.pull_requests import Destination, ForgeName, PullRequest, Repository
from ..system.file_locks import FileLock
from ..system.stored_json import JsonFormat

_FOLDER = "pull-requests"


class PushRecord(Struct, kw_only=True):
    """This records the last push of a task's work."""

    id: str  # The comparison's, or for work that is in none, the worktree's.
    session: str  # Whose work was pushed.
    root: str  # The user's checkout.
    destination: Destination
    commit: str  # The branch's tip after the push.
    own_tree: str  # The work on `base_commit`, without what others have pushed.
    base_commit: str
    tree_after_hooks: str | None = None  # What a hook made of `own_tree`, if one changed it.
    forge: ForgeName | None = None
    repository: Repository | None = None  # The one that has the pull request.
    pull_request: PullRequest | None = None
    body_digest: str = ""  # Of the description that we last wrote. Another one on the forge is somebody's edit.
    shown_comments: list[str] = []  # The ids of those that were put on the diff. Each goes there once.
    sent_comments: list[str] = []

    def save(self, data: Path) -> None:
        FORMAT.write(_path(data, self.id), self)


FORMAT = JsonFormat("pull-request", f"{_FOLDER}/*.json", PushRecord)


def _path(data: Path, record_id: str) -> Path:
    return data / _FOLDER / f"{record_id}.json"


def read(data: Path, record_id: str) -> PushRecord | None:
    return FORMAT.read(_path(data, record_id))


def load_all(data: Path) -> list[PushRecord]:
    """Return every record that can be read. `doctor` names the others."""
    records = []
    for path in sorted(data.glob(FORMAT.pattern)):
        with contextlib.suppress(AgentShellError):
            record = FORMAT.read(path)
            if record:
                records.append(record)
    return records


def lock_of(data: Path, record_id: str) -> FileLock:
    """Return the lock that is held from reading a record until its changes are saved."""
    return FileLock(_path(data, record_id).with_suffix(".lock"))
