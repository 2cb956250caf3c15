"""Describes an export: what goes into it, and what its file is called."""

import json
import re
from typing import Any, Literal

from msgspec import Struct

from .errors import UsageError

_RANGE = re.compile(r"(?P<first>[0-9]{1,9})(?:\s*(?P<dash>[-–])\s*(?P<last>[0-9]{1,9})?)?")
_EXTENSIONS = {"markdown": ".md", "json": ".json"}
_MAX_NAME_LENGTH = 50  # A file's name may have 255 bytes, and a character takes up to four.


class TurnRange(Struct, frozen=True):
    """Names the turns from `first` to `last`, both included and counted from 1. Without a `last` it runs to the end."""

    first: int = 1
    last: int | None = None

    def among(self, turns: int) -> range:
        """Return the numbers of those of its turns that a session with so many has."""
        return range(self.first, min(self.last or turns, turns) + 1)


def parse_turns(text: str) -> TurnRange:
    """Read a range of turns as the user types it: `3`, `2-5` or `4-`."""
    match = _RANGE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is no range of turns. Write it as 3, as 2-5, or as 4- for all from the fourth on.")
    first = int(match["first"])
    last: int | None = first
    if match["dash"]:
        last = int(match["last"]) if match["last"] else None
    if first < 1:
        raise UsageError("Turns are counted from 1.")
    if last is not None and last < first:
        raise UsageError(f"The range of turns {text!r} ends before it starts.")
    return TurnRange(first, last)


class ExportSettings(Struct, frozen=True):
    format: Literal["markdown", "json"] = "markdown"
    thinking: bool = True
    tool_output: bool = True
    mask: bool = True
    turns: TurnRange = TurnRange()


class Exported(Struct, frozen=True):
    """Holds an export. `prompts` has the start of every turn's prompt, also of those outside its range."""

    content: str | dict[str, Any]
    masked: int  # How many secrets.
    title: str
    prompts: list[str]

    @property
    def text(self) -> str:
        """The content as a file holds it."""
        if isinstance(self.content, str):
            return self.content
        return json.dumps(self.content, indent=2) + "\n"


def file_name(title: str, settings: ExportSettings) -> str:
    """Return a name for an export's file, made from the words of its title in any script."""
    words = re.findall(r"[^\W_]+", title.lower())
    stem = "-".join(words)
    if len(stem) > _MAX_NAME_LENGTH:
        stem = stem[: _MAX_NAME_LENGTH + 1].rsplit("-", 1)[0]
    return (stem or "session") + _EXTENSIONS[settings.format]
