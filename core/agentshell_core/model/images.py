"""Describes the images that go with a prompt."""

from typing import NamedTuple

from msgspec import Struct

from .errors import UsageError
from .figures import size
from .text import well_formed

MAX_IMAGES = 20
MAX_BYTES = 20_000_000  # Of one prompt's images together. No vendor takes a request that is much larger.
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
MEDIA_TYPES = (*_SIGNATURES.values(), "image/webp")


class ImageNote(Struct, frozen=True):
    """Stands for an image in a transcript. `file` is its name in the store's folder of images."""

    name: str
    file: str
    size: int


class Image(Struct, frozen=True):
    name: str
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        import base64  # Most runs send no image, and start faster without it.

        return base64.b64encode(self.data).decode()

    @property
    def note(self) -> ImageNote:
        """Return what a transcript holds of this image. Its file is named after its content."""
        import hashlib  # Loading OpenSSL would add to the start of every run.

        extension = self.media_type.removeprefix("image/") if self.media_type in MEDIA_TYPES else "image"
        digest = hashlib.sha256(self.data).hexdigest()[:24]
        return ImageNote(self.name, f"{digest}.{extension}", len(self.data))


class ImageLimits(NamedTuple):
    """Says which images a vendor takes. The default is the strictest one's, for a CLI that serves any vendor."""

    max_bytes: int = 3_750_000  # 5 MB in base64.
    media_types: tuple[str, ...] = MEDIA_TYPES

    def objection(self, image: Image) -> str | None:
        """Return why an image is not taken, in words that follow the agent's name, or None if it is taken."""
        if image.media_type not in self.media_types:
            return f"takes no {image.media_type}, which {image.name} is"
        if len(image.data) > self.max_bytes:
            return f"takes images of up to {size(self.max_bytes)}, and {image.name} has {size(len(image.data))}"
        return None


def image_of(path: str, data: bytes) -> Image:
    """Return the image in a file's bytes. Its type is read from those, whatever its name says."""
    name = well_formed(path.rpartition("/")[2])
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return Image(name, "image/webp", data)
    for signature, media_type in _SIGNATURES.items():
        if data.startswith(signature):
            return Image(name, media_type, data)
    raise UsageError(f"{path} is not a PNG, JPEG, GIF or WebP image.")
