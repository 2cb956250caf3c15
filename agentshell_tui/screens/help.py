"""The dialog that F1 opens: every action that works on the present screen, with its keys."""

from ..keymap import Keymap, scope_of
from ..render.rows import Span, wrap
from .dialogs import InfoDialog

_WIDTH = 69
_KEYS_WIDTH = 20


class HelpDialog(InfoDialog):
    def __init__(self, keymap: Keymap, scopes: tuple[str, ...]) -> None:
        spans: list[Span] = []
        for scope in scopes:
            gap = "\n" if spans else ""
            spans.append((f"{gap}{keymap.groups[scope].heading}\n", "heading"))
            for action_id in keymap.actions_in(scope):
                spans += _describe(keymap, action_id)
        super().__init__("Keys", spans)


def _describe(keymap: Keymap, action_id: str) -> list[Span]:
    """Return the lines for one action: its keys, its title and its slash command."""
    action = keymap.action(action_id)
    keys = "  ".join(keymap.labels(action_id))
    line = [(f"{keys:<{_KEYS_WIDTH}} ", "key"), (action.title, "")]
    title_shows_the_command = "(/" in action.title
    if keymap.groups[scope_of(action_id)].in_palette and not title_shows_the_command:
        line.append((f"  /{action.command}", "muted"))
    spans: list[Span] = []
    for row in wrap(line, _WIDTH, hang=_KEYS_WIDTH + 1):
        spans += [*row.margin, *row.spans, ("\n", "")]
    return spans
