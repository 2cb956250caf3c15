"""The journal of a change to the user's files: every step, and the folders that come and go with them."""

import base64
import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...system.files import data_dir
from ..git import blobs, object_store, trees
from ..records import DamagedRecord, write_record
from .edits import Edit

# Under this name the store keeps the contents of a journal that held them itself.
KEPT_FOR_OLD_JOURNALS = "applied-by-old-journals"


class Journal(Struct, kw_only=True):
    objects: str  # The store that holds the contents which its steps name.
    steps: list[Edit]
    snapshot: str | None = None  # These three are set for an apply: whose work it is, and its entry in the record.
    tree: str | None = None
    entry: str | None = None
    staging: str = ""
    made_folders: dict[str, int | None] = {}  # Each with its mode, or None for the default.
    removed_folders: dict[str, int | None] = {}
    respelt_folders: dict[str, str] = {}  # Each with its new path, which differs only in letter case.

    def blobs(self) -> set[str]:
        return {content.blob for step in self.steps for content in (step.before, step.after) if content}


def read(root: str, path: Path) -> Journal | None:
    """Return the journal in this file of the checkout at `root`, or None if there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        if "objects" in fields:
            return msgspec.convert(fields, Journal)
        journal = _with_contents_moved_out(root, fields)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.ValidationError):
        raise DamagedRecord(path) from None
    write_record(path, journal)
    return journal


def _with_contents_moved_out(root: str, fields: dict[str, Any]) -> Journal:
    """Convert a journal of an earlier release, which held each file's bytes, by putting those into the store."""
    objects = object_store.of_checkout(data_dir(), root)
    with object_store.writing(objects):
        for step in fields["steps"]:
            for content in filter(None, (step["before"], step["after"])):
                content["blob"] = trees.store_bytes(objects, base64.b64decode(content.pop("data")))
        journal = msgspec.convert(fields | {"objects": objects}, Journal)
        object_store.keep(objects, KEPT_FOR_OLD_JOURNALS, blobs.tree_holding(objects, journal.blobs()))
    return journal
