"""Exporting sessions from any screen."""

import json

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Button, Checkbox

from agentshell_core.client.local import write_output
from agentshell_core.model.commands.stored import Export, ExportSettings
from agentshell_core.model.text import plural

from .base import Page
from .dialogs import Dialog, ask
from .pickers import pick_file


class _Tick(Checkbox):
    """Textual's own shows its state by colour alone."""

    def on_checkbox_changed(self) -> None:
        self.BUTTON_INNER = "X" if self.value else " "
        self.refresh()


class _ExportDialog(Dialog[tuple[str, ExportSettings]]):
    AUTO_FOCUS = "Button"
    DEFAULT_CSS = """
    _ExportDialog Horizontal { height: 1; margin: 1 0; }
    _ExportDialog Button { margin-right: 2; padding: 0 1; background: $panel; }
    """

    def content(self) -> ComposeResult:
        for title in ("Include thinking", "Include tool output", "Mask secrets"):
            yield _Tick(title, True, compact=True)
        with Horizontal():
            for name, title in (("md", "Save Markdown"), ("json", "Save JSON"), ("copy", "Copy Markdown")):
                yield Button(title, name=name, compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        thinking, output, mask = (box.value for box in self.query(Checkbox))
        form = event.button.name or "md"
        self.dismiss((form, ExportSettings("json" if form == "json" else "markdown", thinking, output, mask)))


async def export(page: Page, references: list[str], comparison: str | None = None) -> None:
    """`references` are the ids of sessions, or that of their `comparison`."""
    chosen = await ask(page, _ExportDialog("Export the comparison" if comparison else "Export the session"))
    if chosen is None:
        return
    form, settings = chosen
    exported = await page.call(Export(references, settings))
    text = exported.content if isinstance(exported.content, str) else json.dumps(exported.content, indent=2) + "\n"
    masked = f", with {plural(exported.masked, 'secret')} masked" if exported.masked else ""
    name = f"comparison-{comparison}" if comparison else f"session-{references[0]}"
    if form == "copy":
        page.ui.copy(text, f"the Markdown{masked}")
    elif path := await pick_file(page, "Export to", f"{name}.{form}"):
        write_output(path, text.encode(), overwrite=True)
        page.notify(f"Wrote {path}{masked}.")
