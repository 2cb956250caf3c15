"""Making other people's text safe to store and to show."""

import re
from collections.abc import Sequence

from . import caller

_SURROGATE = re.compile("[\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which neither SQLite nor a terminal takes."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code in (0x2028, 0x2029):
        return " "
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def inert(text: str) -> str:
    """Text that cannot drive a terminal: controls other than tab and newline become visible symbols."""
    return _CONTROL.sub(_picture, text.replace("\r\n", "\n"))


def uncoloured(text: str) -> str:
    """A program's output without its colour codes, which would only be noise once made inert."""
    return _COLOUR.sub("", text)


def one_line(text: str, limit: int = 120) -> str:
    """An inert, single-line summary."""
    line = inert(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing inside can close."""
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def some(names: Sequence[str], limit: int = 6) -> str:
    """The first few, and how many more there are."""
    left_out = f" and {len(names) - limit} more" if len(names) > limit else ""
    return well_formed(", ".join(names[:limit]) + left_out)


def tilde(path: str) -> str:
    """A path with the home folder written as `~`."""
    home = caller.expand_user("~")
    return "~" + path.removeprefix(home) if path == home or path.startswith(f"{home}/") else path
