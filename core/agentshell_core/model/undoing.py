"""Describes what taking turns back comes to."""

from msgspec import Struct

from .events import Rewound
from .text import some

NEVER_UNDONE = "Ignored files, commits and effects outside the workspace are not undone."


class Undoing(Struct, frozen=True, kw_only=True):
    """Says what an undo has done, or would do.

    Turns count from 1. `prompt` is that of the first turn that is taken back, to edit and send again.
    """

    session: str
    undone: list[int] = []
    restored: list[int] = []
    prompt: str | None = None
    files: dict[str, str] = {}  # Each with what happens to it: `changed`, `removed` or `brought back`.
    doubtful: dict[str, str] = {}  # The files that stay because they may not be the agent's work, each with the reason.
    unrecorded: list[int] = []  # In a preview: the turns without a record of their files, which prevent the undo.
    is_native: bool  # The CLI keeps its own conversation. Otherwise it is told our transcript.
    notes: list[str] = []

    def lines(self) -> list[str]:
        return [*self.file_lines(), *self.doubt_lines(), *self.remarks()]

    def file_lines(self) -> list[str]:
        return [f"{what}: {path}" for path, what in self.files.items()] or ["No file changes."]

    def doubt_lines(self) -> list[str]:
        return [f"stays: {path} ({reason})" for path, reason in self.doubtful.items()]

    def remarks(self) -> list[str]:
        if self.is_native:
            return ["The agent's own conversation is rewound.", *self.notes]
        return ["The agent gets the transcript.", *self.notes]


def turn_numbers(numbers: list[int]) -> str:
    """Name some turns, as in `turn 2` or `turns 2, 3`."""
    listed = ", ".join(map(str, numbers))
    if len(numbers) > 1:
        return f"turns {listed}"
    return f"turn {listed}"


def no_record_in_words(unrecorded: list[int]) -> str:
    return f"There is no record of the files of {turn_numbers(unrecorded)} in this session's folder."


def _turns_in_words(event: Rewound) -> str:
    if event.undone:
        return f"Took {turn_numbers(event.undone)} back"
    return f"Brought {turn_numbers(event.restored)} back"


def rewound_in_words(event: Rewound) -> str:
    """Say in a sentence which turns and files an undo or a redo has changed."""
    turns = _turns_in_words(event)
    if event.files:
        return f"{turns}, with the changes to {some(event.files)}."
    return f"{turns}. No file changed."
