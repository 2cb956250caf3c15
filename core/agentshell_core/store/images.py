"""The images of stored sessions. They are files, named by their content, so that a fork shares them."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from ..model.errors import StoreError
from ..model.images import Image
from ..model.json_values import objs, parse, string

_WITH_IMAGES = "type IN ('prompt', 'steered')"


def save(data: Path, images: Iterable[Image]) -> None:
    folder = data / "images"
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        for image in images:
            with open(os.open(folder / image.note.file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(image.data)
    except OSError as error:
        raise StoreError(f"The image was not stored in {folder}: {error.strerror}.") from None


def named_by(db: sqlite3.Connection, session: str) -> set[str]:
    rows = db.execute(f"SELECT body FROM events WHERE session = ? AND {_WITH_IMAGES}", (session,))
    return {os.path.basename(string(note, "file")) for (body,) in rows for note in objs(parse(body), "images")} - {""}


def remove_unused(db: sqlite3.Connection, data: Path, files: Iterable[str]) -> None:
    for file in files:
        if not db.execute(f"SELECT 1 FROM events WHERE {_WITH_IMAGES} AND instr(body, ?) LIMIT 1", (file,)).fetchone():
            (data / "images" / file).unlink(missing_ok=True)
