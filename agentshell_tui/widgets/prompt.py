"""The one prompt, with history and completion."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from textual import events
from textual.message import Message

from agentshell_core.model.message import AgentCommand
from agentshell_core.model.text import inert, plural

from .. import completion
from ..base_app import app_of, bind_actions
from ..drafts import with_prompts_in_front
from ..image_marks import image_mark, pasted_images
from .completion_list import completion_spans
from .label import Label
from .text_box import TextBox

MAX_INLINE = 10_000
"""Text longer than this stands in the prompt as a short token, since an editor widget would crawl under it."""
MAX_PASTED_LINES = 12  # So does a longer paste, which would push what was typed out of sight.
_MAX_LIST_HEIGHT = 24


class PromptSources(Protocol):
    """This is what the prompt needs from its screen, to complete words and to take back a queued prompt."""

    @property
    def folder(self) -> str:
        """A pasted path is read from this folder."""

    @property
    def known_commands(self) -> Mapping[str, Sequence[AgentCommand]]: ...
    async def load_commands(self) -> None: ...
    async def project_paths(self) -> list[str]: ...
    async def withdraw(self) -> str | None: ...


class PromptEditor(TextBox):
    """This is the box in which the user writes prompts to the agents."""

    DEFAULT_CSS = """
    PromptEditor, PromptEditor:focus { height: auto; max-height: 8; background: $background; padding: 0 1; }
    PromptEditor { border: round $panel; border-title-color: $text-muted; }
    PromptEditor:focus { border: round $primary; }
    """

    class Sent(Message):
        """The user has sent a text. If it `steers`, it is meant for the turn that is running."""

        def __init__(self, text: str, *, steers: bool = False) -> None:
            super().__init__()
            self.text = text
            self.steers = steers

    class Stepped(Message):
        """The user has pressed ← or → in the empty prompt, where they move no cursor. `step` is -1 or 1."""

        def __init__(self, step: int) -> None:
            super().__init__()
            self.step = step

    def __init__(self, sent: list[str], hints: Label, sources: PromptSources) -> None:
        super().__init__(
            highlight_cursor_line=False, placeholder="Ask for anything. @ for files, / for actions, ! for a command"
        )
        bind_actions(self, "prompt")
        self.cursor_blink = False
        self.sent = sent
        self._hints = hints
        self._sources = sources
        self._back = 0  # How far back in history.
        self._unsent = ""
        self._pasted: dict[str, str] = {}
        self._paths: list[str] | None = None
        self._choices: list[completion.Completion] = []
        self._chosen = 0
        self._completing = ""
        self._ignored_key = ""
        self._ignored_for = 0.0
        self._ignored_since = 0.0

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

    def _held(self, text: str, max_lines: float = math.inf) -> str:
        """Return what stands in the editor for a text: itself, or a token if it is long or has control characters."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.rstrip("\n").count("\n") + 1
        if len(text) <= MAX_INLINE and lines <= max_lines and inert(text) == text:
            return text
        length = plural(len(text), "character")
        if lines > MAX_PASTED_LINES:
            length = plural(lines, "line")
        token = f"[text {len(self._pasted) + 1}: {length}]"
        self._pasted[token] = text
        return token

    def put(self, text: str) -> None:
        """Insert a text at the cursor, in place of the selection."""
        self.move_cursor(self.replace(text, *self.selection).end_location)

    def paste(self, text: str) -> None:
        marks = [f"{image_mark(path)} " for path in pasted_images(text, self._sources.folder)]
        self.put("".join(marks) or self._held(text, MAX_PASTED_LINES))

    def ignore_repeats(self, key: str, seconds: float) -> None:
        """Ignore the repeats of a key that was pressed elsewhere a moment ago."""
        self._ignored_key = key
        self._ignored_for = seconds
        self._ignored_since = time.monotonic()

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
        self.paste(event.text)

    def take_back(self, prompts: list[str]) -> None:
        """Put prompts back before what is typed, except those that are there already."""
        draft = with_prompts_in_front(self.value, prompts)
        if draft != self.value:
            self.value = draft

    def action_send(self) -> None:
        """Complete the word if a choice is on offer, break the line after a backslash, or else send."""
        row, column = self.cursor_location
        if self._choices and self._word() == self._completing != self._choices[self._chosen].text:
            self.action_complete()
        elif self.document[row][:column].endswith("\\") and self.selection.is_empty:
            self.move_cursor(self.replace("\n", (row, column - 1), (row, column)).end_location)
        else:
            self.send()

    def send(self, *, steers: bool = False) -> None:
        text = self.value
        if text.strip():
            self.sent[:] = [*(each for each in self.sent if each != text), text]
            self._back = 0
            self._paths = None
            self._pasted = {}
            self.load_text("")
        self.post_message(self.Sent(text, steers=steers))

    def action_cursor_left(self, select: bool = False) -> None:
        super().action_cursor_left(select)
        if not self.text:
            self.post_message(self.Stepped(-1))

    def action_cursor_right(self, select: bool = False) -> None:
        super().action_cursor_right(select)
        if not self.text:
            self.post_message(self.Stepped(1))

    def action_newline(self) -> None:
        self.put("\n")

    def action_clear(self) -> None:
        if self.selected_text:
            self.action_copy()
        elif self.text:
            self._back = 0
            self.clear()
        else:
            self.app.action_help_quit()

    def delete_character(self) -> None:
        """Delete the character under the cursor. Where a shell would exit, in an empty prompt, say how to quit."""
        if self.text:
            self.action_delete_right()
        else:
            self.app.action_help_quit()

    @property
    def _shows_history(self) -> bool:
        """Tell whether it shows a past prompt that is neither edited nor entered. The arrows pass over its lines."""
        if not 0 < self._back <= len(self.sent):  # Deleting a session can shorten the history.
            return False
        return self.value == self.sent[-self._back] and self.cursor_location == self.document.end

    async def action_earlier(self) -> None:
        if self._choices:
            self._show_choices(self._chosen - 1)
        elif not (self._shows_history or self.navigator.is_first_wrapped_line(self.cursor_location)):
            self.action_cursor_up()
        else:
            queued = None
            if not self.text:
                queued = await self._sources.withdraw()
            if queued:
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
        """Show the prompt that was sent `back` prompts ago. At zero, that is the text which is not sent yet."""
        if back < self._back:
            back = min(back, len(self.sent))  # Deleting a session can shorten the history.
        if not 0 <= back <= len(self.sent):
            return
        if self._back == 0:
            self._unsent = self.value
        self._back = back
        if back:
            self.value = self.sent[-back]
        else:
            self.value = self._unsent

    def _word(self) -> str:
        row, column = self.cursor_location
        return completion.word_before(self.document[row][:column], row == 0)

    def on_text_area_changed(self) -> None:
        word = ""
        if not self._shows_history:
            word = self._word()
        self._completing = word
        if word.startswith("@") and self._paths is None:
            self._paths = []
            self.run_worker(self._load_paths())
        elif word.startswith("/"):
            self.run_worker(self._load_commands())
        self._offer_choices()

    def _offer_choices(self) -> None:
        word = self._completing
        if word.startswith("@"):
            choices = completion.complete_path(word, self._paths or [])
        elif word:
            choices = completion.complete_command(word, app_of(self).keymap, self._sources.known_commands)
        else:
            choices = []
        if choices != self._choices:
            has_only_grown = choices[: len(self._choices)] == self._choices  # The agents' commands come late.
            self._choices = choices
            self._show_choices(self._chosen if has_only_grown else 0)

    async def _load_paths(self) -> None:
        self._paths = await self._sources.project_paths()
        self._offer_choices()

    async def _load_commands(self) -> None:
        await self._sources.load_commands()
        self._offer_choices()

    def dismiss_choices(self) -> bool:
        """Hide the completions, and tell whether there were any."""
        had_choices = bool(self._choices)
        self._choices = []
        self._completing = ""
        self._show_choices(0)
        return had_choices

    def _show_choices(self, chosen: int) -> None:
        self._chosen = chosen % max(1, len(self._choices))
        height = min(_MAX_LIST_HEIGHT, max(2, self.app.size.height // 2))
        spans = completion_spans(self._choices, self._chosen, height)
        self._hints.display = bool(spans)
        self._hints.show(spans)

    def action_complete(self, chosen: int | None = None) -> None:
        """Replace the word before the cursor with a choice. With none on offer, move the focus on."""
        if not self._choices:
            self.screen.focus_next()
            return
        if chosen is None:
            chosen = self._chosen
        text = self._choices[chosen].text
        row, column = self.cursor_location
        word_start = (row, column - len(self._word()))
        edit = self.replace(self._held(text) + " ", word_start, (row, column))
        self.move_cursor(edit.end_location)
        self.dismiss_choices()
