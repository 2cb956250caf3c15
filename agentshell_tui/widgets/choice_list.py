"""The list of choices in dialogs and in the palette."""

from textual.events import Click
from textual.widgets import OptionList


class ChoiceList(OptionList):
    """An option list whose rows may be replaced at any moment, as by a filter."""

    def on_click(self, event: Click) -> None:
        """Ignore a click on a row that is still painted but has just been taken away. Textual would crash on it."""
        if event.style.meta.get("option", 0) >= self.option_count:
            event.prevent_default()
