"""What a turn came to. These fields are the `data` of `agentshell run --json`."""

from typing import Any, Literal

from msgspec import Struct

Status = Literal["succeeded", "failed", "unparsed", "timed_out", "cancelled"]
ToolStatus = Literal["running", "completed", "failed", "denied"]
# The first six are those that rules name. `agent`, `todo` and `note` act on nothing themselves.
ToolKind = Literal[
    "bash",
    "edit",
    "read",
    "web_search",
    "web_fetch",
    "mcp",
    "agent",
    "todo",
    "note",
    "question",
    "plan",
    "output",
    "other",
]
Level = Literal["enforced", "partial", "unenforced"]


class Enforcement(Struct, frozen=True):
    """How far one agent holds to one restriction. `fix` is a further deny rule that closes the hole."""

    agent: str
    rule: str
    level: Level
    reason: str
    fix: str | None = None


class ToolSummary(Struct, frozen=True):
    kind: ToolKind
    title: str
    status: ToolStatus
    rule: str | None = None


class Workspace(Struct, frozen=True):
    cwd: str
    worktree: str | None = None


class TurnTrees(Struct, frozen=True):
    """The workspace's files before and after a turn, as git trees."""

    before: str
    after: str


class Result(Struct, frozen=True, kw_only=True):
    id: str
    agent: str
    session_id: str | None = None
    status: Status
    reason: str | None = None
    response: str = ""
    structured_output: Any = None
    model_requested: str | None = None
    model_observed: str | None = None
    helper_models: list[str] = []
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    duration: float | None = None
    time_to_first_text: float | None = None
    tools: list[ToolSummary] = []
    workspace: Workspace
    trees: TurnTrees | None = None
    enforcement: list[Enforcement] = []
    warnings: list[str] = []
    unread_lines: list[str] = []
    session_lost: bool = False
