"""Compares the names of models."""

import re

_NAMES_NO_MODEL = {"default", "auto", "best", "opusplan"}


def _words(model: str) -> list[str]:
    """Return the words and numbers of a model's name, without its provider, date or suffix in brackets."""
    without_provider = model.lower().rpartition("/")[2]
    name = re.sub(r"\[.*|-\d{4}-?\d\d-?\d\d$|-latest$", "", without_provider)
    return re.findall(r"[a-z]+|\d+", name.removeprefix("claude"))


def is_other_model(requested: str | None, observed: str | None) -> bool:
    """Say whether another model answered than the one that was requested.

    An alias, a provider prefix or a date does not make another model: `opus` is `claude-opus-5-20260101`.
    """
    if not requested or not observed or requested.lower() in _NAMES_NO_MODEL:
        return False
    asked = _words(requested)
    seen = _words(observed)
    is_alias = not any(word.isdigit() for word in asked)
    if is_alias:
        return not set(asked).issubset(seen)
    return asked != seen
