"""Declares everything that can happen in a session, the same for every agent. Unknown figures are None."""

from typing import Any, Literal

from msgspec import Struct

from .images import ImageNote
from .result import Result, ToolKind, ToolStatus

NEARLY_FULL = 0.8  # The context counts as nearly full from this share on.


class _Event(Struct, frozen=True, tag=str.lower):
    @property
    def type(self) -> str:
        return self.__class__.__name__.lower()


class Prompt(_Event, frozen=True):
    """Opens a turn."""

    text: str
    at: float | None = None
    images: list[ImageNote] = []
    record: str | None = None  # The id under which the turn's changes to files are recorded, if it makes any.
    is_for_update: bool = False  # It asks to resolve an update's conflicts. Its files go back unless the turn succeeds.


class Steered(_Event, frozen=True):
    """The agent has taken a prompt into its running turn."""

    text: str
    images: list[ImageNote] = []


class Rewound(_Event, frozen=True):
    """Says that turns were taken back, or brought back. It comes between turns, which count from 1."""

    undone: list[int]
    restored: list[int] = []
    files: list[str] = []
    record: str | None = None  # The id under which an undo has recorded what it removed and overwrote.


class Started(_Event, frozen=True):
    """The CLI has a session, under its own id."""

    session_id: str


class Text(_Event, frozen=True):
    text: str


class Thinking(_Event, frozen=True):
    text: str


class Todo(Struct, frozen=True):
    text: str
    status: Literal["pending", "in_progress", "completed"]


class Tool(_Event, frozen=True):
    """Adds a tool call, or updates the one with this id. None leaves a field as it was, and `more_output` appends."""

    id: str
    kind: ToolKind
    name: str
    title: str
    status: ToolStatus
    parent: str | None = None
    input: dict[str, Any] | None = None
    output: str | None = None
    more_output: str | None = None
    diff: str | None = None
    todos: list[Todo] | None = None
    rule: str | None = None


class Asked(_Event, frozen=True):
    """The agent waits for the user. `rules` would allow this very call, and `wider_rules` its like too.

    If a question explains its `options`, `descriptions` has a text for each.
    """

    id: str
    kind: Literal["permission", "question", "plan"]
    title: str
    detail: str = ""
    diff: str | None = None
    options: list[str] = []
    rules: list[str] = []
    wider_rules: list[str] = []
    descriptions: list[str] = []


class Answered(_Event, frozen=True):
    """Settles a request. `text` is the answer to a question, or what to do instead after a refusal.

    A `withdrawn` request was not answered: the agent stopped waiting for it. `rules` were granted with the answer, for
    the `scope`.
    """

    id: str
    allowed: bool
    text: str = ""
    withdrawn: bool = False
    scope: Literal["session", "project", "everywhere"] | None = None
    rules: list[str] = []
    by_rule: str | None = None  # Nobody answered: a rule that came meanwhile has decided it.


class RateLimit(Struct, frozen=True):
    name: str
    used_percent: float | None = None
    resets_at: float | None = None


class Usage(_Event, frozen=True):
    """Gives the turn's totals so far. Input includes cached tokens, and output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    estimated_cost: float | None = None
    context_used: int | None = None
    context_size: int | None = None
    model: str | None = None
    helper_models: list[str] = []
    rate_limits: list[RateLimit] = []

    @property
    def context_share(self) -> float | None:
        if self.context_used and self.context_size:
            return self.context_used / self.context_size
        return None


class Notice(_Event, frozen=True):
    """Carries a word from agentshell or the CLI. After a `retry`, the model says its last text again."""

    text: str
    level: Literal["info", "warning", "retry"] = "warning"


class Finished(_Event, frozen=True):
    """Closes a turn, exactly once."""

    result: Result


Event = Prompt | Steered | Rewound | Started | Text | Thinking | Tool | Asked | Answered | Usage | Notice | Finished
