"""What commands print: inert text for people, or exactly one JSON object."""

import json
import sys
from collections.abc import Sequence
from typing import Literal
from unicodedata import combining, east_asian_width

import msgspec

from agentshell_core.text import inert, one_line

mode: Literal["plain", "json", "jsonl"] = "plain"
recovered: list[str] = []  # What was done about applies that were cut short, before this command began.


class Signalled(Exception):
    def __init__(self, number: int) -> None:
        self.code = 128 + number


def say(text: str = "") -> None:
    print(inert(text))


def note(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def dump(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def succeed(data: object, text: str = "") -> int:
    if mode == "json":
        dump({"ok": True, "data": data})
    elif text:
        say(text)
    return 0


def fail(message: str, data: object = None, code: int = 1, *, text: str = "") -> int:
    """`text` is `data` for people: what there is to show despite the failure."""
    if text and mode == "plain":
        say(text)
    if mode == "json":
        dump({"ok": False, "error": {"message": message}} | ({} if data is None else {"data": data}))
    else:
        if mode == "jsonl" and data is None:
            dump({"type": "finished", "result": {"status": "failed", "reason": message}})
        note(f"agentshell: {message}")
    return code


def _width(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell, 200) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = ([cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)
