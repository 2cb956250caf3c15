"""Textual's editor, made safe to undo in."""

from textual.widgets import TextArea


class TextBox(TextArea):
    """This editor keeps its cursor within the text while an undo is under way.

    An undo shortens the text first and moves the cursor last, and a scrollbar that goes meanwhile asks for it.
    """

    def _recompute_cursor_offset(self) -> None:
        self._cursor_offset = self.wrapped_document.location_to_offset(self.clamp_visitable(self.cursor_location))
