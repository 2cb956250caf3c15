"""The palette: every action of a screen, in groups, to be found by its `/name` or by any of its words."""

from dataclasses import dataclass

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input
from textual.widgets.option_list import Option

from agentshell_core.model.text import one_line

from ..keymap import scope_of
from ..render.rows import Span
from ..widgets.choice_list import ChoiceList
from ..widgets.completion_list import key_beside
from ..widgets.label import Label, styled
from .base import Page
from .dialogs import Dialog

_ROOM_BESIDE_TITLES = 26  # For the name, the key and the scrollbar.


@dataclass(frozen=True)
class _Offer:
    """An action in the list, with the words that it would be given."""

    action_id: str
    words: str = ""


class ActionPalette(Dialog[None]):
    """Lists the actions that work on a page, and runs the one that is chosen."""

    BINDINGS = [
        Binding("enter", "run", priority=True),
        Binding("tab", "complete", priority=True),
        Binding("up", "move('cursor_up')", priority=True),
        Binding("down", "move('cursor_down')", priority=True),
        Binding("pageup", "move('page_up')", priority=True),
        Binding("pagedown", "move('page_down')", priority=True),
    ]
    DEFAULT_CSS = """
    ActionPalette > Vertical { width: 104; height: 84%; }
    ActionPalette OptionList, ActionPalette OptionList:focus { height: 1fr; max-height: 100%; }
    ActionPalette #reason { min-height: 1; max-height: 2; }
    """
    HINT = "Enter runs · Tab completes · Esc closes"

    def __init__(self, page: Page) -> None:
        super().__init__("Actions")
        self._ui = page.ui
        self._keymap = page.ui.keymap
        self._page = page
        self._commands = self._keymap.commands_in(page.scopes_in_reach)
        del self._commands["palette"]
        # Asked now, since the focus decides what an action applies to, and the palette is about to take it.
        self._reasons = {action_id: page.ui.why_unavailable(action_id) for action_id in self._commands.values()}
        self._field = Input(placeholder="Type a name, or what you want to do", compact=True, select_on_focus=False)
        self._list = ChoiceList(compact=True)
        self._list.can_focus = False
        self._reason = Label(id="reason")
        self._rows: list[_Offer | str] = []  # A string is a heading.
        self._listed_for: str | None = None

    def content(self) -> ComposeResult:
        yield self._field
        yield self._list
        yield self._reason

    def on_mount(self) -> None:
        self.set_focus(self._field)
        self._list_matches()

    def on_input_changed(self) -> None:
        field_below = self._page.focused
        if self._field.value.startswith("/") and isinstance(field_below, Input):
            field_below.insert_text_at_cursor(self._field.value)  # As in the prompt, a doubled slash is plain text.
            self.dismiss(None)
        else:
            self._list_matches()

    # What is listed.

    def _list_matches(self) -> None:
        typed = self._field.value.strip().removeprefix("/")
        if typed == self._listed_for:
            return
        self._listed_for = typed
        self._rows = [*self._matches(typed)] if typed else self._all_in_sections()
        self._list.set_options([self._option(row) for row in self._rows])
        self._list.action_first()
        self._explain()

    def _all_in_sections(self) -> list[_Offer | str]:
        rows: list[_Offer | str] = []
        for heading, action_ids in self._keymap.by_section(self._commands.values()).items():
            if rows:
                rows.append("")
            rows.append(heading)
            rows += map(_Offer, action_ids)
        return rows

    def _matches(self, typed: str) -> list[_Offer]:
        """Return the actions that have all the typed words, with those first whose name was typed."""
        first_word, _, other_words = typed.partition(" ")
        named = self._commands.get(first_word.lower())
        offers = []
        if named and other_words and self._keymap.action(named).takes_words:
            offers.append(_Offer(named, other_words.strip()))

        words = typed.lower().split()
        as_name = "-".join(words)
        names = [name for name in self._commands if all(word in self._text_of(name) for word in words)]
        names.sort(key=lambda name: (name != as_name, not name.startswith(as_name), as_name not in name))
        offers += [_Offer(self._commands[name]) for name in names]

        search = self._commands.get("find")
        if search and search != named and scope_of(search) != "main" and self._keymap.action(search).takes_words:
            offers.append(_Offer(search, typed))  # In a pager, `/text` searches, and fingers remember that.
        return offers

    def _text_of(self, name: str) -> str:
        action = self._keymap.action(self._commands[name])
        return f"{name} {action.name} {action.title}".lower()

    def _option(self, row: _Offer | str) -> Option:
        if isinstance(row, str):
            return Option(styled(self, [(row, "foreground bold")]), disabled=True)
        action = self._keymap.action(row.action_id)
        command = one_line(f"/{action.command} {row.words}")
        key = self._keymap.working_key(row.action_id)
        is_available = not self._reasons[row.action_id]
        spans: list[Span] = [
            (f" {command} ", "primary" if is_available else "muted"),
            (f"{key_beside(command, key)}  ", "muted"),
            (action.title, "foreground" if is_available else "muted"),
        ]
        return Option(styled(self, spans))

    # The highlighted action.

    @property
    def _highlighted(self) -> _Offer | None:
        index = self._list.highlighted
        row = None if index is None else self._rows[index]
        return row if isinstance(row, _Offer) else None

    def on_option_list_option_highlighted(self) -> None:
        if self._list.highlighted == 1:
            self._list.scroll_home(animate=False)  # The cursor skips the first heading, which would stay out of sight.
        self._explain()

    def _explain(self) -> None:
        """Say why the highlighted action cannot run now. Otherwise give its title, if its row cuts that off."""
        offer = self._highlighted
        if offer is None:
            text = "No action has these words."
        elif self._reasons[offer.action_id]:
            text = f"Unavailable: {self._reasons[offer.action_id]}"
        else:
            text = self._keymap.action(offer.action_id).title
            if len(text) <= self._list.size.width - _ROOM_BESIDE_TITLES or not self._list.size:
                text = ""
        self._reason.show([(text, "muted")])

    async def action_move(self, move: str) -> None:
        self._list_matches()
        await self._list.run_action(move)

    def action_complete(self) -> None:
        self._list_matches()
        offer = self._highlighted
        if offer:
            self._field.value = f"{self._keymap.action(offer.action_id).command} {offer.words}"
            self._field.action_end()

    def on_option_list_option_selected(self) -> None:
        self.app.call_later(self.action_run)

    async def action_run(self) -> None:
        self._list_matches()  # In a burst of keys, Enter comes before the news that the field has changed.
        offer = self._highlighted
        if offer and self.is_active:
            self.dismiss(None)
            await self._ui.perform(offer.action_id, offer.words)
