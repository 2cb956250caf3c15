"""The dialog in which the user picks several things, in an order of their own."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.widgets import OptionList

from ..render.rows import Span
from ..widgets.choice_list import ChoiceList
from ..widgets.label import styled
from .dialogs import Dialog


class OrderDialog(Dialog[list[int]]):
    """Answers with the positions of the picked labels, in the order of picking. Picking one again takes it out.

    The last row ends the picking. `last_row` words it, for the number that are picked.
    """

    def __init__(self, title: str, labels: Sequence[list[Span]], body: str, last_row: Callable[[int], str]) -> None:
        super().__init__(title, body)
        self._labels = labels
        self._last_row = last_row
        self._order: list[int] = []
        self._list = ChoiceList(compact=True)

    def content(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._fill(cursor=0)

    def _fill(self, cursor: int) -> None:
        rows = []
        for position, label in enumerate(self._labels):
            place = "    "
            if position in self._order:
                place = f"{self._order.index(position) + 1:>2}. "
            rows.append([(place, "bold"), *label])
        if self._order:
            rows.append([(self._last_row(len(self._order)), "bold")])
        self._list.set_options([styled(self, row) for row in rows])
        self._list.highlighted = cursor

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        position = event.option_index
        if position == len(self._labels):
            self.dismiss(self._order)
        elif position in self._order:
            self._order.remove(position)
            self._fill(cursor=position)
        else:
            self._order.append(position)
            self._fill(cursor=position + 1)
