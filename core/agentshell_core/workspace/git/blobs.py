"""Reading, copying and merging git blobs without holding one in memory, since a file can be of any size."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from . import git, trees

# A larger file is never read whole, so it is not compared line by line.
MAX_TEXT_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**20
_BYTES_THAT_TELL_BINARY = 8000  # As in git.


def streams(objects: str, blobs: Sequence[str]) -> Iterator[Iterator[bytes]]:
    """Yield the content of each blob, in order, as a run of chunks. What the caller leaves of one is skipped."""
    if not blobs:
        return
    with git.reading(objects, "cat-file", "--batch", stdin=_one_per_line(blobs)) as output:
        for blob in blobs:
            size = output.readline().rpartition(b" ")[2].strip()
            if not size.isdigit():
                raise _unreadable(objects, blob)
            chunks = _chunks(output, int(size), _unreadable(objects, blob))
            yield chunks
            for _ in chunks:
                pass
            output.readline()


def _chunks(output: IO[bytes], size: int, error_if_short: Exception) -> Iterator[bytes]:
    while size:
        chunk = output.read(min(size, _CHUNK_BYTES))
        if not chunk:
            raise error_if_short
        size -= len(chunk)
        yield chunk


def _unreadable(objects: str, blob: str) -> git.GitError:
    return git.GitError(f"The object {blob} is missing from {objects}, or damaged. Look for damage with: git fsck")


def _one_per_line(blobs: Iterable[str]) -> bytes:
    return "".join(f"{blob}\n" for blob in blobs).encode()


def sizes(objects: str, blobs: Iterable[str]) -> dict[str, int]:
    """Return the size of each blob. One that the repository lacks is left out."""
    wanted = list(dict.fromkeys(blobs))
    if not wanted:
        return {}
    listing = ("cat-file", "--batch-check=%(objectsize)", "--buffer")
    answers = git.git(objects, *listing, stdin=_one_per_line(wanted)).split("\n")
    return {blob: int(answer) for blob, answer in zip(wanted, answers, strict=True) if answer.isdigit()}


def beginning(objects: str, blob: str) -> bytes:
    """Return as much of a blob as tells what kind of file it is."""
    with git.reading(objects, "cat-file", "blob", blob) as output:
        return output.read(_BYTES_THAT_TELL_BINARY)


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:_BYTES_THAT_TELL_BINARY]


def text(objects: str, blob: str) -> bytes | None:
    """Return the content of a blob, or None if it is binary or too large to hold."""
    with git.reading(objects, "cat-file", "blob", blob) as output:
        content = output.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES or is_binary(content):
        return None
    return content


@contextmanager
def as_files(objects: str, blobs: Sequence[str]) -> Iterator[list[str]]:
    """Write each blob into a temporary file, and give their paths."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        paths = [os.path.join(folder, str(number)) for number in range(len(blobs))]
        for path, chunks in zip(paths, streams(objects, blobs), strict=True):
            with Path(path).open("wb") as file:
                file.writelines(chunks)
        yield paths


def copy(source: str, target: str, blobs: Iterable[str]) -> None:
    """Copy these blobs, and nothing else, from one repository into another that lacks them."""
    wanted = set(blobs)
    lacking = sorted(wanted - sizes(target, wanted).keys())
    if lacking:
        with as_files(source, lacking) as paths:
            trees.store_files(target, "/", paths)


def merge(objects: str, ancestor: str, ours: str, theirs: str) -> str | None:
    """Merge two versions of a text line by line, and return the new blob.

    Returns None on a conflict, and for binary files. No attribute or merge driver has a say.
    """
    versions = [ours, ancestor, theirs]
    if any(is_binary(beginning(objects, blob)) for blob in versions):
        return None
    with as_files(objects, versions) as paths:
        merged = paths[0]
        done = git.run(objects, "merge-file", "--quiet", *paths)
        if done.returncode < 0:
            raise git.failure(objects, "merge-file", done)
        if done.returncode:
            return None
        return trees.store_files(objects, "/", [merged])[merged].blob


def tree_holding(objects: str, blobs: Iterable[str]) -> str:
    """Return a tree that holds these blobs under their own ids, so that one name can keep them all."""
    lines = [f"{trees.FILE} blob {blob}\t{blob}" for blob in set(blobs)]
    return git.git(objects, "mktree", stdin=_one_per_line(lines))
