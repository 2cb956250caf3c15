"""Printing one turn for `run` and `wait`: the answer on stdout, and progress on stderr."""

import sys

from agentshell_core.model.events import Event, Finished, Notice, Steered, Text, Tool
from agentshell_core.model.result import Result
from agentshell_core.model.text import inert
from agentshell_core.model.transcript import Speech, Transcript

from . import output
from .progress import Progress, conclude


class TurnPrinter:
    """Prints a turn's events as they come. `reader_left` is set once nobody reads stdout any more."""

    def __init__(self) -> None:
        self._progress = Progress()
        self._last_character = ""  # It is empty until some of the answer has been written.
        self._needs_blank_line = False
        self._holds_carriage_return = False  # It waits until we know whether a line feed follows.
        self.result: Result | None = None
        self.reader_left = False

    def print(self, transcript: Transcript, event: Event) -> None:
        """Print one event. `transcript` already includes it."""
        if isinstance(event, Finished):
            self.result = event.result
        try:
            if output.mode == "jsonl":
                output.dump(event)
            elif output.mode == "plain":
                self._print_plainly(transcript, event)
        except BrokenPipeError:
            output.discard_stdout()
            self.reader_left = True

    def conclude(self, result: Result) -> int:
        """Report how the turn has ended, and return the exit code."""
        if not self.reader_left:
            return conclude(result, result)
        if result.status == "succeeded":
            return 0
        return 1

    def _write(self, text: str) -> None:
        if text:
            sys.stdout.write(text)
            sys.stdout.flush()
            self._last_character = text[-1]

    def _print_plainly(self, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Text):
            self._print_answer(event.text)
        elif isinstance(event, Finished | Notice | Steered | Tool):
            # A call that began earlier can end in the middle of a sentence, which must not be broken for it.
            is_speaking = bool(transcript.blocks) and isinstance(transcript.blocks[-1], Speech)
            if not is_speaking:
                self._end_paragraph()
            if not self.reader_left:
                self._progress(event)

    def _print_answer(self, piece: str) -> None:
        if self._holds_carriage_return:
            piece = "\r" + piece
        self._holds_carriage_return = piece.endswith("\r")
        text = inert(piece.removesuffix("\r"))
        if self._needs_blank_line:
            text = "\n" + text
        self._write(text)
        self._needs_blank_line = False

    def _end_paragraph(self) -> None:
        """End the answer's line, and set what the agent says next apart from it."""
        if not self._last_character:
            return
        if self._last_character != "\n":
            self._write("\n")
        self._needs_blank_line = True
