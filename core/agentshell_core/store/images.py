"""This module stores the images of sessions. Each is a file that is named by its content, so a fork shares it."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from ..model.errors import StoreError
from ..model.images import Image
from ..model.json_values import objs, parse, string

_WITH_IMAGES = "type IN ('prompt', 'steered')"


def save(data: Path, images: Iterable[Image]) -> None:
    """Write the images into the data folder, where only the user can read them."""
    folder = data / "images"
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        for image in images:
            descriptor = os.open(folder / image.note.file, os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "wb") as file:
                file.write(image.data)
    except OSError as error:
        raise StoreError(f"The image was not stored in {folder}: {error.strerror}.") from None


def named_by(db: sqlite3.Connection, session: str) -> set[str]:
    """Return the names of the image files that a session uses."""
    files = set()
    rows = db.execute(f"SELECT body FROM events WHERE session = ? AND {_WITH_IMAGES}", (session,))
    for (body,) in rows:
        for note in objs(parse(body), "images"):
            file = os.path.basename(string(note, "file"))
            if file:
                files.add(file)
    return files


def remove_unused(db: sqlite3.Connection, data: Path, files: Iterable[str]) -> None:
    """Delete those of these image files that no stored session uses any more."""
    for file in files:
        uses = db.execute(f"SELECT 1 FROM events WHERE {_WITH_IMAGES} AND instr(body, ?) LIMIT 1", (file,))
        if uses.fetchone() is None:
            (data / "images" / file).unlink(missing_ok=True)
