"""Bringing back the files that applies and their undos have overwritten or removed."""

import os
import time
from pathlib import Path

from ...model.errors import UsageError
from ...model.text import well_formed
from ..git import blobs
from . import applied
from .edits import Content


def write_copies(data: Path, root: str, folder: Path) -> list[str]:
    """Write those files into a new folder, with a folder inside for each apply or undo. Returns their paths there."""
    history = [entry for entry in applied.entries(data, root) if entry.overwritten]
    if not history:
        raise UsageError(f"No apply has overwritten anything in {root}.")
    if os.path.lexists(folder):
        raise UsageError(f"{folder} already exists. Name a new folder.")
    written: list[str] = []
    try:
        folder.mkdir(mode=0o700, parents=True)
        # The copies may hold secrets, and the folder may be inside a repository.
        (folder / ".gitignore").write_text("*\n")
        for number, entry in enumerate(history, start=1):
            when = time.strftime("%Y-%m-%d-%H%M%S", time.localtime(entry.time))
            name = f"{number:03}-{when}-before-{entry.action}-{entry.session[:6]}"
            held = blobs.sizes(entry.objects, (content.blob for content in entry.overwritten.values()))
            files = {f"{name}/{path}": each for path, each in entry.overwritten.items() if each.blob in held}
            _write_files(entry.objects, folder, files)
            written += map(well_formed, files)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return written


def _write_files(objects: str, folder: Path, files: dict[str, Content]) -> None:
    contents = blobs.streams(objects, [content.blob for content in files.values()])
    for (path, content), chunks in zip(files.items(), contents, strict=True):
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if content.is_link:
            target.symlink_to(os.fsdecode(b"".join(chunks)))
            continue
        with target.open("xb") as file:
            file.writelines(chunks)
        target.chmod(content.mode)
