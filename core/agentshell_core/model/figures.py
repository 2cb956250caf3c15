"""Writes figures in the same way everywhere. An unknown figure is a dash, never zero."""

import time

UNKNOWN = "–"


def tokens(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    if count < 1000:
        return f"{count:.0f}"
    if count < 999_950:  # Anything more would be rounded to 1000.0k.
        return f"{count / 1000:.1f}k"
    return f"{count / 1e6:.1f}M"


def dollars(cost: float | None) -> str:
    if cost is None:
        return UNKNOWN
    if 0 < cost < 0.0001:
        return "<$0.0001"
    if 0 < cost < 0.1:
        return f"${cost:.4f}"
    return f"${cost:.2f}"


def seconds(duration: float | None) -> str:
    if duration is None:
        return UNKNOWN
    if duration < 60:
        return f"{duration:.1f}s"
    return f"{int(duration // 60)}m{int(duration % 60):02}s"


def size(count: float) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    if count >= 1024:
        return f"{count / 1024:.0f} kB"
    return f"{count:.0f} bytes"


def age(moment: float) -> str:
    """Return how long ago a moment was, such as `3h`, or `now` within the first minute."""
    elapsed = time.time() - moment
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if elapsed >= size:
            return f"{int(elapsed // size)}{unit}"
    return "now"


def ago(moment: float) -> str:
    """Return how long ago a moment was as a part of a sentence, such as `3h ago` or `just now`."""
    elapsed = age(moment)
    return "just now" if elapsed == "now" else f"{elapsed} ago"


def timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def day_and_time(moment: float) -> str:
    """Return the local day and time of a moment that is soon to come. A weekday is enough within six days."""
    form = "%a %H:%M" if abs(moment - time.time()) < 6 * 86400 else "%d %b %H:%M"
    return time.strftime(form, time.localtime(min(moment, 2**33)))
