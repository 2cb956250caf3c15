"""Whether a line of Markdown is inside a fenced code block."""

import re
from typing import NamedTuple

FENCE_LINE = re.compile(r"\n([ \t]*(?:(?:[-*+]|\d{1,9}[.)]) +)?)(```+|~~~+)([^\n]*)")


class Fence(NamedTuple):
    marker: str
    indent: int
    language: str


def after(fence: Fence | None, line: re.Match[str]) -> Fence | None:
    """The state after a line that looks like a fence."""
    lead, marker, info = line[1], line[2], line[3].strip()
    if fence is None:
        is_inline_code = marker[0] == "`" and "`" in info
        return None if is_inline_code else Fence(marker, len(lead.expandtabs(4)), info.partition(" ")[0][:30])
    closes = (
        marker.startswith(fence.marker) and not info and not lead.strip() and len(lead.expandtabs(4)) < fence.indent + 4
    )
    return None if closes else fence
