"""The question whether to trust a repository's own settings."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll

from agentshell_core.model.text import tilde
from agentshell_core.model.trust import ActiveFile

from ..render.rows import Span
from ..widgets.label import Label
from .dialogs import ChoiceDialog


class TrustDialog(ChoiceDialog[bool]):
    """Shows all that the files would run, and answers whether the user trusts them.

    The cursor starts on the refusal, so that a second Enter after the prompt trusts nothing.
    """

    AUTO_FOCUS = "OptionList"
    BINDINGS = [Binding("pageup", "page(-1)", priority=True), Binding("pagedown", "page(1)", priority=True)]
    DEFAULT_CSS = """
    TrustDialog > Vertical { width: 100; }
    TrustDialog #files { max-height: 45vh; margin-bottom: 1; padding: 0 1; background: $panel; }
    """

    def __init__(self, root: str, files: Sequence[ActiveFile]) -> None:
        choices = [("Go on without them", False), ("Trust these files as they are now", True)]
        body = (
            f"These files in {tilde(root)} can start programs as you, or send an agent's requests elsewhere."
            " The repository's instructions and denies apply either way. PgUp and PgDn scroll."
        )
        super().__init__("Trust this repository?", choices, body)
        self._files = files

    def content(self) -> ComposeResult:
        spans: list[Span] = []
        for file in self._files:
            if spans:
                spans.append(("\n", ""))
            spans.append((file.heading, "primary"))
            spans += [(f"\n  {line}", "") for line in file.effect_lines]
        yield VerticalScroll(Label(*spans), id="files", can_focus=False)
        yield from super().content()

    def action_page(self, direction: int) -> None:
        files = self.query_one("#files", VerticalScroll)
        files.scroll_relative(y=direction * files.size.height, animate=False)
