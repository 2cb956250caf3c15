"""Exporting sessions to a file or to the clipboard, from any screen."""

import json

from agentshell_core.client.local import write_output
from agentshell_core.model.commands.stored import Export
from agentshell_core.model.text import plural

from ...screens.base import Page
from ...screens.dialogs import ask
from .pickers import pick_file


async def export_sessions(page: Page, references: list[str], comparison: str | None = None) -> None:
    """Ask how to export, and do it. `references` holds the ids of sessions, or the id of their `comparison`."""
    # This is imported here since Textual's Button and Checkbox would slow the window's start.
    from ...screens.export import ExportDialog

    title = "Export the comparison" if comparison else "Export the session"
    answer = await ask(page, ExportDialog(title))
    if answer is None:
        return
    exported = await page.call(Export(references, answer.settings))
    text = exported.content
    if not isinstance(text, str):
        text = json.dumps(text, indent=2) + "\n"
    masked = ""
    if exported.masked:
        masked = f", with {plural(exported.masked, 'secret')} masked"
    if answer.destination == "copy":
        page.ui.copy(text, f"the Markdown{masked}")
        return
    stem = f"comparison-{comparison}" if comparison else f"session-{references[0]}"
    path = await pick_file(page, "Export to", f"{stem}.{answer.destination}")
    if path:
        write_output(path, text.encode(), overwrite=True)
        page.notify(f"Wrote {path}{masked}.")
