"""The one prompt, with history and completion."""

import time
from collections.abc import Awaitable, Callable

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from agentshell_core.model.text import inert, one_line, plural

from .. import completion
from ..keys import bindings
from ..render.rows import Span
from .label import Label

MAX_INLINE = 10_000
"""Text longer than this stands in the prompt as a short token, since an editor widget would crawl under it."""


class Prompt(TextArea):
    BINDINGS = bindings("prompt", priority=True)
    DEFAULT_CSS = """
    Prompt, Prompt:focus { height: auto; max-height: 8; background: $background; padding: 0 1; }
    Prompt { border: round $panel; border-title-color: $text-muted; }
    Prompt:focus { border: round $primary; }
    """

    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(
        self,
        sent: list[str],
        hints: Label,
        withdraw: Callable[[], Awaitable[str | None]],
        project_paths: Callable[[], Awaitable[list[str]]],
    ) -> None:
        super().__init__(
            highlight_cursor_line=False, placeholder="Ask for anything. @ for files, / for actions, ! for a command"
        )
        self.cursor_blink = False
        self._sent, self._hints, self._withdraw, self._project_paths = sent, hints, withdraw, project_paths
        self._back = 0  # How far back in history.
        self._unsent = ""
        self._pasted: dict[str, str] = {}
        self._paths: list[str] | None = None
        self._choices: list[tuple[str, str]] = []
        self._chosen = 0
        self._completing = ""
        self._ignored_key, self._ignored_for, self._ignored_since = "", 0.0, 0.0

    @property
    def value(self) -> str:
        text = self.text
        for token, pasted in self._pasted.items():
            text = text.replace(token, pasted)
        return text

    @value.setter
    def value(self, text: str) -> None:
        self.load_text(self._held(text))
        self.move_cursor(self.document.end)

    def _held(self, text: str) -> str:
        """What stands in the editor for a text: itself, unless it is huge or holds control characters."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) <= MAX_INLINE and inert(text) == text:
            return text
        token = f"[text {len(self._pasted) + 1}: {plural(len(text), 'character')}]"
        self._pasted[token] = text
        return token

    def ignore_repeats(self, key: str, seconds: float) -> None:
        """Of a key that was pressed elsewhere a moment ago."""
        self._ignored_key, self._ignored_for, self._ignored_since = key, seconds, time.monotonic()

    async def _on_key(self, event: events.Key) -> None:
        if event.key == self._ignored_key and time.monotonic() - self._ignored_since < self._ignored_for:
            self._ignored_since = time.monotonic()
            event.prevent_default()
            event.stop()
        else:
            self._ignored_key = ""

    async def _on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        self.move_cursor(self.replace(self._held(event.text), *self.selection).end_location)

    def take_back(self, prompts: list[str]) -> None:
        if new := [prompt for prompt in prompts if prompt not in self.value]:
            self.value = "\n\n".join(filter(None, [*new, self.value]))

    def action_send(self) -> None:
        if self._choices and self._word() == self._completing != self._choices[self._chosen][0]:
            self.action_complete()
            return
        text = self.value
        if text.strip():
            self._sent[:] = [*(each for each in self._sent if each != text), text]
            self._back, self._paths, self._pasted = 0, None, {}
            self.clear()
        self.post_message(self.Sent(text))

    def action_newline(self) -> None:
        self.move_cursor(self.replace("\n", *self.selection).end_location)

    async def action_earlier(self) -> None:
        if self._choices:
            self._show_choices(self._chosen - 1)
        elif not self.navigator.is_first_wrapped_line(self.cursor_location):
            self.action_cursor_up()
        elif not self.text and (queued := await self._withdraw()):
            self.value = queued
        else:
            self._recall(self._back + 1)

    def action_later(self) -> None:
        if self._choices:
            self._show_choices(self._chosen + 1)
        elif not self.navigator.is_last_wrapped_line(self.cursor_location):
            self.action_cursor_down()
        else:
            self._recall(self._back - 1)

    def _recall(self, back: int) -> None:
        if 0 <= back <= len(self._sent):
            self._unsent = self._unsent if self._back else self.value
            self._back, self.value = back, self._sent[-back] if back else self._unsent

    def _word(self) -> str:
        row, column = self.cursor_location
        return completion.word_before(self.document[row][:column], row == 0)

    def on_text_area_changed(self) -> None:
        recalled = self._back and self.value == self._sent[-self._back]
        word = "" if recalled else self._word()
        if word.startswith("@") and self._paths is None:
            self._paths = []
            self.run_worker(self._load_paths())
        self._completing = word
        self._choices = completion.complete(word, self._paths or [])
        self._show_choices(0)

    async def _load_paths(self) -> None:
        self._paths = await self._project_paths()
        self.on_text_area_changed()

    def dismiss_choices(self) -> bool:
        had, self._choices = bool(self._choices), []
        self._show_choices(0)
        return had

    def _show_choices(self, chosen: int) -> None:
        self._chosen = chosen % max(1, len(self._choices))
        spans: list[Span] = []
        for number, (text, hint) in enumerate(self._choices):
            click = f"!screen.complete({number})"
            mark, style = ("›", "key") if number == self._chosen else (" ", "")
            spans += [
                ("\n" if number else "", ""),
                (f"{mark} {one_line(text):<12}", f"{style}{click}"),
                (hint, f"muted{click}"),
            ]
        self._hints.display = bool(spans)
        self._hints.show(spans)

    def action_complete(self, chosen: int | None = None) -> None:
        if not self._choices:
            self.screen.focus_next()
            return
        row, column = self.cursor_location
        text = self._choices[self._chosen if chosen is None else chosen][0]
        self.move_cursor(
            self.replace(self._held(text) + " ", (row, column - len(self._word())), (row, column)).end_location
        )
        self.dismiss_choices()
