"""Stores what a host remembers of its tasks, so that they outlive it.

Each is a file of its own, and no row of the database: a migration by a newer client would lock an old host out.
"""

import logging
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ..model.commands.live import OpenTask
from ..model.request import Request
from ..model.result import Result
from ..model.state import Role, TaskState
from ..model.tasks import TaskSummary
from ..workspace.records import DamagedRecord, read_record, write_record

_log = logging.getLogger(__name__)


class TaskSessionRecord(Struct, frozen=True, kw_only=True):
    """Holds what the session store lacks of one session of a task. That has nothing of it before its first turn."""

    id: str
    agent: str
    role: Role
    request: Request
    queue: tuple[str, ...] = ()
    refusal: Result | None = None  # Its last turn, if that was refused before it began.


class TaskRecord(Struct, frozen=True, kw_only=True):
    """Holds all that a host needs to reopen a task, but no environment.

    `unsent` are prompts that no agent got, and that go back to the user.
    """

    summary: TaskSummary
    opening: OpenTask
    state: TaskState
    comparison: str
    check: str | None
    members: tuple[TaskSessionRecord, ...]
    unsent: tuple[str, ...] = ()
    is_closed_by_user: bool = False

    @property
    def id(self) -> str:
        return self.summary.id

    @property
    def is_worth_keeping(self) -> bool:
        """Say whether the task has had a prompt, and is not ephemeral."""
        return bool(self.summary.title) and not any(member.request.ephemeral for member in self.members)


def _path(data: Path, task_id: str) -> Path:
    return data / "tasks" / f"{task_id}.json"


def save(data: Path, record: TaskRecord) -> None:
    write_record(_path(data, record.id), record)


def delete(data: Path, task_id: str) -> None:
    _path(data, task_id).unlink(missing_ok=True)


def _load(path: Path) -> TaskRecord | None:
    """Read a task's record, also one of an earlier release. The result is None if the file has gone."""
    stored = read_record(path, dict[str, Any])
    if stored is None:
        return None
    try:
        _upgrade_schema_option(stored)
        return msgspec.convert(stored, TaskRecord)
    except (LookupError, TypeError, AttributeError, msgspec.ValidationError):
        raise DamagedRecord(path) from None


def _upgrade_schema_option(stored: dict[str, Any]) -> None:
    """Replace the path of the schema's file, which an earlier release stored, by the schema that its sessions got."""
    options = stored["opening"].get("options", {})
    if not isinstance(options.get("schema"), str):
        return
    schemas = [member["request"].get("schema") for member in stored["members"]]
    options["schema"] = next(filter(None, schemas), None)


def load_all(data: Path) -> list[TaskRecord]:
    """Return all task records. A damaged one is passed over, and its sessions are still in the store."""
    records = []
    for path in data.glob("tasks/*.json"):
        try:
            record = _load(path)
            if record:
                records.append(record)
        except DamagedRecord:
            _log.warning("%s is damaged, so its task is not listed", path)
    return records


def delete_those_with(data: Path, session_id: str) -> None:
    """Delete the records of the tasks that hold a session, since a record repeats the start of a prompt."""
    for record in load_all(data):
        if any(member.id == session_id for member in record.members):
            delete(data, record.id)
