"""This module reads the pointers of Git LFS, which are the short texts that git stores in place of large files."""

import hashlib
import re

from . import blobs

MAX_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")


def digest_in(pointer: bytes) -> str | None:
    """Return the SHA-256 by which a pointer names its content, or None if the text is no pointer."""
    match = _POINTER.match(pointer[:MAX_POINTER_BYTES])
    if match is None:
        return None
    return match[1].decode()


def is_pointer_to(pointer: bytes, content: bytes) -> bool:
    """Say whether `pointer` is the text by which Git LFS names `content`."""
    digest = digest_in(pointer)
    return digest is not None and hashlib.sha256(content).hexdigest() == digest


def blob_points_to(objects: str, pointer: str, blob: str) -> bool:
    """Say whether one blob is the pointer by which Git LFS names the other. The other is never held in memory whole."""
    named_digest = digest_in(blobs.beginning(objects, pointer))
    if named_digest is None:
        return False
    digest = hashlib.sha256()
    for chunks in blobs.streams(objects, [blob]):
        for chunk in chunks:
            digest.update(chunk)
    return digest.hexdigest() == named_digest
