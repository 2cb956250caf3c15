"""This module changes a TOML file that the user also edits by hand, and keeps its comments and its layout."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..model.errors import UsageError
from ..system.file_locks import file_lock
from ..system.files import read_text, read_toml, write_atomic

_LOCK_WAIT_SECONDS = 10

Table = MutableMapping[str, Any]


@contextmanager
def edited(path: Path) -> Iterator[Table]:
    """Give the file's content for the block to change, and then write it. No other process does so meanwhile."""
    import tomlkit  # Few commands need it, and importing it would slow the start of every run.

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(path.with_name(f".{path.stem}.lock"), seconds=_LOCK_WAIT_SECONDS):
            read_toml(path)  # For a file that does not parse, this raises the same error as reading it does.
            document = tomlkit.document()
            if path.exists():
                document = tomlkit.parse(read_text(path))
            yield document
            write_atomic(path, tomlkit.dumps(document))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from None


def set_value(table: Table, key: str, value: object) -> None:
    """Set a key. A list is changed item by item, so that the comments on the items which stay are kept."""
    present = table.get(key)
    if present == value:
        return
    if not isinstance(present, list) or not isinstance(value, list):
        table[key] = value
        return
    for index in reversed(range(len(present))):
        if present[index] not in value:
            del present[index]
    for item in value:
        if item not in present:
            present.append(item)
