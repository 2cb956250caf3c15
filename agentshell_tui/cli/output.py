"""What commands print: inert text for people, or exactly one JSON object."""

import json
import sys
from collections.abc import Sequence
from typing import Literal

import msgspec

from agentshell_core.model.text import inert, one_line

mode: Literal["plain", "json", "jsonl"] = "plain"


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


def table(rows: Sequence[Sequence[str]]) -> str:
    from wcwidth import wcswidth  # Its tables are slow to load, and most commands print no table.

    cells = [[one_line(cell, 200) for cell in row] for row in rows]
    widths = [max(map(wcswidth, column)) for column in zip(*cells, strict=True)]
    padded = ([cell + " " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join("  ".join(row).rstrip() for row in padded)
