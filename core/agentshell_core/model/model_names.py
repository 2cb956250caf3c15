"""Comparing the names of models."""

import re

_NAMES_NO_MODEL = {"default", "auto", "best", "opusplan"}


def is_other_model(requested: str | None, observed: str | None) -> bool:
    """An alias, a provider prefix or a date does not make another model: `opus` is `claude-opus-5-20260101`."""
    if not requested or not observed or requested.lower() in _NAMES_NO_MODEL:
        return False

    def words(model: str) -> list[str]:
        name = re.sub(r"\[.*|-\d{4}-?\d\d-?\d\d$|-latest$", "", model.lower().rpartition("/")[2])
        return re.findall(r"[a-z]+|\d+", name.removeprefix("claude"))

    asked, seen = words(requested), words(observed)
    is_alias = not any(word.isdigit() for word in asked)
    return not (set(asked) <= set(seen) if is_alias else asked == seen)
