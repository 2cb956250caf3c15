"""Turning files as they are on disk into what `git add` would store, with the user's line endings and filters."""

from collections.abc import Mapping
from functools import partial

from ..git import blobs, git, object_store, trees
from ..git.trees import TreeEntry
from .file_changes import WantedChange

_LINE_ENDING_ATTRIBUTES = ("text", "eol", "crlf")
_REWRITING_ATTRIBUTES = ("filter", "ident", "working-tree-encoding")


def as_added(
    root: str, objects: str, files: Mapping[str, WantedChange], committed: Mapping[str, TreeEntry]
) -> dict[str, WantedChange]:
    """Convert every version of these files. The new blobs go into our store, and never into the user's repository.

    `committed` holds the files of the commit that they will be put on.
    """
    attributes = _attributes(root, files)
    converts_all = git.run(root, "config", "core.autocrlf").stdout.strip().lower() not in (b"", b"false")
    rewritten = set()
    with_line_endings = set()
    for path, own in attributes.items():
        if any(own.get(name, "unset") != "unset" for name in _REWRITING_ATTRIBUTES):
            rewritten.add(path)
        elif own.get("text") != "unset" and (converts_all or any(name in own for name in _LINE_ENDING_ATTRIBUTES)):
            with_line_endings.add(path)
    has_crlf = _texts_with_crlf(objects, [entry.blob for path in with_line_endings for entry in files[path].entries()])
    converted = dict(files)
    for path in rewritten | with_line_endings:
        file = files[path]
        if path in with_line_endings:
            if has_crlf.isdisjoint(entry.blob for entry in file.entries()):
                continue
            # git leaves the line endings of a file alone if it was committed with CRLF.
            is_committed_as_it_is = file.base and path in committed and file.base.blob == committed[path].blob
            if file.base and is_committed_as_it_is and file.base.blob in has_crlf:
                continue
        converted[path] = file.converted(partial(_as_added, root, objects, path))
    return converted


def _attributes(root: str, files: Mapping[str, WantedChange]) -> dict[str, dict[str, str]]:
    fields = git.fields(root, "check-attr", "--all", "-z", "--stdin", stdin=git.nul_separated(files))
    attributes: dict[str, dict[str, str]] = {path: {} for path in files}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        attributes.setdefault(path, {})[name] = value
    return attributes


def _texts_with_crlf(objects: str, candidates: list[str]) -> set[str]:
    """Return the blobs whose line endings git might convert. To convert one, git would read it whole."""
    held = list(blobs.sizes(objects, candidates))
    found = set()
    for blob, chunks in zip(held, blobs.streams(objects, held), strict=True):
        first = next(chunks, b"")
        if not blobs.is_binary(first) and (b"\r" in first or any(b"\r" in chunk for chunk in chunks)):
            found.add(blob)
    return found


def _as_added(root: str, objects: str, path: str, entry: TreeEntry | None) -> TreeEntry | None:
    if entry is None or entry.mode not in (trees.FILE, trees.EXECUTABLE):
        return entry
    into_store = {"GIT_OBJECT_DIRECTORY": object_store.borrowing(root, objects)["GIT_OBJECT_DIRECTORY"]}
    with blobs.as_files(objects, [entry.blob]) as (file,):
        return TreeEntry(entry.mode, git.git(root, "hash-object", "-w", f"--path={path}", "--", file, env=into_store))
