"""Reading JSON whose shape we do not control. A missing or mistyped value reads as empty."""

import json
import math
from typing import Any

from .text import well_formed

Json = dict[str, Any]


def parse(source: str | bytes) -> Json:
    """The object in a piece of JSON text, or an empty one."""
    try:
        return obj(json.loads(source))
    except (ValueError, RecursionError):
        return {}


def dig(value: object, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def string(value: object, *path: str) -> str:
    found = dig(value, *path)
    return well_formed(found) if isinstance(found, str) else ""


def first_string(value: object, *keys: str) -> str:
    return next((found for key in keys if (found := string(value, key))), "")


def obj(value: object, *path: str) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def objs(value: object, *path: str) -> list[Json]:
    found = dig(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def strings(value: object, *path: str) -> list[str]:
    """A list of strings, or a lone string as a list of one."""
    found = dig(value, *path)
    return [well_formed(item) for item in (found if isinstance(found, list) else [found]) if isinstance(item, str)]


def amount(value: object, *path: str) -> float | None:
    found = dig(value, *path)
    return float(found) if type(found) in (int, float) and 0 <= found < 2**53 else None


def count(value: object, *keys: str) -> int | None:
    """The sum of those keys that hold a number, or None if none does."""
    known = [int(found) for key in keys if (found := amount(value, key)) is not None]
    return sum(known) if known else None


def seconds_at(timestamp: str) -> float | None:
    """An ISO 8601 time, in seconds since the epoch."""
    from datetime import datetime

    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, OverflowError):
        return None


def content_text(content: object) -> str:
    """The text of message content, which is a string or a list of parts."""
    return string(content) or "\n".join(text for part in objs(content) if (text := string(part, "text")))


def plain(value: object, depth: int = 64) -> Any:
    """A copy that any encoder takes: well-formed strings, finite numbers and bounded depth."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict | list) and depth == 0:
        return "…"
    if isinstance(value, dict):
        return {well_formed(key): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, depth - 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
