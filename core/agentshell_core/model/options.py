"""The request options that commands and the library share."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from .caller import StrPath, absolute


class Options(TypedDict, total=False):
    """An option that is None counts as not given."""

    model: str | None
    effort: str | None
    access: str | None
    allow: Iterable[str] | None
    deny: Iterable[str] | None
    exceptions: Iterable[str] | None
    policy: str | None
    best_effort: bool | None
    session_id: str | None
    resume: str | None
    fork: bool | None
    from_transcript: bool | None
    ephemeral: bool | None
    sandbox: bool | None
    plan: bool | None
    instructions: str | None
    fail_on_refusal: bool | None
    worktree: bool | None
    shared: bool | None
    base: str | None
    add_dirs: Iterable[StrPath] | None
    schema: Mapping[str, Any] | StrPath | None
    budget: float | None
    timeout: float | None
    idle_timeout: float | None
    trust_workspace: bool | None
    trace: StrPath | None
    env: Mapping[str, str] | None


def plain_options(options: Options) -> dict[str, Any]:
    """The options that were given, as data that survives JSON. Paths become absolute here, on the caller's side."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unexpected := given.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unexpected options: {', '.join(sorted(unexpected))}")
    for name in given.keys() & {"allow", "deny", "exceptions", "add_dirs"}:
        is_one = isinstance(given[name], str | os.PathLike)
        given[name] = [given[name]] if is_one else list(given[name])
    if "add_dirs" in given:
        given["add_dirs"] = list(map(absolute, given["add_dirs"]))
    for name in given.keys() & {"schema", "trace", "env"}:
        given[name] = dict(given[name]) if isinstance(given[name], Mapping) else absolute(given[name])
    return given
