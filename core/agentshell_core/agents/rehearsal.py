"""How to run a CLI against a scripted model, and how that model calls the CLI's tools."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..model.json_values import Json


class Rehearsal(NamedTuple):
    """The settings that point a CLI at a scripted model, and the tool calls with which that model acts.

    Each function returns one call, in the form that `call` gives. Paths are absolute.
    """

    env: Mapping[str, str]
    files: Mapping[str, str | Json]  # They are written into the CLI's new home.
    bash: Callable[[str], Json]
    read: Callable[[str], Json]
    replace: Callable[[str, str, str], Json]  # Takes a path, an old line and a new one. The file has been read.
    mcp: Callable[[str, str], Json]  # Takes the names of a server and of its tool.
    fetch: Callable[[str], Json] | None = None


def call(name: str, **arguments: object) -> Json:
    """Return a scripted model's call of the named tool."""
    return {"name": name, "input": arguments}
