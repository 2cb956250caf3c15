"""Printing a command's result: text for people, with no terminal escapes, or exactly one JSON object."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Literal

import msgspec

from agentshell_core.model.text import inert, one_line

OutputMode = Literal["plain", "json", "jsonl"]
mode: OutputMode = "plain"  # `main` sets it before a command runs.
_LONGEST_CELL = 200


class Signalled(Exception):
    """A signal has ended the command. `code` is the exit code that a shell expects for it."""

    def __init__(self, number: int) -> None:
        self.code = 128 + number


def say(text: str = "") -> None:
    """Print a line on stdout."""
    print(inert(text))


def note(text: str) -> None:
    """Print a line on stderr, where it does not mix with the result."""
    print(inert(text), file=sys.stderr, flush=True)


def dump(value: object) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def discard_stdout() -> None:
    """Send all later output nowhere. Once its reader has left, Python's last flush would otherwise fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def succeed(data: object, text: str = "") -> int:
    """Print a command's result, as `data` with --json and otherwise as `text`. Return the exit code."""
    if mode == "json":
        dump({"ok": True, "data": data})
    elif text:
        say(text)
    return 0


def fail(message: str, data: object = None, code: int = 1, *, text: str = "") -> int:
    """Report a failure, and return its exit code.

    `data` is what the command has to show despite the failure, and `text` is the same for people.
    """
    if mode == "json":
        answer: dict[str, object] = {"ok": False, "error": {"message": message}}
        if data is not None:
            answer["data"] = data
        dump(answer)
        return code
    if mode == "plain" and text:
        say(text)
    if mode == "jsonl" and data is None:
        dump({"type": "finished", "result": {"status": "failed", "reason": message}})
    note(f"agentshell: {message}")
    return code


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as aligned columns, with each cell on one line."""
    from wcwidth import wcswidth  # Its tables are slow to load, and most commands print no table.

    cells = [[one_line(cell, _LONGEST_CELL) for cell in row] for row in rows]
    widths = [max(map(wcswidth, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell + " " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
