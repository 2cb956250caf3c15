"""The dialog that asks what an export includes, and where it goes."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Button, Checkbox

from agentshell_core.model.commands.stored import ExportSettings

from .dialogs import Dialog

_BUTTONS = {"md": "Save Markdown", "json": "Save JSON", "copy": "Copy Markdown"}


class ExportAnswer(NamedTuple):
    destination: str  # A file's extension, or `copy` for the clipboard.
    settings: ExportSettings


class _MarkedCheckbox(Checkbox):
    """Shows an X only while it is ticked. Textual's own checkbox shows its state by colour alone."""

    def on_checkbox_changed(self) -> None:
        self.BUTTON_INNER = "X" if self.value else " "
        self.refresh()


class ExportDialog(Dialog[ExportAnswer]):
    AUTO_FOCUS = "Button"
    DEFAULT_CSS = """
    ExportDialog Horizontal { height: 1; margin: 1 0; }
    ExportDialog Button { margin-right: 2; padding: 0 1; background: $panel; }
    """

    def content(self) -> ComposeResult:
        for title in ("Include thinking", "Include tool output", "Mask secrets"):
            yield _MarkedCheckbox(title, True, compact=True)
        with Horizontal():
            for destination, title in _BUTTONS.items():
                yield Button(title, name=destination, compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        thinking, tool_output, mask = (box.value for box in self.query(Checkbox))
        destination = event.button.name or "md"
        settings = ExportSettings("json" if destination == "json" else "markdown", thinking, tool_output, mask)
        self.dismiss(ExportAnswer(destination, settings))
