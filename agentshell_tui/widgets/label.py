"""Styled text that is never read as markup, and can be clicked."""

from collections.abc import Iterable, Sequence

from rich.style import Style
from rich.text import Text
from textual import events
from textual.dom import DOMNode
from textual.widget import Widget

from agentshell_core.model.text import inert

from ..base_app import app_of
from ..keys import ACTIONS
from ..render.rows import Span


def styled(node: DOMNode, spans: Iterable[Span]) -> Text:
    """After a `!`, a style names the action that a click runs, by default on a label's parent."""
    text, palette = Text(), app_of(node).palette
    for part, style in spans:
        names, _, action = style.partition("!")
        text.append(
            inert(part), palette.style(names) + Style(meta={"action": action}) if action else palette.style(names)
        )
    return text


class Label(Widget):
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
        if action := event.style.meta.get("action"):
            event.stop()
            await self.app.run_action(action, self.parent)


class KeyBar(Label):
    """The footer. Hints that do not fit are left out, and F1 lists them all."""

    DEFAULT_CSS = "KeyBar { dock: bottom; height: 1; background: $surface; }"

    def __init__(self, scope: str) -> None:
        super().__init__()
        if scope == "main":
            self._hints = [
                (f"app.{name}", name.capitalize())
                for name in ("agents", "sessions", "health", "rules", "compare", "tasks")
            ]
            self._hints += [("app.palette", "Palette"), ("main.stop", "Stop"), ("app.quit", "Quit")]
        else:
            self._hints = [(f"{scope}.{each.name}", each.footer) for each in ACTIONS[scope] if each.footer]
        self._hints.insert(0, ("app.help", "Help"))

    def render(self) -> Text:
        text = Text(no_wrap=True)
        for name, title in self._hints:
            scope, _, action = name.partition(".")
            click = f"!{'app' if scope == 'app' else 'screen'}.{action}"
            key = app_of(self).keymap.label(name).replace("Ctrl+", "^")
            hint = styled(self, [(f" {key}", f"key{click}"), (f" {title} ", click)])
            if text.cell_len + hint.cell_len <= self.size.width + 1:
                text += hint
        return text
