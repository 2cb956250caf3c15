"""Styled text that is never read as markup, and can be clicked."""

from collections.abc import Iterable, Sequence

from rich.style import Style
from rich.text import Text
from textual import events
from textual.dom import DOMNode
from textual.widget import Widget

from agentshell_core.model.text import inert

from ..base_app import app_of
from ..render.rows import Span


def styled(node: DOMNode, spans: Iterable[Span]) -> Text:
    """Return the spans as text in the node's palette.

    After a `!`, a style names what a click runs: an action's id, or a Textual action on the label's parent.
    """
    text = Text()
    palette = app_of(node).palette
    for part, description in spans:
        names, _, action = description.partition("!")
        style = palette.style(names)
        if action:
            style += Style(meta={"action": action})
        text.append(inert(part), style)
    return text


class Label(Widget):
    """A label shows spans, and runs the action of a span that is clicked."""

    DEFAULT_CSS = "Label { height: auto; }"

    def __init__(self, *spans: Span, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.spans: Sequence[Span] = spans

    def show(self, spans: Sequence[Span]) -> None:
        if spans != self.spans:
            self.spans = spans
            self.refresh(layout=self.styles.height is None or self.styles.height.is_auto)

    def render(self) -> Text:
        return styled(self, self.spans)

    async def on_click(self, event: events.Click) -> None:
        action = event.style.meta.get("action")
        if not action:
            return
        event.stop()
        app = app_of(self)
        if app.keymap.is_action(action):
            await app.perform(action)
        else:
            await app.run_action(action, self.parent)


class KeyBar(Label):
    """The key bar is the footer. Hints that do not fit are left out, and F1 lists them all."""

    DEFAULT_CSS = "KeyBar { dock: bottom; height: 1; background: $surface; }"

    def __init__(self, scope: str) -> None:
        super().__init__()
        self._scope = scope

    def render(self) -> Text:
        keymap = app_of(self).keymap
        text = Text(no_wrap=True)
        for action_id, title in keymap.key_bar(self._scope):
            click = f"!{action_id}"
            key = keymap.label(action_id).replace("Ctrl+", "^")
            if key.lower() == f"/{title.lower()}":
                title = ""
            hint = styled(self, [(f" {key} ", f"key{click}"), (title and f"{title} ", click)])
            if text.cell_len + hint.cell_len <= self.size.width + 1:
                text += hint
        return text
