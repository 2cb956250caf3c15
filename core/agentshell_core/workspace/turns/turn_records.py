"""What each turn and each undo has changed, file by file.

A record is a file in `turns/` in the data folder. The object store keeps its content until the session is deleted, or
`clean --force` drops it.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ...model.errors import AgentShellError, UsageError
from ...system.stored_json import JsonFormat
from ..git import git, object_store, project_identity, trees
from ..git.trees import TreeEntry

# agent     One of the turn's calls made the change.
# doubtful  It may be the agent's, or somebody else's.
# other     An apply, another session or git itself made it.
ChangeOwner = Literal["agent", "doubtful", "other"]


class RecordedChange(Struct, frozen=True):
    """Describes one file's change between two looks.

    None stands for no file, and `doubt` says why the owner is unknown.
    """

    path: str
    old: TreeEntry | None
    new: TreeEntry | None
    owner: ChangeOwner = "agent"
    doubt: str = ""

    def reversed(self) -> "RecordedChange":
        return RecordedChange(self.path, self.new, self.old, self.owner, self.doubt)


class WritingCall(Struct, kw_only=True):
    """A call of the agent that may write. A command has no `paths`, since it may write anywhere."""

    paths: list[str] | None = None
    runs_git: bool = False
    began: float | None = None  # Set if nothing was read just before it, so that only the files' times can tell.
    ended: float | None = None


class TurnRecord(Struct, kw_only=True):
    """The changes of one turn, or those that one undo has made. `id` starts with that of the session."""

    id: str
    root: str
    objects: str
    project: str = ""  # The id of the user's repository, by which it is found after a move. A worktree's has none.
    root_inode: int = 0  # That of the folder `root`, which shows that it is the same after it has lost that id.
    changes: list[RecordedChange] = []
    before: str | None = None  # The files when the turn began, as a tree.
    after: str | None = None  # None until the turn has ended.
    is_in_worktree: bool = False
    reports_no_calls: bool = False  # The agent need not tell us of its calls, and has told us of none.
    notes: list[str] = []
    kept: list[str] = []  # The trees that hold all of its content.
    private_files: dict[str, int] = {}  # The permissions, before the changes, of files that not everybody could read.
    # What it takes to finish the record after a kill.
    rules: dict[str, str] = {}
    head: str | None = None
    looked: float = 0.0  # When the last look at the whole checkout began.
    running: list[WritingCall] = []

    @property
    def session(self) -> str:
        return self.id.partition("-")[0]

    @property
    def shown_changes(self) -> list[RecordedChange]:
        """The changes that its diff shows. The doubtful ones count only where there is nothing better to go by."""
        owners = ["agent"]
        if self.is_in_worktree or self.reports_no_calls:
            owners.append("doubtful")
        return [change for change in self.changes if change.owner in owners]


FORMAT = JsonFormat("turn", "turns/*.json", TurnRecord)


def path_of(data: Path, record_id: str) -> Path:
    return data / "turns" / f"{record_id}.json"


def find(data: Path, record_id: str) -> TurnRecord | None:
    """Return the record, unless it or its content is gone."""
    record = FORMAT.read(path_of(data, record_id))
    if record is None:
        return None
    record.objects = str(data / object_store.FOLDER / Path(record.objects).name)  # The data folder may have moved.
    asked = "".join(f"{tree}\n" for tree in record.kept).encode()
    answers = git.run(record.objects, "cat-file", "--batch-check", stdin=asked)
    if answers.returncode or b" missing" in answers.stdout:
        return None
    return record


def files_made_by(data: Path, session: str) -> set[str]:
    """Return the paths at which one of the session's turns has made a new file."""
    made: set[str] = set()
    for path in (data / "turns").glob(f"{session}-*.json"):
        is_a_turn = "-discard-" not in path.name and "-undo" not in path.name
        record = FORMAT.read(path)
        if record and is_a_turn:
            made.update(change.path for change in record.shown_changes if change.old is None)
    return made


def note_project(record: TurnRecord) -> None:
    """Note which repository the record's checkout is, so that no other one at its path is ever taken for it."""
    with contextlib.suppress(AgentShellError, OSError):  # In a read-only repository, the path alone has to do.
        record.root_inode = os.stat(record.root).st_ino
        record.project = project_identity.assign(record.root)


def is_where_it_was(record: TurnRecord) -> bool:
    """Say whether the folder at the record's path is still the checkout in which its changes were made."""
    if not os.path.isdir(record.root):
        return False
    if not record.project or project_identity.read(record.root) == record.project:
        return True
    # After `rm -rf .git` the folder is the same, and has lost its id with its history. A clone has that history.
    has_the_history = bool(record.head and git.resolve(record.root, record.head))
    return os.stat(record.root).st_ino == record.root_inode and not has_the_history


def follow_project(record: TurnRecord, cwd: str) -> None:
    """Point a record that names its project at the checkout around `cwd`, if the project has moved there.

    Raises a plain error if the project is in neither place.
    """
    if is_where_it_was(record):
        return
    new_root = project_identity.new_root(record.project, record.root, cwd)
    if new_root:
        record.root = new_root
        return
    whereabouts = f"The repository in which this session worked is no longer at {record.root}"
    if os.path.isdir(record.root):
        whereabouts += ", where another one is now"
    raise UsageError(f"Nothing was changed. {whereabouts}. If it has moved, run this command where it is now.")


def save(data: Path, record: TurnRecord) -> None:
    FORMAT.write(path_of(data, record.id), record)


def keep_content(record: TurnRecord, changes: Iterable[RecordedChange]) -> None:
    """Keep the record's trees and the blobs of these changes in the store."""
    wanted = [tree for tree in (record.before, record.after) if tree]
    blobs = {entry.blob for change in changes for entry in (change.old, change.new) if entry}
    if blobs:
        lines = [f"{trees.FILE} blob {blob}\t{blob}" for blob in blobs]
        wanted.append(git.git(record.objects, "mktree", "--missing", "-z", stdin=git.nul_separated(lines)))
    new = [tree for tree in wanted if tree not in record.kept]
    if new:
        keep_trees(record.objects, record.session, *new)
        record.kept += new


def keep_trees(objects: str, session: str, *tree_ids: str) -> None:
    object_store.keep(objects, _kept_name(session), *tree_ids)


def forget_session(data: Path, session: str) -> None:
    """Drop the records of a session's turns and undos, and let go of their content."""
    for path in list((data / "turns").glob(f"{session}-*")):
        with contextlib.suppress(OSError):
            path.unlink()
    for objects in object_store.existing(data):
        with contextlib.suppress(AgentShellError):  # `clean` lets go of what is left.
            object_store.release(objects, _kept_name(session))


def _kept_name(session: str) -> str:
    return f"{session}-turns"
