"""An image stands in the prompt as `[image: PATH]`, so that drafts and history keep it like any text."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

from agentshell_core.model.events import Prompt
from agentshell_core.model.message import Message, QueuedPrompt
from agentshell_core.model.text import is_printable

_MARK = re.compile(r"\[image: (/[^\n]+?)\](?=\s|$|[.,;:!?)])")
_EXTENSIONS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_PASTE = 20_000


def image_mark(path: str) -> str:
    return f"[image: {path}]"


def split_images(text: str) -> tuple[str, list[str]]:
    """Return the text with only the file's name left in each mark, and the images' full paths."""
    paths = list(dict.fromkeys(_MARK.findall(text)))
    shortened = _MARK.sub(lambda mark: image_mark(os.path.basename(mark[1])), text)
    return shortened, paths


def as_typed(message: Message | QueuedPrompt) -> str:
    """Return what the user would type to send this message again. This is the reverse of `split_images`."""
    text = message.text
    for path in message.image_paths:
        text = _with_full_mark(text, os.path.basename(path), path)
    for path in message.image_paths:  # The text may mention an image more than once.
        text = text.replace(image_mark(os.path.basename(path)), image_mark(path))
    return text


def with_stored_images(prompt: Prompt, data: Path) -> tuple[str, list[str]]:
    """Return a past prompt as the user would type it again, with marks for our own copies of its images.

    Also return the names of the images of which this machine has no copy.
    """
    text = prompt.text
    missing = []
    for image in prompt.images:
        copy = data / "images" / os.path.basename(image.file)
        if not copy.is_file():
            missing.append(image.name)
            continue
        text = _with_full_mark(text, image.name, str(copy))
    return text, missing


def _with_full_mark(text: str, name: str, path: str) -> str:
    """Return the text with an image's path in the first mark that has only its name."""
    short_mark = image_mark(name)
    if short_mark not in text:  # The image was given on the command line, or by a program.
        return f"{text} {image_mark(path)}"
    return text.replace(short_mark, image_mark(path), 1)


def pasted_images(pasted: str, cwd: str) -> list[str]:
    """Return the full paths of the image files in a paste, or nothing if it holds anything else.

    A terminal gives dropped files one to a line or as quoted or escaped words, and each may be a `file://` URL.
    """
    if len(pasted) > _MAX_PASTE:
        return []
    as_lines = pasted.strip().splitlines()
    try:
        as_words = shlex.split(pasted)
    except ValueError:
        as_words = []
    for names in (as_lines, as_words):
        paths = [os.path.join(cwd, os.path.expanduser(name)) for name in _printable_names(names)]
        if len(paths) == len(names) and all(_is_image_file(path) for path in paths):
            return paths
    return []


def _printable_names(names: list[str]) -> list[str]:
    """Turn URLs into paths, and leave out the names that hold control characters."""
    printable = []
    for name in names:
        if name.startswith("file://"):
            name = unquote(name.removeprefix("file://"))
        if is_printable(name):
            printable.append(name)
    return printable


def _is_image_file(path: str) -> bool:
    return path.lower().endswith(_EXTENSIONS) and os.path.isfile(path)
