"""How a session is to be run."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from .rules import Policy


class Request(Struct, frozen=True, kw_only=True):
    cwd: str
    model: str | None = None
    effort: str | None = None
    policy: Policy = field(default_factory=Policy)
    best_effort: bool = False
    resume: str | None = None  # The CLI's own session id.
    fork: bool = False
    fork_at: str | None = None  # With `fork`: the `Result.mark` at which the copy ends.
    ephemeral: bool = False
    plan: bool = False  # It may only read, and is asked for a plan.
    instructions: str | None = None  # Added to the system prompt.
    fail_on_refusal: bool = False
    add_dirs: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()  # Further folders that our sandbox leaves open, for a CLI with one of its own.
    schema: dict[str, Any] | None = None
    budget: float | None = None
    timeout: float | None = None
    idle_timeout: float | None = None
    trust_workspace: bool = False
    trace: str | None = None
    env: dict[str, str] = {}
    check: str | None = None  # The command that will judge its work.


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """Past one of these a run, or a command, stops as failed."""

    line_mb: Annotated[float, Meta(gt=0, le=1e6)] = 64
    output_mb: Annotated[float, Meta(gt=0, le=1e6)] = 256
    text_mb: Annotated[float, Meta(gt=0, le=1e6)] = 48
    command_seconds: Annotated[float, Meta(gt=0, le=1e6)] = 600
    idle_seconds: Annotated[float, Meta(gt=0, le=1e6)] = 900  # Of silence, while no tool runs and no request waits.
    checks: Annotated[int, Meta(ge=1, le=256)] = 1  # How many run at once in one repository.
    agents: Annotated[int, Meta(ge=1, le=1024)] = 32  # How many run at once in one engine. The rest queue.
