"""This module reads and writes the JSON files of the data folder. Each is an object that names its format's version.

A file without a version is from a release before there were any, and counts as version 0. The files are in ASCII,
since a path can hold any bytes.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from ..model.errors import AgentShellError
from .files import write_atomic

Record = TypeVar("Record")
VERSION_KEY = "format_version"


class DamagedRecord(AgentShellError):
    """Reports a stored file that cannot be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(f"{path} is damaged. Set it aside with: agentshell doctor --repair")


class NewerRecord(AgentShellError):
    """Reports a stored file of a later release. It is not damaged, so it must be neither repaired nor replaced."""

    def __init__(self, path: Path, version: int) -> None:
        self.path = path
        super().__init__(f"{path} was written by a newer agentshell (format {version}). Upgrade agentshell to use it.")


class JsonFormat(Struct, Generic[Record], frozen=True):
    """Describes one kind of stored file. Declare it as a constant of the module that owns those files.

    `name` also names its fixtures, which are `tests/fixtures/stored/NAME.vVERSION.json`.
    `pattern` is a glob that matches its files, relative to the data folder.
    `upgrades[n]` takes the parsed JSON of version n, and returns that of version n + 1. It is left out where the
    newer version only adds fields with defaults.
    """

    name: str
    pattern: str
    record_type: type[Record]
    version: int = 1
    upgrades: Mapping[int, Callable[[Any], Any]] = {}

    def encode(self, record: Record) -> str:
        """Return the text of the file that holds this record."""
        fields = msgspec.to_builtins(record)
        return json.dumps({VERSION_KEY: self.version, **fields})

    def write(self, path: Path, record: Record) -> None:
        """Replace the file all at once."""
        write_atomic(path, self.encode(record))

    def read(self, path: Path) -> Record | None:
        """Return the file's record, upgraded to the present version, or None if there is no such file."""
        try:
            stored = json.loads(path.read_bytes())
            return msgspec.convert(self._upgraded(stored, path), self.record_type)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError, msgspec.ValidationError):
            raise DamagedRecord(path) from None

    def _upgraded(self, stored: Any, path: Path) -> Any:
        stored_version = 0
        if isinstance(stored, dict):
            stored_version = stored.pop(VERSION_KEY, 0)
        if stored_version > self.version:
            raise NewerRecord(path, stored_version)
        for version, upgrade in sorted(self.upgrades.items()):
            if version >= stored_version:
                stored = upgrade(stored)
        return stored
