"""The library's keywords, for type checkers. `python -m tests.test_docs` writes this file from `options.py`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from .caller import StrPath


class OptionKeywords(TypedDict, total=False):
    """The request options as keyword arguments. One that is None counts as not given."""

    model: str | None
    effort: str | None
    plan: bool | None
    instructions: str | None
    best_effort: bool | None
    fail_on_refusal: bool | None
    ephemeral: bool | None
    add_dirs: Iterable[StrPath] | None
    schema: Mapping[str, Any] | StrPath | None
    budget: float | None
    timeout: float | None
    idle_timeout: float | None
    trust_workspace: bool | None
    trace: StrPath | None
    env: Mapping[str, str] | None
    fork: bool | None
    access: str | None
    allow: Iterable[str] | None
    ask: Iterable[str] | None
    deny: Iterable[str] | None
    exceptions: Iterable[str] | None
    policy: str | None
    sandbox: bool | None
    session_id: str | None
    from_transcript: bool | None
    worktree: bool | None
    shared: bool | None
    base: str | None
    issue: int | None
    resume: str | None
