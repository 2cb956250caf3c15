"""The keys of a screen, for the help page and the palette."""

from ..keys import ACTIONS, Action, Keymap
from ..render.rows import Span, wrap
from .dialogs import Read

_WIDTH = 69
_HEADINGS = {
    "app": "Everywhere",
    "main": "Panes",
    "prompt": "In the prompt",
    "pane": "In a transcript (Tab to get there; drag to select and copy)",
    "request": "In a request",
    "mcp": "MCP servers",
}


def _words(action: Action) -> list[Span]:
    return [(action.title, ""), (f"  /{action.slash}" if action.slash and "(/" not in action.title else "", "muted")]


def help_dialog(keymap: Keymap, scopes: tuple[str, ...]) -> Read:
    spans: list[Span] = []
    for scope in (scopes[0], "app", *scopes[1:]):
        gap, heading = "\n" if spans else "", _HEADINGS.get(scope, scope.capitalize())
        spans.append((f"{gap}{heading}\n", "heading"))
        for action in ACTIONS[scope]:
            keys = f"{'  '.join(keymap.labels(f'{scope}.{action.name}')):<20} "
            for row in wrap([(keys, "key"), *_words(action)], _WIDTH, hang=21):
                spans += [*row.margin, *row.spans, ("\n", "")]
    return Read("Keys", spans)


def palette_actions(scopes: tuple[str, ...]) -> list[tuple[str, Action]]:
    """What the palette offers on a screen with these scopes, each with its scope."""
    offered = (scopes[0], "app", *(each for each in scopes[1:] if each in ("pane", "request")))
    return [(scope, action) for scope in offered for action in ACTIONS[scope] if action.name != "palette"]
