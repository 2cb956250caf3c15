"""The dialog that F1 opens: the first steps, and then the keys of the present screen."""

from collections.abc import Sequence

from rich.table import Table
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Static

from ..keymap import Keymap
from ..widgets.label import Label, styled
from .dialogs import Dialog

_KEYS_WIDTH = 12
_TWO_COLUMNS_FROM = 150
_IN_FIRST_STEPS = ("prompt.send", "main.target", "main.access", "main.stop", "app.compare")

Section = tuple[str, list[tuple[str, str]]]
"""A heading, and rows of keys with what they do."""


def first_steps(keymap: Keymap) -> Section:
    """Return the five things that a newcomer needs."""
    key = keymap.label
    stop = key("main.stop")
    if stop == "Esc":
        stop = "Esc twice"
    return "Start here", [
        (key("prompt.send"), f"Send your prompt. {key('main.target')} chooses which panes get it."),
        (key("main.access"), "Choose whether agents ask first, edit, or only plan."),
        (stop, f"Stop the agents. {key('app.quit')} quits."),
        (key("app.compare"), f"Compare their work. There, {key('compare.land')} commits the best."),
        ("/", "List everything else. @ names a file, ! runs a command."),
    ]


class HelpDialog(Dialog[None]):
    """Lists the actions of some scopes that have a key which works in this terminal."""

    HINT = "↑↓ scroll · Esc closes"
    DEFAULT_CSS = """
    HelpDialog > Vertical { width: 92; }
    HelpDialog.wide > Vertical { width: 160; }
    HelpDialog Horizontal, HelpDialog .column { height: auto; }
    HelpDialog .column { width: 1fr; padding-right: 1; }
    HelpDialog Static { margin-bottom: 1; }
    HelpDialog VerticalScroll { max-height: 80vh; }
    """

    def __init__(self, keymap: Keymap, scopes: Sequence[str]) -> None:
        super().__init__("Help")
        self._keymap = keymap
        self._scopes = scopes

    def content(self) -> ComposeResult:
        sections = self._sections_of_keys()
        is_wide = self.app.size.width >= _TWO_COLUMNS_FROM
        self.set_class(is_wide, "wide")
        with VerticalScroll():
            if "main" in self._scopes:
                yield from self._shown(first_steps(self._keymap))
            with Horizontal():
                for column in _in_halves(sections) if is_wide else [sections]:
                    with Vertical(classes="column"):
                        for section in column:
                            yield from self._shown(section)
        palette = self._keymap.label("app.palette")
        yield Label((f"Most actions have no key. / and {palette} list them all.", "muted"))

    def _sections_of_keys(self) -> list[Section]:
        keymap = self._keymap
        with_keys = [each for scope in self._scopes for each in keymap.actions_in(scope) if keymap.working_key(each)]
        if "main" in self._scopes:
            with_keys = [each for each in with_keys if each not in _IN_FIRST_STEPS]
        return [
            (heading, [("  ".join(keymap.working_labels(each)), keymap.action(each).title) for each in action_ids])
            for heading, action_ids in keymap.by_section(with_keys).items()
        ]

    def _shown(self, section: Section) -> ComposeResult:
        heading, rows = section
        table = Table.grid(padding=(0, 1))
        table.add_column(width=_KEYS_WIDTH)
        table.add_column()
        for keys, title in rows:
            table.add_row(styled(self, [(f" {keys}", "key")]), styled(self, [(title, "")]))
        yield Label((heading, "bold"))
        yield Static(table)


def _in_halves(sections: list[Section]) -> list[list[Section]]:
    """Split sections, in their order, into two columns of about the same height."""
    heights = [len(rows) + 2 for _, rows in sections]
    split = min(range(len(sections) + 1), key=lambda count: abs(sum(heights[:count]) - sum(heights[count:])))
    return [sections[:split], sections[split:]]
