"""Small records in files of their own. They are JSON in ASCII, since a path can hold any bytes."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from ..model.errors import AgentShellError
from ..system.files import write_atomic

R = TypeVar("R")


class DamagedRecord(AgentShellError):
    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(f"{path} is damaged. Set it aside with: agentshell doctor --repair")


def write_record(path: Path, record: object) -> None:
    write_atomic(path, json.dumps(msgspec.to_builtins(record)))


def read_record(path: Path, kind: type[R]) -> R | None:
    """None if there is no such file."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        raise DamagedRecord(path) from None
