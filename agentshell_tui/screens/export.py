"""Exporting sessions from any screen."""

import asyncio
import json

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Button, Checkbox

from agentshell_core.compare import report
from agentshell_core.compare.comparison import Comparison
from agentshell_core.files import write_output
from agentshell_core.sessions.export import Exporter
from agentshell_core.text import plural

from .base import Page
from .dialogs import Dialog, ask
from .pickers import pick_file


class _Tick(Checkbox):
    """Textual's own shows its state by colour alone."""

    def on_checkbox_changed(self) -> None:
        self.BUTTON_INNER = "X" if self.value else " "
        self.refresh()


class _ExportDialog(Dialog[tuple[str, Exporter]]):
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
        self.dismiss((event.button.name or "md", Exporter(thinking, output, mask)))


async def export(page: Page, sessions: report.Sessions, comparison: Comparison | None = None) -> None:
    chosen = await ask(page, _ExportDialog(f"Export {plural(len(sessions), 'session')}"))
    if chosen is None:
        return
    form, exporter = chosen
    content = await asyncio.to_thread(
        report.data if form == "json" else report.markdown, exporter, sessions, comparison
    )
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    masked = f", with {plural(exporter.masker.count, 'secret')} masked" if exporter.masker.count else ""
    name = f"comparison-{comparison.id}" if comparison else f"session-{sessions[0][0].id}"
    if form == "copy":
        page.ui.copy(text, f"the Markdown{masked}")
    elif path := await pick_file(page, "Export to", f"{name}.{form}"):
        write_output(path, text.encode(), overwrite=True)
        page.notify(f"Wrote {path}{masked}.")
