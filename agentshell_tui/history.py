"""Takes a deleted session's prompts out of the history of what the user has sent."""

from collections.abc import Sequence
from pathlib import Path

from . import memory
from .image_marks import split_images


def forget_prompts(data: Path, prompts: Sequence[str]) -> None:
    """Remove these prompts from the history in a data folder."""
    memory.forget(data, lambda entry: is_among(entry, prompts))


def is_among(entry: str, prompts: Sequence[str]) -> bool:
    """Say whether an entry of the history was sent as one of these prompts.

    What is sent differs a little from what was typed: an image's path is shortened, attachments follow, a doubled
    `/` or `!` is halved, and an action such as `/plan` is taken off the front.
    """
    typed, _ = split_images(entry)
    typed = typed.strip()
    readings = {typed}
    if typed.startswith(("//", "!!")):
        readings.add(typed[1:])
    elif typed.startswith("/"):
        readings.add(typed.split(maxsplit=1)[-1])
    for prompt in prompts:
        without_attachments = prompt.partition("\n\nAttached (")[0]
        if readings & {prompt.strip(), without_attachments.strip()}:
            return True
    return False
