"""The screen that takes what the user types while the rest of the window loads and the host opens the task."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Static

from agentshell_core.model.text import inert, uncoloured

_SHOWN_CHARACTERS = 400


class OpeningScreen(Screen[None]):
    """Shows a box in the prompt's place, and keeps the input for the real prompt.

    `typed` is the text up to the first key that does something else, such as Enter. `held` is all input from there on.
    """

    DEFAULT_CSS = """
    OpeningScreen Static { dock: bottom; margin-bottom: 1; padding: 0 1; max-height: 8; border: round $primary; }
    """

    def __init__(self, draft: str) -> None:
        super().__init__()
        self.typed = ""
        self.held: list[events.Key | events.Paste] = []
        self._draft = draft
        self._box = Static(self._box_text())

    def compose(self) -> ComposeResult:
        yield self._box

    @property
    def all_text(self) -> str:
        """All that has been typed or pasted, without the keys that type nothing."""
        return self.typed + "".join(map(_text_of, self.held))

    def take(self, event: events.Key | events.Paste) -> None:
        """Keep a key or a paste, and show its text."""
        if self.held or isinstance(event, events.Paste):
            self.held.append(event)
        elif event.is_printable:
            self.typed += _text_of(event)
        elif event.key == "backspace" and self.typed:
            self.typed = self.typed[:-1]
        else:
            self.held.append(event)
        self._box.update(self._box_text())

    def _box_text(self) -> Text:
        text = self._draft + self.all_text
        if not text:
            return Text("Starting. You can type already", style="dim")
        end_of_text = inert(uncoloured(text[-_SHOWN_CHARACTERS:]))
        return Text.assemble(end_of_text, (" ", "reverse"))


def _text_of(event: events.Key | events.Paste) -> str:
    if isinstance(event, events.Paste):
        return event.text.replace("\r\n", "\n").replace("\r", "\n")
    if event.is_printable:
        return event.character or ""
    return ""
