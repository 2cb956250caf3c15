"""Textual's editor, made safe to undo and to paste in."""

from textual import events
from textual.widgets import TextArea

from agentshell_core.model.text import inert, uncoloured


class TextBox(TextArea):
    """This editor keeps its cursor within the text while an undo is under way.

    An undo shortens the text first and moves the cursor last, and a scrollbar that goes meanwhile asks for it.
    """

    async def _on_paste(self, event: events.Paste) -> None:
        """Make a paste safe to show. Textual inserts it next, and would write its escape codes to the terminal."""
        text = event.text.replace("\r\n", "\n").replace("\r", "\n")
        event.text = inert(uncoloured(text))

    def _recompute_cursor_offset(self) -> None:
        self._cursor_offset = self.wrapped_document.location_to_offset(self.clamp_visitable(self.cursor_location))
