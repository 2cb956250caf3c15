"""The journal of a change to the user's files: every step, and the folders that come and go with them."""

import base64
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...system.files import data_dir
from ...system.stored_json import JsonFormat
from ..git import blobs, object_store, trees
from .edits import Edit

# Under this name the store keeps the contents of a journal that held them itself.
KEPT_FOR_OLD_JOURNALS = "applied-by-old-journals"


class Journal(Struct, kw_only=True):
    """Lists what one transaction does, so that it can be finished or taken back."""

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


# Journals are in the user's repository, as `.git/agentshell/pending` and `last`, and not in the data folder.
FORMAT = JsonFormat("journal", "", Journal)


def read(root: str, path: Path) -> Journal | None:
    """Return the journal in this file of the checkout at `root`, or None if there is no such file."""
    upgrades = {0: partial(_with_contents_moved_out, root)}
    return replace(FORMAT, upgrades=upgrades).read(path)


def _with_contents_moved_out(root: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Convert a journal of an earlier release, which held each file's bytes, by putting those into the store."""
    if "objects" in fields:
        return fields
    objects = object_store.of_checkout(data_dir(), root)
    stored = set()
    with object_store.writing(objects):
        for step in fields["steps"]:
            for content in filter(None, (step["before"], step["after"])):
                content["blob"] = trees.store_bytes(objects, base64.b64decode(content.pop("data")))
                stored.add(content["blob"])
        object_store.keep(objects, KEPT_FOR_OLD_JOURNALS, blobs.tree_holding(objects, stored))
    return fields | {"objects": objects}
