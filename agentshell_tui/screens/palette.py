"""The palette, in which the user searches for an action."""

from collections.abc import Sequence
from typing import cast

from textual.app import ComposeResult
from textual.command import (
    CommandInput,
    CommandList,
    CommandPalette,
    Provider,
    SearchIcon,
    SimpleCommand,
    SimpleProvider,
)
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import LoadingIndicator

from ..widgets.choice_list import ChoiceList


class _ActionList(CommandList, ChoiceList, can_focus=False):
    """This list looks like Textual's own, and ignores a click on a row that the search has taken away."""


class ActionPalette(CommandPalette):
    """Textual's command palette with our list in it. Its style sheet needs these ids."""

    def __init__(self, page: Screen[None], actions: Sequence[SimpleCommand]) -> None:
        provider = SimpleProvider(page, list(actions))
        super().__init__([cast(type[Provider], provider)])  # Textual made it to be called in place of a class.

    def compose(self) -> ComposeResult:
        with Vertical(id="--container"):
            with Horizontal(id="--input"):
                yield SearchIcon()
                yield CommandInput(placeholder="Search for an action", select_on_focus=False)
            with Vertical(id="--results"):
                yield _ActionList()
                yield LoadingIndicator()
