"""What taking turns back comes to."""

from msgspec import Struct

from .events import Rewound
from .text import some

NEVER_UNDONE = "Ignored files, commits and effects outside the workspace are not undone."


class Undoing(Struct, frozen=True, kw_only=True):
    """Turns count from 1. `prompt` is that of the first turn that is taken back, to edit and send again."""

    session: str
    undone: list[int] = []
    restored: list[int] = []
    prompt: str | None = None
    files: dict[str, str] = {}  # Each with what happens to it: `changed`, `removed` or `brought back`.
    is_native: bool  # The CLI keeps its own conversation. Otherwise it is told our transcript.
    notes: list[str] = []

    def lines(self) -> list[str]:
        memory = "The agent's own conversation is rewound." if self.is_native else "The agent gets the transcript."
        files = [f"{what}: {path}" for path, what in self.files.items()] or ["No file changes."]
        return [*files, memory, *self.notes]


def turn_numbers(numbers: list[int]) -> str:
    return f"turn{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def rewound_in_words(event: Rewound) -> str:
    what = f"Took {turn_numbers(event.undone)} back" if event.undone else f"Brought {turn_numbers(event.restored)} back"
    return f"{what}, with the changes to {some(event.files)}." if event.files else f"{what}. No file changed."
