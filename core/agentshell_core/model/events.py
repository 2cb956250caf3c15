"""Everything that can happen in a session, the same for every agent. Unknown figures are None."""

from typing import Any, Literal

from msgspec import Struct

from .images import ImageNote
from .result import Result, ToolKind, ToolStatus

NEARLY_FULL = 0.8  # Of the context.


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


class Steered(_Event, frozen=True):
    """The agent has taken a prompt into its running turn."""

    text: str
    images: list[ImageNote] = []


class Rewound(_Event, frozen=True):
    """Between turns: some were taken back, or brought back. Turns count from 1."""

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
    """An upsert by id. None leaves a field as it was, and `more_output` is added to the output."""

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
    """The agent waits for the user. `rules` would allow this very call, and `wider_rules` its like too."""

    id: str
    kind: Literal["permission", "question", "plan"]
    title: str
    detail: str = ""
    diff: str | None = None
    options: list[str] = []
    rules: list[str] = []
    wider_rules: list[str] = []


class Answered(_Event, frozen=True):
    """`text` is the answer to a question, or what to do instead after a refusal.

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
    """The turn's totals so far. Input includes cached tokens, output includes reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    context_used: int | None = None
    context_size: int | None = None
    model: str | None = None
    helper_models: list[str] = []
    rate_limits: list[RateLimit] = []

    @property
    def context_share(self) -> float | None:
        return self.context_used / self.context_size if self.context_used and self.context_size else None


class Notice(_Event, frozen=True):
    """A word from agentshell or the CLI. After a `retry`, the model says its last text again."""

    text: str
    level: Literal["info", "warning", "retry"] = "warning"


class Finished(_Event, frozen=True):
    """Closes a turn, exactly once."""

    result: Result


Event = Prompt | Steered | Rewound | Started | Text | Thinking | Tool | Asked | Answered | Usage | Notice | Finished
