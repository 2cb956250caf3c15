"""Whether a line of Markdown is inside a fenced code block."""

import re
from typing import NamedTuple

FENCE_LINE = re.compile(r"\n([ \t]*(?:(?:[-*+]|\d{1,9}[.)]) +)?)(```+|~~~+)([^\n]*)")


class Fence(NamedTuple):
    """A fence is the line that opened a code block."""

    marker: str
    indent: int
    language: str


def after(fence: Fence | None, line: re.Match[str]) -> Fence | None:
    """Return the fence that is open after a line that looks like a fence, given the one open before it."""
    lead = line[1]
    marker = line[2]
    info = line[3].strip()
    if fence is None:
        is_inline_code = marker[0] == "`" and "`" in info
        if is_inline_code:
            return None
        language = info.partition(" ")[0][:30]
        return Fence(marker, len(lead.expandtabs(4)), language)
    is_bare_marker = marker.startswith(fence.marker) and not info and not lead.strip()
    if is_bare_marker and len(lead.expandtabs(4)) < fence.indent + 4:
        return None
    return fence
