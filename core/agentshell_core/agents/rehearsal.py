"""How to run a CLI against a scripted model, and how that model calls the CLI's tools."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..model.json_values import Json


class Rehearsal(NamedTuple):
    """Each function gives a call, as `{"name": …, "input": …}`. Paths are absolute."""

    env: Mapping[str, str]
    files: Mapping[str, str | Json]  # In its new home.
    bash: Callable[[str], Json]
    read: Callable[[str], Json]
    replace: Callable[[str, str, str], Json]  # In the file at a path, one line by another. It has been read.
    mcp: Callable[[str, str], Json]  # A server's tool.
    fetch: Callable[[str], Json] | None = None


def call(name: str, **arguments: object) -> Json:
    return {"name": name, "input": arguments}
